/* AMD's GPUs are the GPU nodes of the KFD topology, joined to PCI through their render minors. */
#include "amd.h"

#include <inttypes.h>

/* Where a KFD node is in hardware. */
struct place {
    const struct kfd_node *node; /* NULL before the first */
    pci_address card;
    int partition;
    unsigned render_minor; /* 0 if unknown */
};

static pci_address kfd_address(const struct kfd_node *node)
{
    return (uint64_t)(uint32_t)node->properties.domain << 16 | (uint16_t)node->properties.location;
}

/* For kernels that report no render minor; the oldest report no domain either. */
static unsigned find_render_minor(const struct render_nodes *list, const struct kfd_node *node)
{
    pci_address known_bits = node->properties.has_domain ? UINT64_MAX : UINT16_MAX;
    for (size_t i = 0; i < list->count; i++)
        if ((list->nodes[i].address & known_bits) == kfd_address(node))
            return list->nodes[i].minor;
    return 0;
}

static bool in_one_slot(const struct kfd_node *a, const struct kfd_node *b)
{
    return (kfd_address(a) | PCI_FUNCTION_BITS) == (kfd_address(b) | PCI_FUNCTION_BITS);
}

/* A whole card and a first partition have the render node of a PCI function, which may be a
 * virtual one. Further partitions have that of a platform device and follow in KFD order, with
 * their number OR-ed into the function bits of their location. */
static struct place locate(struct discovery *discovery, const struct kfd_node *node,
                           struct place previous)
{
    struct place place = {.node = node, .render_minor = (unsigned)node->properties.render_minor};
    if (place.render_minor == 0)
        place.render_minor = find_render_minor(&discovery->render_nodes, node);
    place.card = render_node_address(&discovery->shortage, place.render_minor);
    if (place.card != PCI_NO_ADDRESS)
        return place;

    place.card = kfd_address(node) & ~PCI_FUNCTION_BITS;
    place.partition = (int)(kfd_address(node) & PCI_FUNCTION_BITS);
    if (previous.node && in_one_slot(previous.node, node)) {
        place.card = previous.card;
        /* Where the bits cannot be the partition's number, count on from the previous one. */
        if ((place.card & PCI_FUNCTION_BITS) != 0 || place.partition <= previous.partition)
            place.partition = previous.partition + (int)(node->number - previous.node->number);
    }
    return place;
}

/* Partitions may have ids of their own, so the card's comes from PCI or from its first one. */
static void identify(struct discovery *discovery, struct candidate *gpu, uint64_t own_id)
{
    struct device *device = &gpu->device;
    if (own_id)
        (void)snprintf(device->uuid, sizeof(device->uuid), "GPU-%016" PRIx64, own_id);
    if (gpu > discovery->candidates && gpu[-1].pci.address == gpu->pci.address) {
        memcpy(device->card, gpu[-1].device.card, sizeof(device->card));
        return;
    }
    uint64_t id =
        sysfs_read_number(&discovery->shortage, PCI_FILE(device->pci, "unique_id"), 16, 0);
    if (id || own_id)
        (void)snprintf(device->card, sizeof(device->card), "%016" PRIx64, id ? id : own_id);
}

static void describe_chip(struct candidate *gpu, const struct kfd_properties *properties)
{
    if (gpu->pci.device == 0)
        gpu->pci.device = (uint16_t)properties->device_id;
    uint64_t target = properties->gfx_target;
    amd_target_describe(target ? target : amd_target_of_chip(gpu->pci.device), &gpu->device);
    gpu->family = rocm_target_find(amd_target_of_device(&gpu->device)).family;
    if (properties->simds_per_unit)
        gpu->device.compute_units = (unsigned)(properties->simds / properties->simds_per_unit);
    /* From gfx10 on, two units make a workgroup processor. */
    bool has_pairs = strtol(gpu->device.gfx_version, NULL, 10) >= 10;
    gpu->device.compute_group = (has_pairs ? 2 : 1) * (uint16_t)MAX(properties->chiplets, 1);
}

/* A GPU that is not left out takes `*runtime_index`. */
static void add_gpu(struct discovery *discovery, struct place place, int *runtime_index)
{
    struct shortage *shortage = &discovery->shortage;
    struct pci_function pci = pci_function_read(shortage, place.card);
    SET_TEXT(pci.driver, "amdgpu");
    struct candidate *gpu = discovery_add(discovery, VENDOR_AMD, &pci);
    if (!gpu)
        return;
    gpu->device.partition = place.partition;
    gpu->device.kfd_gpu_id = place.node->gpu_id;
    gpu->device.memory = kfd_read_memory(shortage, place.node);
    identify(discovery, gpu, place.node->properties.unique_id);
    describe_chip(gpu, &place.node->properties);
    gpu->device.integrated = amd_target_is_integrated(amd_target_of_device(&gpu->device)) ||
                             amd_borrows_memory(&gpu->device);
    kfd_read_links(shortage, place.node, gpu);

    const char *path = RENDER_NODE_PATH(place.render_minor);
    if (place.render_minor != 0 && sysfs_has_type(shortage, path, S_IFCHR)) {
        node_list_add(&gpu->device.nodes, path);
        gpu->device.runtime_index = (*runtime_index)++;
    } else {
        gpu->left_out = true;
        discovery_warn(discovery, "GPU %s (KFD node %u) is left out: there is no %s.", pci.name,
                       place.node->number, place.render_minor ? path : "render node for it");
    }
}

static void complete_gpus(struct discovery *discovery, struct candidate *gpus, size_t count)
{
    struct shortage *shortage = &discovery->shortage;
    amd_partitions_describe(shortage, gpus, count);
    amd_models_assign(shortage, gpus, count);
    for (struct candidate *gpu = gpus; gpu < gpus + count; gpu++)
        if (gpu->device.memory == 0 && gpu->device.partition < 0)
            gpu->device.memory =
                sysfs_read_number(shortage, PCI_FILE(gpu->pci.name, "mem_info_vram_total"), 10, 0);

    node_list_add(&discovery->shared_nodes[VENDOR_AMD], "/dev/kfd");
    if (!sysfs_has_type(shortage, "/dev/kfd", S_IFCHR))
        discovery_warn(discovery, "There is no /dev/kfd, without which ROCm can use no GPU.");
}

static void amd_discover(struct discovery *discovery)
{
    size_t first = discovery->count;
    struct kfd_topology kfd = kfd_topology_read(&discovery->shortage);
    struct place place = {0};
    int runtime_index = 0;
    for (size_t i = 0; i < kfd.count; i++) {
        const struct kfd_node *node = &kfd.nodes[i];
        if (node->kind == KFD_GPU) {
            runtime_index += (int)amd_count_hidden(&discovery->shortage, &kfd, place.node, node);
            place = locate(discovery, node, place);
            add_gpu(discovery, place, &runtime_index);
        } else if (node->kind == KFD_CPU) {
            discovery->kfd_cpu_nodes++;
        } else {
            discovery_warn(discovery,
                           "KFD node %u is left out: its properties cannot be read (%s).",
                           node->number, strerror(-node->error));
        }
    }
    if (discovery->count > first)
        complete_gpus(discovery, &discovery->candidates[first], discovery->count - first);
    discovery_warn_of_others(discovery, PCI_AMD,
                             kfd.count ? "KFD shows no compute device for it"
                                       : "there is no KFD topology, which ROCm needs");
    free(kfd.nodes);
}

const struct backend amd_backend = {
    .brand = "AMD",
    .pci_vendor = PCI_AMD,
    .discover = amd_discover,
    .weighs_links = true,
    .name_new_chip = amd_name_new_chip,
    .generation = kfd_generation,
    .read = amd_read,
    .scan = amd_scan,
    .is_plainly_unused = amd_is_plainly_unused,
    .runtime = RUNTIME_ROCM,
    .opencl_driver = "libamdocl64",
    .find_library = amd_find_library,
    .check_support = amd_check_support,
    .is_unusable = amd_is_unusable,
};
