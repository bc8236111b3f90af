/* KFD's topology in sysfs: a node for each CPU and each compute device. */
#include "amd.h"

#include <errno.h>
#include <limits.h>

#define TOPOLOGY "/sys/class/kfd/kfd/topology"
#define NODES TOPOLOGY "/nodes"

enum { HEAP_PUBLIC = 1, HEAP_PRIVATE = 2, LINK_TYPE_XGMI = 11 };

struct kfd_properties kfd_properties_parse(const char *text)
{
    return (struct kfd_properties){
        .simds = field_number(text, "simd_count", 0),
        .simds_per_unit = field_number(text, "simd_per_cu", 0),
        .chiplets = field_number(text, "num_xcc", 0),
        .gfx_target = field_number(text, "gfx_target_version", 0),
        .device_id = field_number(text, "device_id", 0),
        .domain = field_number(text, "domain", 0),
        .location = field_number(text, "location_id", 0),
        .render_minor = field_number(text, "drm_render_minor", 0),
        .hive = field_number(text, "hive_id", 0),
        .unique_id = field_number(text, "unique_id", 0),
        .local_memory = field_number(text, "local_mem_size", 0),
        .has_domain = field_find(text, "domain") != NULL,
    };
}

bool kfd_link_parse(const char *text, struct peer *peer)
{
    uint64_t weight = field_number(text, "weight", 0);
    *peer = (struct peer){
        .key = field_number(text, "node_to", UINT64_MAX),
        .is_fabric = field_number(text, "type", 0) == LINK_TYPE_XGMI,
        .weight = (uint16_t)MIN(weight, UINT16_MAX),
    };
    return peer->key <= UINT_MAX;
}

uint64_t kfd_bank_parse(const char *text)
{
    uint64_t heap = field_number(text, "heap_type", 0);
    bool on_gpu = heap == HEAP_PUBLIC || heap == HEAP_PRIVATE;
    return on_gpu ? field_number(text, "size_in_bytes", 0) : 0;
}

static const char *read_properties(struct shortage *shortage, const char *folder,
                                   const struct dirent *item, char text[SYSFS_FILE_SIZE])
{
    sysfs_read(shortage, PATH("%s/%s/properties", folder, item->d_name), text, SYSFS_FILE_SIZE);
    return text;
}

uint64_t kfd_read_memory(struct shortage *shortage, const struct kfd_node *node)
{
    const char *folder = PATH(NODES "/%u/mem_banks", node->number);
    AUTO_LISTING struct listing banks = sysfs_list(shortage, folder);
    char text[SYSFS_FILE_SIZE];
    uint64_t bytes = 0;
    for (size_t i = 0; i < banks.count; i++)
        bytes += kfd_bank_parse(read_properties(shortage, folder, banks.entries[i], text));
    return bytes ? bytes : node->properties.local_memory;
}

static void add_peers(struct shortage *shortage, const char *folder, struct candidate *gpu)
{
    AUTO_LISTING struct listing links = sysfs_list(shortage, folder);
    char text[SYSFS_FILE_SIZE];
    struct peer peer;
    for (size_t i = 0; i < links.count; i++)
        if (kfd_link_parse(read_properties(shortage, folder, links.entries[i], text), &peer))
            APPEND_VALUE(shortage, gpu->peers, gpu->peer_count, peer);
}

void kfd_read_links(struct shortage *shortage, const struct kfd_node *node, struct candidate *gpu)
{
    gpu->fabric = node->properties.hive;
    gpu->peer_key = node->number;
    add_peers(shortage, PATH(NODES "/%u/io_links", node->number), gpu);
    add_peers(shortage, PATH(NODES "/%u/p2p_links", node->number), gpu);
}

static struct kfd_node read_node(struct shortage *shortage, unsigned number)
{
    char text[SYSFS_FILE_SIZE];
    int length = sysfs_read(shortage, PATH(NODES "/%u/properties", number), text, sizeof(text));
    uint64_t gpu_id = sysfs_read_number(shortage, PATH(NODES "/%u/gpu_id", number), 10, UINT64_MAX);
    struct kfd_node node = {.number = number, .properties = kfd_properties_parse(text)};

    if (node.properties.simds > 0) {
        node.kind = KFD_GPU;
        node.gpu_id = gpu_id <= UINT_MAX ? (unsigned)gpu_id : 0;
    } else if (gpu_id == 0 || field_number(text, "simd_count", 1) == 0) {
        node.kind = KFD_CPU;
    } else {
        node.kind = KFD_UNREADABLE;
        node.error = length < 0 ? length : -EBADMSG;
    }
    return node;
}

struct kfd_topology kfd_topology_read(struct shortage *shortage)
{
    struct kfd_topology kfd = {0};
    AUTO_LISTING struct listing names = sysfs_list(shortage, NODES);
    for (size_t i = 0; i < names.count; i++) {
        int number = numbered_name_parse(names.entries[i]->d_name, "");
        if (number >= 0)
            APPEND_VALUE(shortage, kfd.nodes, kfd.count, read_node(shortage, (unsigned)number));
    }
    return kfd;
}

uint64_t kfd_generation(void)
{
    return sysfs_read_number(NULL, TOPOLOGY "/generation_id", 10, 0);
}
