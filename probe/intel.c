/* Intel: every render node of its two drivers. Memory size takes an ioctl, which wakes the GPU. */
#include "backend.h"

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
        candidate->device.runtime_index = runtime_index++;
    }
    scan_warn_of_others(scan, PCI_INTEL, "Intel's runtime needs i915 or xe");
}

const struct backend intel_backend = {.brand = "Intel", .discover = intel_discover};
