#include "render_nodes.h"

#include "text.h"

#include <errno.h>
#include <xf86drm.h>

enum { DRM_CHARACTER_MAJOR = 226, LIBDRM_NODES_MAX = 256, MINOR_MAX = (1 << 20) - 1 };

unsigned render_minor_parse(const char *name)
{
    size_t prefix = strlen(DRM_RENDER_MINOR_NAME);
    if (strncmp(name, DRM_RENDER_MINOR_NAME, prefix) != 0)
        return 0;
    name += prefix;
    uint64_t minor;
    return text_take_digits(&name, 10, &minor) && !*name && minor <= MINOR_MAX ? (unsigned)minor
                                                                               : 0;
}

const char *render_node_path(unsigned minor, char path[NODE_PATH_SIZE])
{
    (void)snprintf(path, NODE_PATH_SIZE, DRM_DIR_NAME "/" DRM_RENDER_MINOR_NAME "%u", minor);
    return path;
}

/* The last word of a symlink in the node's sysfs folder. */
static const char *link_name(struct sysfs *sysfs, unsigned minor, const char *link,
                             char target[SYSFS_PATH_SIZE])
{
    char folder[SYSFS_PATH_SIZE];
    (void)snprintf(folder, sizeof(folder), "/sys/dev/char/%d:%u", DRM_CHARACTER_MAJOR, minor);
    sysfs_read_link(sysfs, folder, link, target);
    return basename(target);
}

static const char *device_name(struct sysfs *sysfs, unsigned minor, char target[SYSFS_PATH_SIZE])
{
    char name[32];
    (void)snprintf(name, sizeof(name), "%d:%u", DRM_CHARACTER_MAJOR, minor);
    sysfs_read_link(sysfs, "/sys/dev/char", name, target);
    char *end = strstr(target, "/drm/" DRM_RENDER_MINOR_NAME);
    *(end ? end : target) = '\0';
    return basename(target);
}

pci_address render_node_address(struct sysfs *sysfs, unsigned minor)
{
    char target[SYSFS_PATH_SIZE];
    return pci_address_parse(device_name(sysfs, minor, target));
}

bool render_node_is_amdgpu(struct sysfs *sysfs, unsigned minor)
{
    static const char partition[] = "amdgpu_xcp";
    char target[SYSFS_PATH_SIZE];
    return strncmp(device_name(sysfs, minor, target), partition, strlen(partition)) == 0 ||
           strcmp(link_name(sysfs, minor, "device/driver", target), "amdgpu") == 0;
}

const struct render_node *render_nodes_find(const struct render_nodes *list, pci_address address)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->nodes[i].address == address)
            return &list->nodes[i];
    return NULL;
}

static void add_node(struct sysfs *sysfs, struct render_nodes *list, struct render_node node)
{
    if (node.minor == 0 || node.address == PCI_NO_ADDRESS || render_nodes_find(list, node.address))
        return;
    struct render_node *nodes = reallocarray(list->nodes, list->count + 1, sizeof(*nodes));
    if (!nodes) {
        sysfs_note_error(sysfs, -ENOMEM);
        return;
    }
    list->nodes = nodes;
    list->nodes[list->count++] = node;
}

static void add_libdrm_devices(struct sysfs *sysfs, struct render_nodes *list)
{
    drmDevicePtr devices[LIBDRM_NODES_MAX];
    /* With no flags it leaves PCI configuration space alone; reading that wakes a GPU. */
    int count = drmGetDevices2(0, devices, LIBDRM_NODES_MAX);
    sysfs_note_error(sysfs, count);
    for (int i = 0; i < count; i++) {
        if (devices[i]->bustype != DRM_BUS_PCI ||
            !(devices[i]->available_nodes & 1 << DRM_NODE_RENDER))
            continue;
        const drmPciBusInfo *bus = devices[i]->businfo.pci;
        uint16_t location = (uint16_t)(bus->bus << 8 | bus->dev << 3 | bus->func);
        struct render_node node = {
            .minor = render_minor_parse(basename(devices[i]->nodes[DRM_NODE_RENDER])),
            .address = pci_address_in_domain(bus->domain, location),
        };
        add_node(sysfs, list, node);
    }
    drmFreeDevices(devices, count);
}

/* libdrm reports no error when it drops a node: one in a domain of five digits, or for want of
 * memory. */
static void add_unlisted(struct sysfs *sysfs, struct render_nodes *list,
                         const struct listing *names)
{
    for (size_t i = 0; i < names->count; i++) {
        char path[NODE_PATH_SIZE];
        unsigned minor = render_minor_parse(names->entries[i]->d_name);
        if (minor != 0 && sysfs_is_device_node(sysfs, render_node_path(minor, path)))
            add_node(sysfs, list, (struct render_node){minor, render_node_address(sysfs, minor)});
    }
}

static int compare_addresses(const void *left, const void *right)
{
    const struct render_node *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

struct render_nodes render_nodes_list(struct sysfs *sysfs)
{
    struct render_nodes list = {0};
    AUTO_LISTING struct listing names = sysfs_list(sysfs, DRM_DIR_NAME);
    /* Past its limit libdrm drops the rest, complains on stderr and leaks a device. */
    if (names.count <= LIBDRM_NODES_MAX)
        add_libdrm_devices(sysfs, &list);
    add_unlisted(sysfs, &list, &names);
    if (list.count > 0)
        qsort(list.nodes, list.count, sizeof(*list.nodes), compare_addresses);
    return list;
}
