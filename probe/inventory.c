/* The steps from a host to its inventory. */
#include "internal.h"

#include <errno.h>

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->pci.address != b->pci.address)
        return a->pci.address < b->pci.address ? -1 : 1;
    return a->device.partition - b->device.partition;
}

static void drop_left_out(struct discovery *discovery)
{
    size_t kept = 0, usable = 0;
    for (size_t i = 0; i < discovery->count; i++) {
        struct candidate *gpu = &discovery->candidates[i];
        if (!gpu->left_out && ++usable <= GPU_MAX)
            discovery->candidates[kept++] = *gpu;
        else
            free(gpu->peers);
    }
    if (usable > GPU_MAX)
        discovery_warn(discovery, "Only the first %d of %zu GPUs are used.", GPU_MAX, usable);
    discovery->count = kept;
}

static void find_gpus(struct discovery *discovery)
{
    discovery->render_nodes = render_nodes_list(&discovery->shortage);
    for (size_t vendor = 0; vendor < VENDOR_COUNT; vendor++)
        backends[vendor]->discover(discovery);
    if (discovery->count == 0)
        return;
    qsort(discovery->candidates, discovery->count, sizeof(*discovery->candidates),
          compare_candidates);
    identity_assign(discovery);
    drop_left_out(discovery);
    models_assign(discovery);
}

/* The devices and the links follow the inventory in one allocation. */
struct inventory *inventory_new(size_t count)
{
    size_t arrays = count * sizeof(struct device) + count * count * sizeof(struct link);
    struct inventory *inventory = calloc(1, sizeof(*inventory) + arrays);
    if (!inventory)
        return NULL;
    inventory->count = count;
    inventory->devices = (void *)(inventory + 1);
    inventory->links = (void *)(inventory->devices + count);
    return inventory;
}

void inventory_free(struct inventory *inventory)
{
    free(inventory);
}

static int build_inventory(const struct discovery *discovery, struct inventory **result)
{
    struct inventory *inventory = inventory_new(discovery->count);
    if (!inventory)
        return -ENOMEM;
    for (size_t i = 0; i < discovery->count; i++) {
        enum vendor vendor = discovery->candidates[i].device.vendor;
        inventory->devices[i] = discovery->candidates[i].device;
        inventory->shared_nodes[vendor] = discovery->shared_nodes[vendor];
    }
    links_describe(discovery->candidates, discovery->count, inventory->links);
    inventory->kfd_cpu_nodes = discovery->kfd_cpu_nodes;
    inventory->lacks_instances = discovery->lacks_instances;
    *result = inventory;
    return 0;
}

int probe_host(probe_warning_fn *warn, struct inventory **inventory)
{
    struct discovery discovery = {.warn = warn};
    find_gpus(&discovery);
    int error = discovery.shortage.error;
    if (!error)
        error = build_inventory(&discovery, inventory);
    for (size_t i = 0; i < discovery.count; i++)
        free(discovery.candidates[i].peers);
    free(discovery.candidates);
    free(discovery.render_nodes.nodes);
    return error;
}

const char *probe_unserved_platform(void)
{
    static const char *const of_jetson[] = {"/dev/nvgpu", "/dev/nvhost-gpu", "/dev/nvhost-ctrl-gpu",
                                            "/dev/nvmap", "/etc/nv_tegra_release"};
    if (access("/dev/dxg", F_OK) == 0)
        return "GPUs under WSL2 are not served: Windows drives them all through /dev/dxg.";
    for (size_t i = 0; i < COUNT_OF(of_jetson); i++)
        if (access(of_jetson[i], F_OK) == 0)
            return "The GPU of a Jetson is not served: it has a driver of its own, nvgpu.";
    return NULL;
}
