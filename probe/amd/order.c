/* ROCm numbers GPUs in KFD's order, among those whose render node it can open.
 *
 * A KFD node is unreadable when our device cgroup denies its GPU. Jobs need not share that cgroup,
 * so the node keeps its index if its render node is in /dev. Which render node that is cannot be
 * read either, but it must be an orphan: one of amdgpu's that no readable node names. */
#include "amd.h"

#include <limits.h>

/* A card's further partitions have a platform device each. */
static bool is_amdgpu(struct shortage *shortage, unsigned minor)
{
    char buffer[SYSFS_PATH_SIZE];
    if (has_prefix(render_node_device(shortage, minor, buffer), "amdgpu_xcp"))
        return true;
    sysfs_read_link(shortage, PATH(DRM_NODE_IN_SYSFS "/device/driver", minor), buffer);
    return strcmp(basename(buffer), "amdgpu") == 0;
}

static bool is_named(const struct kfd_topology *kfd, unsigned minor)
{
    for (size_t i = 0; i < kfd->count; i++)
        if (kfd->nodes[i].properties.render_minor == minor)
            return true;
    return false;
}

static size_t count_orphans(struct shortage *shortage, const struct kfd_topology *kfd,
                            uint64_t below, uint64_t above)
{
    AUTO_LISTING struct listing names = sysfs_list(shortage, "/dev/dri");
    size_t orphans = 0;
    for (size_t i = 0; i < names.count; i++) {
        unsigned minor = render_minor_parse(names.entries[i]->d_name);
        if (minor > below && minor < above && !is_named(kfd, minor) && is_amdgpu(shortage, minor))
            orphans++;
    }
    return orphans;
}

static size_t count_unreadable(const struct kfd_node *from, const struct kfd_node *end)
{
    size_t count = 0;
    for (; from < end; from++)
        count += from->kind == KFD_UNREADABLE;
    return count;
}

size_t amd_count_hidden(struct shortage *shortage, const struct kfd_topology *kfd,
                        const struct kfd_node *previous, const struct kfd_node *next)
{
    const struct kfd_node *nodes = kfd->nodes;
    size_t hidden = count_unreadable(previous ? previous : nodes, next);
    if (hidden == 0)
        return 0;
    if (count_orphans(shortage, kfd, 0, UINT_MAX) >= count_unreadable(nodes, nodes + kfd->count))
        return hidden;
    /* Only some are in /dev. Minors are handed out in the order of probing, as nodes are. */
    size_t orphans = count_orphans(shortage, kfd, previous ? previous->properties.render_minor : 0,
                                   next->properties.render_minor);
    return MIN(hidden, orphans);
}
