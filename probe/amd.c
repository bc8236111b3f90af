/* AMD: the GPU nodes of the KFD topology, joined to PCI through their render minors. */
#include "amd_order.h"
#include "amd_partitions.h"
#include "amd_readings.h"
#include "amd_target.h"
#include "backend.h"

#include <inttypes.h>

/* Where a KFD node is in hardware. */
struct place {
    pci_address card;
    int partition;
    unsigned render_minor; /* 0 if unknown */
};

static pci_address kfd_address(const struct kfd_node *node)
{
    return pci_address_in_domain((uint32_t)node->properties.domain,
                                 (uint16_t)node->properties.location);
}

/* For kernels that report no render minor; the oldest report no domain either. */
static unsigned find_render_minor(const struct scan *scan, const struct kfd_node *node)
{
    pci_address known_bits = node->properties.has_domain ? UINT64_MAX : UINT16_MAX;
    for (size_t i = 0; i < scan->render_nodes.count; i++)
        if ((scan->render_nodes.nodes[i].address & known_bits) == kfd_address(node))
            return scan->render_nodes.nodes[i].minor;
    return 0;
}

static bool in_one_slot(const struct kfd_node *a, const struct kfd_node *b)
{
    return (kfd_address(a) | PCI_FUNCTION_BITS) == (kfd_address(b) | PCI_FUNCTION_BITS);
}

/* A whole card and a first partition have the render node of a PCI function, which may be a
 * virtual one. Further partitions have that of a platform device and follow in KFD order, with
 * their number OR-ed into the function bits of their location. */
static struct place locate(struct scan *scan, const struct kfd_node *node,
                           const struct candidate *previous)
{
    struct place place = {.render_minor = (unsigned)node->properties.render_minor};
    if (place.render_minor == 0)
        place.render_minor = find_render_minor(scan, node);
    place.card = render_node_address(&scan->sysfs, place.render_minor);
    if (place.card != PCI_NO_ADDRESS)
        return place;

    place.card = kfd_address(node) & ~PCI_FUNCTION_BITS;
    place.partition = (int)(kfd_address(node) & PCI_FUNCTION_BITS);
    if (previous && in_one_slot(previous->kfd, node)) {
        place.card = previous->pci.address;
        bool bits_tell =
            (place.card & PCI_FUNCTION_BITS) == 0 && place.partition > previous->device.partition;
        if (!bits_tell)
            place.partition =
                previous->device.partition + (int)(node->number - previous->kfd->number);
    }
    return place;
}

/* Partitions may have ids of their own, so the card's comes from PCI or from its first one. */
static void identify(struct scan *scan, struct candidate *gpu, const struct candidate *previous)
{
    struct device *device = &gpu->device;
    uint64_t own = gpu->kfd->properties.unique_id;
    if (own)
        (void)snprintf(device->uuid, sizeof(device->uuid), "GPU-%016" PRIx64, own);
    if (previous && previous->pci.address == gpu->pci.address) {
        memcpy(device->card, previous->device.card, sizeof(device->card));
        return;
    }
    uint64_t card = sysfs_read_number(&scan->sysfs, gpu->pci.folder, "unique_id", 16, 0);
    if (card || own)
        (void)snprintf(device->card, sizeof(device->card), "%016" PRIx64, card ? card : own);
}

static void describe_chip(struct candidate *gpu)
{
    const struct kfd_properties *properties = &gpu->kfd->properties;
    if (gpu->pci.device == 0)
        gpu->pci.device = (uint16_t)properties->device_id;
    uint64_t target = properties->gfx_target;
    amd_target_describe(target ? target : amd_target_of_chip(gpu->pci.device), &gpu->device);
    if (properties->simds_per_unit)
        gpu->device.compute_units = (unsigned)(properties->simds / properties->simds_per_unit);
    gpu->device.memory = gpu->kfd->memory;
    gpu->device.kfd_gpu_id = gpu->kfd->gpu_id;
}

static void add_render_node(struct scan *scan, struct candidate *gpu, unsigned minor)
{
    char path[NODE_PATH_SIZE];
    if (minor != 0 && sysfs_is_device_node(&scan->sysfs, render_node_path(minor, path))) {
        node_list_add(&gpu->device.nodes, path);
        return;
    }
    gpu->left_out = true;
    scan_warn(scan, "GPU %s (KFD node %u) is left out: there is no %s.", gpu->device.pci,
              gpu->kfd->number, minor ? path : "render node for it");
}

/* The AMD candidate before the one at `position`, or NULL. */
static const struct candidate *candidate_before(const struct scan *scan, size_t position)
{
    return position > 0 && scan->candidates[position - 1].kfd ? &scan->candidates[position - 1]
                                                              : NULL;
}

static void add_gpu(struct scan *scan, const struct kfd_node *node)
{
    size_t position = scan->count;
    struct place place = locate(scan, node, candidate_before(scan, position));
    struct pci_function pci = pci_function_read(&scan->sysfs, place.card);
    SET_TEXT(pci.driver, "amdgpu");
    struct candidate *gpu = scan_add(scan, VENDOR_AMD, &pci);
    if (!gpu)
        return;
    gpu->kfd = node;
    gpu->device.partition = place.partition;
    identify(scan, gpu, candidate_before(scan, position));
    describe_chip(gpu);
    add_render_node(scan, gpu, place.render_minor);
}

static void complete_gpus(struct scan *scan, struct candidate *gpus, size_t count)
{
    amd_partitions_describe(&scan->sysfs, gpus, count);
    amd_order_assign(scan, gpus, count);
    for (struct candidate *gpu = gpus; gpu < gpus + count; gpu++)
        if (gpu->device.memory == 0 && gpu->device.partition < 0)
            gpu->device.memory =
                sysfs_read_number(&scan->sysfs, gpu->pci.folder, "mem_info_vram_total", 10, 0);

    node_list_add(&scan->shared_nodes[VENDOR_AMD], "/dev/kfd");
    if (!sysfs_is_device_node(&scan->sysfs, "/dev/kfd"))
        scan_warn(scan, "There is no /dev/kfd, without which ROCm can use no GPU.");
}

static void amd_discover(struct scan *scan)
{
    size_t first = scan->count;
    scan->kfd = kfd_topology_read(&scan->sysfs);
    for (size_t i = 0; i < scan->kfd.count; i++) {
        const struct kfd_node *node = &scan->kfd.nodes[i];
        if (node->kind == KFD_GPU)
            add_gpu(scan, node);
        else if (node->kind == KFD_CPU)
            scan->kfd_cpu_nodes++;
        else
            scan_warn(scan, "KFD node %u is left out: its properties cannot be read (%s).",
                      node->number, strerror(-node->error));
    }
    if (scan->count > first)
        complete_gpus(scan, &scan->candidates[first], scan->count - first);
    scan_warn_of_others(scan, PCI_AMD,
                        scan->kfd.count ? "KFD shows no compute device for it"
                                        : "there is no KFD topology, which ROCm needs");
}

/* Either end may be the only one to list a link; where they differ, the heavier counts. */
static struct reported_link amd_link(const struct candidate *a, const struct candidate *b)
{
    const struct kfd_link *ways[] = {kfd_node_link(a->kfd, b->kfd->number),
                                     kfd_node_link(b->kfd, a->kfd->number)};
    uint64_t hive = a->kfd->properties.hive;
    bool one_hive = hive != 0 && hive == b->kfd->properties.hive;
    struct reported_link link = {.fabric = one_hive};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        if (!ways[i] || (one_hive && !ways[i]->xgmi))
            continue;
        link.fabric |= ways[i]->xgmi;
        link.weight = MAX(link.weight, ways[i]->weight);
    }
    return link;
}

const struct backend amd_backend = {
    .brand = "AMD",
    .discover = amd_discover,
    .link = amd_link,
    .weighs_links = true,
    .generation = kfd_generation,
    .read = amd_read,
    .find_users = amd_find_users,
    .is_plainly_unused = amd_is_plainly_unused,
};
