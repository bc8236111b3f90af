/* The steps from a host to its inventory. */
#include "backend.h"
#include "identity.h"
#include "inventory_new.h"
#include "links.h"
#include "models.h"

#include <errno.h>

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->pci.address != b->pci.address)
        return a->pci.address < b->pci.address ? -1 : 1;
    return a->device.partition - b->device.partition;
}

static void drop_left_out(struct scan *scan)
{
    size_t kept = 0;
    for (size_t i = 0; i < scan->count; i++)
        if (!scan->candidates[i].left_out)
            scan->candidates[kept++] = scan->candidates[i];
    if (kept > GPU_MAX)
        scan_warn(scan, "Only the first %d of %zu GPUs are used.", GPU_MAX, kept);
    scan->count = MIN(kept, (size_t)GPU_MAX);
}

static void scan_host(struct scan *scan)
{
    scan->render_nodes = render_nodes_list(&scan->sysfs);
    for (size_t vendor = 0; vendor < VENDOR_COUNT; vendor++)
        backends[vendor]->discover(scan);
    if (scan->count == 0)
        return;
    qsort(scan->candidates, scan->count, sizeof(*scan->candidates), compare_candidates);
    identity_assign(scan);
    drop_left_out(scan);
    models_assign(scan);
}

static int build_inventory(const struct scan *scan, struct inventory **result)
{
    struct inventory *inventory = inventory_new(scan->count);
    if (!inventory)
        return -ENOMEM;
    for (size_t i = 0; i < scan->count; i++) {
        enum vendor vendor = scan->candidates[i].device.vendor;
        inventory->devices[i] = scan->candidates[i].device;
        inventory->shared_nodes[vendor] = scan->shared_nodes[vendor];
    }
    links_describe(scan->candidates, scan->count, inventory->links);
    inventory->kfd_cpu_nodes = scan->kfd_cpu_nodes;
    *result = inventory;
    return 0;
}

int probe_host(probe_warning_fn *warn, struct inventory **inventory)
{
    struct scan scan = {.warn = warn};
    scan_host(&scan);
    int result = scan.sysfs.shortage ? scan.sysfs.shortage : build_inventory(&scan, inventory);
    scan_done(&scan);
    return result;
}
