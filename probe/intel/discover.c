/* Intel's GPUs are the render nodes of its two drivers, i915 and xe. */
#include "intel.h"
#include "probe/backend/card_cache.h"

#define INTEGRATED_SLOT "0000:00:02." /* its virtual functions are there too */

struct known_memory {
    unsigned pci_device;
    uint64_t bytes;
};

/* The query would wake a sleeping GPU, which keeps the size that it last reported. */
static void read_memory(struct shortage *shortage, struct candidate *gpu)
{
    static struct card_cache cache = {.value_size = sizeof(struct known_memory)};
    struct device *device = &gpu->device;
    struct known_memory known = {0};
    card_cache_get(&cache, device->pci, &known);
    bool asleep = pci_is_asleep(shortage, device->pci);
    device->memory = asleep ? 0 : intel_memory_query(device).total;
    if (device->memory == 0 && known.pci_device == gpu->pci.device)
        device->memory = known.bytes;
    known = (struct known_memory){gpu->pci.device, device->memory};
    card_cache_put(shortage, &cache, device->pci, &known);
    card_await_waking(device->pci, asleep && device->memory == 0);
}

static void intel_discover(struct discovery *discovery)
{
    int runtime_index = 0;
    for (size_t i = 0; i < discovery->render_nodes.count; i++) {
        struct render_node node = discovery->render_nodes.nodes[i];
        struct pci_function pci = pci_function_read(&discovery->shortage, node.address);
        if (strcmp(pci.driver, "i915") != 0 && strcmp(pci.driver, "xe") != 0)
            continue;
        struct candidate *gpu = discovery_add(discovery, VENDOR_INTEL, &pci);
        if (!gpu)
            return;
        node_list_add(&gpu->device.nodes, RENDER_NODE_PATH(node.minor));
        gpu->device.integrated = has_prefix(pci.name, INTEGRATED_SLOT);
        gpu->device.runtime_index = runtime_index++;
        read_memory(&discovery->shortage, gpu);
    }
    discovery_warn_of_others(discovery, PCI_INTEL, "Intel's runtime needs i915 or xe");
}

/* i915 also drives chips from before Skylake, which Intel's runtime serves in part at best. */
static void intel_check_support(const struct device *device, struct gpu_runtimes *runtimes)
{
    static const struct {
        uint16_t first, last;
    } old_chips[] = {
        {0x0000, 0x0a2f}, {0x0c00, 0x16ff}, {0x2200, 0x2fff}, {0x3500, 0x35ff}, {0xa001, 0xa012},
    };
    unsigned chip = pci_read_id(NULL, device->pci, "device");
    for (size_t i = 0; i < COUNT_OF(old_chips); i++)
        if (chip >= old_chips[i].first && chip <= old_chips[i].last)
            runtimes->support[RUNTIME_LEVEL_ZERO] = SUPPORT_UNKNOWN;
}

const struct backend intel_backend = {
    .brand = "Intel",
    .pci_vendor = PCI_INTEL,
    .discover = intel_discover,
    .read = intel_read,
    .scan = intel_scan,
    .runtime = RUNTIME_LEVEL_ZERO,
    .library = "libze_intel_gpu.so",
    .opencl_driver = "libigdrcl",
    .check_support = intel_check_support,
};
