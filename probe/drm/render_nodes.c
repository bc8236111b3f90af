#include "render_nodes.h"

#include <xf86drm.h>

enum { LIBDRM_NODES_MAX = 256, MINOR_MAX = (1 << 20) - 1 };

unsigned render_minor_parse(const char *name)
{
    int minor = numbered_name_parse(name, DRM_RENDER_MINOR_NAME);
    return minor > 0 && minor <= MINOR_MAX ? (unsigned)minor : 0;
}

const char *render_node_device(struct shortage *shortage, unsigned minor,
                               char buffer[SYSFS_PATH_SIZE])
{
    sysfs_read_link(shortage, PATH(DRM_NODE_IN_SYSFS, minor), buffer);
    char *end = strstr(buffer, "/drm/" DRM_RENDER_MINOR_NAME);
    *(end ? end : buffer) = '\0';
    return basename(buffer);
}

pci_address render_node_address(struct shortage *shortage, unsigned minor)
{
    char buffer[SYSFS_PATH_SIZE];
    return pci_address_parse(render_node_device(shortage, minor, buffer));
}

const struct render_node *render_nodes_find(const struct render_nodes *list, pci_address address)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->nodes[i].address == address)
            return &list->nodes[i];
    return NULL;
}

static void add_node(struct shortage *shortage, struct render_nodes *list, struct render_node node)
{
    if (node.minor != 0 && node.address != PCI_NO_ADDRESS && !render_nodes_find(list, node.address))
        APPEND_VALUE(shortage, list->nodes, list->count, node);
}

static void add_libdrm_devices(struct shortage *shortage, struct render_nodes *list)
{
    drmDevicePtr devices[LIBDRM_NODES_MAX];
    /* With no flags it leaves PCI configuration space alone; reading that wakes a GPU. */
    int count = shortage_record(shortage, drmGetDevices2(0, devices, LIBDRM_NODES_MAX));
    for (int i = 0; i < count; i++) {
        if (devices[i]->bustype != DRM_BUS_PCI ||
            !(devices[i]->available_nodes & 1 << DRM_NODE_RENDER))
            continue;
        const drmPciBusInfo *bus = devices[i]->businfo.pci;
        struct render_node node = {
            .minor = render_minor_parse(basename(devices[i]->nodes[DRM_NODE_RENDER])),
            .address = pci_address_of(bus->domain, bus->bus, bus->dev, bus->func),
        };
        add_node(shortage, list, node);
    }
    drmFreeDevices(devices, count);
}

/* libdrm is the usual way to find GPUs, but it drops some without an error: one in a PCI domain of
 * five digits, or any for want of memory. This second listing adds those, and all of them on a host
 * with more nodes than libdrm can take. */
static void add_unlisted(struct shortage *shortage, struct render_nodes *list,
                         const struct listing *names)
{
    for (size_t i = 0; i < names->count; i++) {
        unsigned minor = render_minor_parse(names->entries[i]->d_name);
        if (minor != 0 && sysfs_has_type(shortage, RENDER_NODE_PATH(minor), S_IFCHR))
            add_node(shortage, list,
                     (struct render_node){minor, render_node_address(shortage, minor)});
    }
}

static int compare_addresses(const void *left, const void *right)
{
    const struct render_node *a = left, *b = right;
    return COMPARE(a->address, b->address);
}

struct render_nodes render_nodes_list(struct shortage *shortage)
{
    struct render_nodes list = {0};
    AUTO_LISTING struct listing names = sysfs_list(shortage, DRM_DIR_NAME);
    /* Past its limit libdrm drops the rest, complains on stderr and leaks a device. */
    if (names.count <= LIBDRM_NODES_MAX)
        add_libdrm_devices(shortage, &list);
    add_unlisted(shortage, &list, &names);
    if (list.count > 0)
        qsort(list.nodes, list.count, sizeof(*list.nodes), compare_addresses);
    return list;
}
