/* The topology of KFD, the compute side of amdgpu. */
#pragma once

#include "sysfs.h"

/* A key that is missing or malformed gives 0. */
struct kfd_properties {
    uint64_t simds, simds_per_unit;
    uint64_t gfx_target, device_id;
    uint64_t domain, location, render_minor;
    uint64_t hive, unique_id, local_memory;
    bool has_domain;
};

struct kfd_link {
    unsigned to; /* a node number */
    bool xgmi;
    uint16_t weight;
};

enum kfd_node_kind { KFD_CPU, KFD_GPU, KFD_UNREADABLE };

struct kfd_node {
    unsigned number;
    enum kfd_node_kind kind; /* an old APU, which is both in one node, is KFD_GPU */
    int error;               /* negative errno, if unreadable */
    struct kfd_properties properties;
    unsigned gpu_id;
    uint64_t memory; /* bytes; 0 if unknown */
    size_t link_count;
    struct kfd_link *links;
};

struct kfd_topology {
    size_t count;
    struct kfd_node *nodes; /* by rising number */
};

/* Empty without KFD. The caller releases it with kfd_topology_done(). */
struct kfd_topology kfd_topology_read(struct sysfs *sysfs);
void kfd_topology_done(struct kfd_topology *topology);

/* Rises when the topology changes; 0 without KFD. */
uint64_t kfd_generation(void);

/* NULL if KFD reports none. */
const struct kfd_link *kfd_node_link(const struct kfd_node *node, unsigned to);

/* Parsers for the `properties` of a node, a link and a memory bank. */
struct kfd_properties kfd_properties_parse(const char *text);
bool kfd_link_parse(const char *text, struct kfd_link *link);
uint64_t kfd_bank_parse(const char *text); /* bytes of GPU memory; 0 for another kind of bank */
