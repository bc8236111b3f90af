/* One pass over the host: what the vendors' back ends fill in and the common steps complete. */
#pragma once

#include "kfd.h"
#include "nvml_facts.h"
#include "probe.h"
#include "render_nodes.h"

/* A compute device, with the facts that only discovery needs. */
struct candidate {
    /* A back end leaves `id` empty, sets `model` only if the driver names it, and sets `card`
     * and `uuid` without regard to duplicates. */
    struct device device;
    struct pci_function pci;
    char split[32];             /* for a partition, how its card is split, as "-cpx-nps1" */
    bool split_names_partition; /* so its id needs no partition number */
    /* It is left out of the inventory, but counts when ids are checked for duplicates. */
    bool left_out;
    const struct kfd_node *kfd; /* AMD */
    struct nvlinks nvlinks;     /* NVIDIA */
};

struct scan {
    struct sysfs sysfs;
    probe_warning_fn *warn;
    struct render_nodes render_nodes;
    struct kfd_topology kfd;
    size_t count;
    struct candidate *candidates;
    struct node_list shared_nodes[VENDOR_COUNT];
    unsigned kfd_cpu_nodes;
};

/* Adds a whole card with what PCI tells of it. The result is valid until the next call; NULL, with
 * the shortage noted, if memory ran out. */
struct candidate *scan_add(struct scan *scan, enum vendor vendor, const struct pci_function *pci);

PRINTF_LIKE(2, 3) void scan_warn(struct scan *scan, const char *format, ...);

/* Warns of each function of a PCI vendor that has a render node but is no candidate. */
void scan_warn_of_others(struct scan *scan, unsigned pci_vendor, const char *reason);

void scan_done(struct scan *scan);

void node_list_add(struct node_list *list, const char *path);
