#include "kfd.h"

#include "text.h"

#include <errno.h>
#include <limits.h>

#define TOPOLOGY "/sys/class/kfd/kfd/topology"
#define NODES TOPOLOGY "/nodes"

enum { HEAP_PUBLIC = 1, HEAP_PRIVATE = 2, LINK_TYPE_XGMI = 11 };

struct kfd_properties kfd_properties_parse(const char *text)
{
    return (struct kfd_properties){
        .simds = text_field_number(text, "simd_count", 0),
        .simds_per_unit = text_field_number(text, "simd_per_cu", 0),
        .gfx_target = text_field_number(text, "gfx_target_version", 0),
        .device_id = text_field_number(text, "device_id", 0),
        .domain = text_field_number(text, "domain", 0),
        .location = text_field_number(text, "location_id", 0),
        .render_minor = text_field_number(text, "drm_render_minor", 0),
        .hive = text_field_number(text, "hive_id", 0),
        .unique_id = text_field_number(text, "unique_id", 0),
        .local_memory = text_field_number(text, "local_mem_size", 0),
        .has_domain = text_field(text, "domain") != NULL,
    };
}

bool kfd_link_parse(const char *text, struct kfd_link *link)
{
    uint64_t to = text_field_number(text, "node_to", UINT64_MAX);
    uint64_t weight = text_field_number(text, "weight", 0);
    *link = (struct kfd_link){
        .to = (unsigned)to,
        .xgmi = text_field_number(text, "type", 0) == LINK_TYPE_XGMI,
        .weight = (uint16_t)MIN(weight, UINT16_MAX),
    };
    return to <= UINT_MAX;
}

uint64_t kfd_bank_parse(const char *text)
{
    uint64_t heap = text_field_number(text, "heap_type", 0);
    bool on_gpu = heap == HEAP_PUBLIC || heap == HEAP_PRIVATE;
    return on_gpu ? text_field_number(text, "size_in_bytes", 0) : 0;
}

static struct listing list_items(struct sysfs *sysfs, const struct kfd_node *node, const char *kind)
{
    char folder[SYSFS_PATH_SIZE];
    (void)snprintf(folder, sizeof(folder), NODES "/%u/%s", node->number, kind);
    return sysfs_list(sysfs, folder);
}

static const char *read_item(struct sysfs *sysfs, const struct kfd_node *node, const char *kind,
                             const struct dirent *item, char text[SYSFS_FILE_SIZE])
{
    char folder[SYSFS_PATH_SIZE];
    (void)snprintf(folder, sizeof(folder), NODES "/%u/%s/%s", node->number, kind, item->d_name);
    sysfs_read(sysfs, folder, "properties", text, SYSFS_FILE_SIZE);
    return text;
}

static uint64_t read_memory(struct sysfs *sysfs, const struct kfd_node *node)
{
    AUTO_LISTING struct listing banks = list_items(sysfs, node, "mem_banks");
    char text[SYSFS_FILE_SIZE];
    uint64_t bytes = 0;
    for (size_t i = 0; i < banks.count; i++)
        bytes += kfd_bank_parse(read_item(sysfs, node, "mem_banks", banks.entries[i], text));
    return bytes ? bytes : node->properties.local_memory;
}

static void read_links(struct sysfs *sysfs, struct kfd_node *node, const char *kind)
{
    AUTO_LISTING struct listing items = list_items(sysfs, node, kind);
    if (items.count == 0)
        return;
    struct kfd_link *links =
        reallocarray(node->links, node->link_count + items.count, sizeof(*links));
    if (!links) {
        sysfs_note_error(sysfs, -ENOMEM);
        return;
    }
    node->links = links;
    char text[SYSFS_FILE_SIZE];
    for (size_t i = 0; i < items.count; i++)
        if (kfd_link_parse(read_item(sysfs, node, kind, items.entries[i], text),
                           &links[node->link_count]))
            node->link_count++;
}

static struct kfd_node read_node(struct sysfs *sysfs, unsigned number)
{
    char folder[SYSFS_PATH_SIZE], text[SYSFS_FILE_SIZE];
    (void)snprintf(folder, sizeof(folder), NODES "/%u", number);
    int error = sysfs_read(sysfs, folder, "properties", text, sizeof(text));
    uint64_t gpu_id = sysfs_read_number(sysfs, folder, "gpu_id", 10, UINT64_MAX);
    struct kfd_node node = {.number = number, .properties = kfd_properties_parse(text)};

    if (node.properties.simds > 0) {
        node.kind = KFD_GPU;
        node.gpu_id = gpu_id <= UINT_MAX ? (unsigned)gpu_id : 0;
        node.memory = read_memory(sysfs, &node);
        read_links(sysfs, &node, "io_links");
        read_links(sysfs, &node, "p2p_links");
    } else if (gpu_id == 0 || text_field_number(text, "simd_count", 1) == 0) {
        node.kind = KFD_CPU;
    } else {
        node.kind = KFD_UNREADABLE;
        node.error = error < 0 ? error : -EBADMSG;
    }
    return node;
}

struct kfd_topology kfd_topology_read(struct sysfs *sysfs)
{
    struct kfd_topology topology = {0};
    AUTO_LISTING struct listing names = sysfs_list(sysfs, NODES);
    if (names.count == 0)
        return topology;
    topology.nodes = calloc(names.count, sizeof(*topology.nodes));
    if (!topology.nodes) {
        sysfs_note_error(sysfs, -ENOMEM);
        return topology;
    }
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.entries[i]->d_name;
        uint64_t number;
        if (text_take_number(&name, 10, &number) && number <= UINT_MAX)
            topology.nodes[topology.count++] = read_node(sysfs, (unsigned)number);
    }
    return topology;
}

void kfd_topology_done(struct kfd_topology *topology)
{
    for (size_t i = 0; i < topology->count; i++)
        free(topology->nodes[i].links);
    free(topology->nodes);
    *topology = (struct kfd_topology){0};
}

const struct kfd_link *kfd_node_link(const struct kfd_node *node, unsigned to)
{
    for (size_t i = 0; i < node->link_count; i++)
        if (node->links[i].to == to)
            return &node->links[i];
    return NULL;
}

uint64_t kfd_generation(void)
{
    return sysfs_read_number(&(struct sysfs){0}, TOPOLOGY, "generation_id", 10, 0);
}
