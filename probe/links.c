/* How each pair of devices is connected. */
#include "internal.h"

/* A switch shows as two levels of bridges under the root port: its upstream port, then one for
 * each downstream port. */
static bool share_switch(const struct pci_function *a, const struct pci_function *b)
{
    unsigned shared = 0;
    while (shared < a->route.count && shared < b->route.count &&
           a->route.bridges[shared] == b->route.bridges[shared])
        shared++;
    if (a->has_own_switch && shared == a->route.count)
        shared -= 2;
    return shared >= 2;
}

static enum link_type classify(const struct candidate *a, const struct candidate *b, bool fabric)
{
    if (a->pci.address == b->pci.address)
        return LINK_CARD;
    if (fabric)
        return LINK_FABRIC;
    if (share_switch(&a->pci, &b->pci))
        return LINK_SWITCH;
    if (a->device.numa >= 0 && a->device.numa == b->device.numa)
        return LINK_NUMA;
    return LINK_SYSTEM;
}

static bool driver_knows_both(const struct candidate *a, const struct candidate *b)
{
    return a != b && a->device.vendor == b->device.vendor;
}

/* All zero if `gpu` does not list it. */
static struct peer find_peer(const struct candidate *gpu, const struct candidate *other)
{
    for (size_t i = 0; i < gpu->peer_count; i++)
        if (gpu->peers[i].key == other->peer_key)
            return gpu->peers[i];
    return (struct peer){0};
}

/* Either end may be the only one to list the other; where they differ, the heavier counts. */
static struct link describe_link(const struct candidate *a, const struct candidate *b)
{
    if (!driver_knows_both(a, b))
        return (struct link){.type = classify(a, b, false)};
    const struct peer ways[] = {find_peer(a, b), find_peer(b, a)};
    bool one_fabric = a->fabric != 0 && a->fabric == b->fabric;
    struct link link = {.type =
                            classify(a, b, one_fabric || ways[0].is_fabric || ways[1].is_fabric)};
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        if (ways[i].is_fabric || !one_fabric) /* within a fabric, PCIe's weight does not apply */
            link.weight = MAX(link.weight, ways[i].weight);
    return link;
}

/* KFD weighs a PCIe link only where peer access works. So that equal connections compare equal, a
 * type of link keeps its weights only if none is missing. */
static void drop_partial_weights(const struct candidate *gpus, size_t count, struct link *links)
{
    bool partial[LINK_SYSTEM + 1] = {false};
    for (size_t i = 0; i < count * count; i++)
        if (links[i].weight == 0 && driver_knows_both(&gpus[i / count], &gpus[i % count]) &&
            backends[gpus[i / count].device.vendor]->weighs_links)
            partial[links[i].type] = true;
    for (size_t i = 0; i < count * count; i++)
        if (partial[links[i].type])
            links[i].weight = 0;
}

void links_describe(const struct candidate *gpus, size_t count, struct link *links)
{
    for (size_t a = 0; a < count; a++)
        for (size_t b = a; b < count; b++)
            links[a * count + b] = links[b * count + a] = describe_link(&gpus[a], &gpus[b]);
    drop_partial_weights(gpus, count, links);
}
