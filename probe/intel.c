/* Intel: every render node of its two drivers. */
#include "backend.h"
#include "intel_memory.h"
#include "intel_readings.h"
#include "memo.h"

#define INTEGRATED_ADDRESS (2 << 3) /* 0000:00:02.0 */

struct known_memory {
    unsigned pci_device;
    uint64_t bytes;
};

/* The query would wake a sleeping GPU, which keeps the size that it last told. */
static void learn_memory(struct sysfs *sysfs, struct candidate *gpu)
{
    struct device *device = &gpu->device;
    struct known_memory known = {0};
    memo_get(MEMO_INTEL_MEMORY, device->pci, &known, sizeof(known));
    bool asleep = pci_is_asleep(sysfs, device->pci);
    device->memory = asleep ? 0 : intel_memory_query(device).total;
    if (device->memory == 0 && known.pci_device == gpu->pci.device)
        device->memory = known.bytes;
    known = (struct known_memory){gpu->pci.device, device->memory};
    sysfs_note_error(sysfs, memo_put(MEMO_INTEL_MEMORY, device->pci, &known, sizeof(known)));
    memo_await_waking(device->pci, asleep && device->memory == 0);
}

static void intel_discover(struct scan *scan)
{
    int runtime_index = 0;
    for (size_t i = 0; i < scan->render_nodes.count; i++) {
        struct render_node node = scan->render_nodes.nodes[i];
        struct pci_function pci = pci_function_read(&scan->sysfs, node.address);
        if (strcmp(pci.driver, "i915") != 0 && strcmp(pci.driver, "xe") != 0)
            continue;
        struct candidate *candidate = scan_add(scan, VENDOR_INTEL, &pci);
        if (!candidate)
            return;
        char path[NODE_PATH_SIZE];
        node_list_add(&candidate->device.nodes, render_node_path(node.minor, path));
        candidate->device.integrated = node.address == INTEGRATED_ADDRESS;
        candidate->device.runtime_index = runtime_index++;
        learn_memory(&scan->sysfs, candidate);
    }
    scan_warn_of_others(scan, PCI_INTEL, "Intel's runtime needs i915 or xe");
}

const struct backend intel_backend = {
    .brand = "Intel",
    .discover = intel_discover,
    .read = intel_read,
    .find_users = intel_find_users,
};
