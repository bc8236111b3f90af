/* The host's GPUs as plain data: probe/ fills it in, alloc/ and fs/ read it. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    GPU_MAX = 256,
    GPU_ID_SIZE = 96,
    PCI_ADDRESS_SIZE = 20,
    NODE_PATH_SIZE = 48,
    DEVICE_NODES_MAX = 4,
    GFX_VERSION_SIZE = 12,
};

/* The values are stored in the database. */
enum vendor { VENDOR_AMD, VENDOR_NVIDIA, VENDOR_INTEL, VENDOR_COUNT };

static inline const char *vendor_name(enum vendor vendor)
{
    static const char *const names[VENDOR_COUNT] = {"amd", "nvidia", "intel"};
    return names[vendor];
}

struct node_list {
    unsigned count;
    char paths[DEVICE_NODES_MAX][NODE_PATH_SIZE];
};

enum health_state { HEALTH_UNKNOWN, HEALTH_OK, HEALTH_FAILED };

struct health {
    enum health_state state;
    /* Why it has failed; or, if it is unknown, the fault that hides it and all readings. */
    char cause[96];
};

/* "ok", the cause of a failure, or empty if it is unknown. */
static inline const char *health_text(const struct health *health)
{
    if (health->state == HEALTH_UNKNOWN)
        return "";
    return health->state == HEALTH_OK ? "ok" : health->cause;
}

/* One compute device. Text is printable ASCII; an empty string is a fact that is not known. */
struct device {
    /* The hardware's unique id if no other card has it, else a copy of `pci`. */
    char card[GPU_ID_SIZE];
    /* `card`, then for a partition a suffix that names the split and the partition. */
    char id[GPU_ID_SIZE];
    char pci[PCI_ADDRESS_SIZE];
    enum vendor vendor;
    char model[128];
    char driver[96]; /* name, then a blank and the version where there is one */
    char arch[24];
    uint64_t memory;        /* bytes; 0 if unknown */
    unsigned compute_units; /* 0 if unknown */
    int numa;               /* -1 if unknown */
    cpu_set_t cpus;         /* the nearest; empty if unknown */
    bool integrated;        /* known to be part of the processor; alloc/ takes it last */
    int partition;          /* -1 for a whole card */
    /* The device is card_parts / card_whole of its card: 1 / 1 unless it is a partition. */
    unsigned card_parts, card_whole;
    struct node_list nodes; /* its own; never a card node */

    /* What selects exactly this device in its vendor's visibility variable, or empty. */
    char uuid[48];
    /* Its place in its vendor's runtime order, for a process that can open every node: KFD order
     * for AMD, PCI order for NVIDIA and Intel. -1 if the runtime cannot drive it. */
    int runtime_index;
    bool has_doubtful_index;             /* NVIDIA: another card may make CUDA count differently */
    char gfx_version[GFX_VERSION_SIZE];  /* AMD: its own target, as "10.3.2" */
    char gfx_override[GFX_VERSION_SIZE]; /* AMD: the target known to work in its place */
    unsigned compute_group; /* AMD: how many compute units can only be masked together */
    unsigned kfd_gpu_id;    /* AMD: its key in KFD's process folders; 0 if unknown */
    bool simulated;
    bool was_bound; /* sysfs showed its PCI function with a driver; a sandbox may show neither */
    struct health at_discovery; /* it counts until a scan tells otherwise */
};

static inline bool is_mig_instance(const struct device *device)
{
    return device->vendor == VENDOR_NVIDIA && device->partition >= 0;
}

/* Best first. */
enum link_type {
    LINK_CARD,   /* partitions of one card */
    LINK_FABRIC, /* one xGMI hive, or NVLink */
    LINK_SWITCH, /* one PCIe switch */
    LINK_NUMA,   /* one NUMA node */
    LINK_SYSTEM, /* anything else */
};

struct link {
    uint16_t type;   /* enum link_type */
    uint16_t weight; /* lower is nearer, among links of one type; 0 if unknown */
};

struct inventory {
    size_t count;           /* at most GPU_MAX */
    struct device *devices; /* in PCI and partition order; no two share an id */
    struct link *links;     /* count x count, symmetric */
    /* Nodes that every user of a vendor's devices needs, such as /dev/kfd. */
    struct node_list shared_nodes[VENDOR_COUNT];
    unsigned kfd_cpu_nodes; /* KFD numbers these before its GPUs */
    bool lacks_instances;   /* a card that is split by MIG could not be asked, and is left out */
    bool simulated;
};

static inline struct link inventory_link(const struct inventory *inventory, size_t a, size_t b)
{
    return inventory->links[a * inventory->count + b];
}
