#include "links.h"

#include "backend.h"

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

static bool driver_reports_link(const struct candidate *a, const struct candidate *b)
{
    return a != b && a->device.vendor == b->device.vendor && backends[a->device.vendor]->link;
}

static struct link describe_link(const struct candidate *a, const struct candidate *b)
{
    struct reported_link reported = {0};
    if (driver_reports_link(a, b))
        reported = backends[a->device.vendor]->link(a, b);
    return (struct link){.type = classify(a, b, reported.fabric), .weight = reported.weight};
}

/* KFD weighs a PCIe link only where peer access works. So that equal connections compare equal, a
 * type of link keeps its weights only if none is missing. */
static void drop_partial_weights(const struct candidate *gpus, size_t count, struct link *links)
{
    bool partial[LINK_SYSTEM + 1] = {false};
    for (size_t i = 0; i < count * count; i++)
        if (links[i].weight == 0 && driver_reports_link(&gpus[i / count], &gpus[i % count]) &&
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
