/* A KFD node is unreadable when our device cgroup denies its GPU. Jobs need not share that cgroup,
 * so the node keeps its index if its render node is in /dev. Which render node that is cannot be
 * read either: it is one of amdgpu's that no readable node names, a spare. */
#include "amd_order.h"

#include <limits.h>

static bool is_named(const struct kfd_topology *kfd, unsigned minor)
{
    for (size_t i = 0; i < kfd->count; i++)
        if (kfd->nodes[i].properties.render_minor == minor)
            return true;
    return false;
}

static size_t count_spares_between(struct scan *scan, uint64_t below, uint64_t above)
{
    AUTO_LISTING struct listing names = sysfs_list(&scan->sysfs, "/dev/dri");
    size_t spares = 0;
    for (size_t i = 0; i < names.count; i++) {
        unsigned minor = render_minor_parse(names.entries[i]->d_name);
        if (minor > below && minor < above && !is_named(&scan->kfd, minor) &&
            render_node_is_amdgpu(&scan->sysfs, minor))
            spares++;
    }
    return spares;
}

static size_t count_unreadable(const struct kfd_node *from, const struct kfd_node *end)
{
    size_t count = 0;
    for (; from < end; from++)
        count += from->kind == KFD_UNREADABLE;
    return count;
}

/* How many unreadable nodes ROCm counts between two readable ones; `previous` may be NULL. */
static size_t count_hidden(struct scan *scan, const struct kfd_node *previous,
                           const struct kfd_node *next)
{
    const struct kfd_node *nodes = scan->kfd.nodes;
    size_t hidden = count_unreadable(previous ? previous : nodes, next);
    if (hidden == 0)
        return 0;
    if (count_spares_between(scan, 0, UINT_MAX) >= count_unreadable(nodes, nodes + scan->kfd.count))
        return hidden;
    /* Only some are in /dev. Minors are handed out in the order of probing, as nodes are. */
    size_t spares = count_spares_between(scan, previous ? previous->properties.render_minor : 0,
                                         next->properties.render_minor);
    return MIN(hidden, spares);
}

void amd_order_assign(struct scan *scan, struct candidate *gpus, size_t count)
{
    int index = 0;
    for (size_t i = 0; i < count; i++) {
        index += (int)count_hidden(scan, i > 0 ? gpus[i - 1].kfd : NULL, gpus[i].kfd);
        if (!gpus[i].left_out)
            gpus[i].device.runtime_index = index++;
    }
}
