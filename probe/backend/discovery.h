/* One search for the host's GPUs: what the back ends fill in and probe_host() completes. */
#pragma once

#include "probe.h"
#include "probe/drm/render_nodes.h"

/* What a driver says about the way from one of its devices to another. */
struct peer {
    uint64_t key;    /* the other's `peer_key` */
    bool is_fabric;  /* xGMI or NVLink, not PCIe */
    uint16_t weight; /* 0 if it gives none */
};

/* A compute device, with the facts that only discovery needs. */
struct candidate {
    /* A back end leaves `id` empty, sets `model` only if it knows better than pci.ids, and sets
     * `card` and `uuid` without regard to duplicates. */
    struct device device;
    struct pci_function pci;
    const char *family;         /* as "RDNA 4", for a chip that nothing names; or NULL */
    char split[32];             /* for a partition, how its card is split, as "-cpx-nps1" */
    bool split_names_partition; /* so its id needs no partition number */
    /* It is left out of the inventory, but counts when ids are checked for duplicates. */
    bool left_out;

    uint64_t fabric;   /* equal for a vendor's devices that are all joined; 0 for none */
    uint64_t peer_key; /* what its driver knows it by; at first its PCI address */
    size_t peer_count;
    struct peer *peers; /* probe_host() frees it */
};

struct discovery {
    struct shortage shortage;
    probe_warning_fn *warn;
    struct render_nodes render_nodes;
    size_t count;
    struct candidate *candidates;
    struct node_list shared_nodes[VENDOR_COUNT];
    unsigned kfd_cpu_nodes;
    bool lacks_instances;
};

/* Adds a whole card with what PCI tells of it. The result is valid until the next call; NULL, with
 * the shortage recorded, if memory ran out. */
struct candidate *discovery_add(struct discovery *discovery, enum vendor vendor,
                                const struct pci_function *pci);

void node_list_add(struct node_list *list, const char *path);

PRINTF_LIKE(2, 3) void discovery_warn(struct discovery *discovery, const char *format, ...);

/* Warns of each function of a PCI vendor that has a render node but is no candidate. */
void discovery_warn_of_others(struct discovery *discovery, unsigned pci_vendor, const char *reason);
