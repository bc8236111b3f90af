/* AMD's back end, and what its files share. KFD is the compute side of the amdgpu driver. */
#pragma once

#include "probe/backend/backend.h"

extern const struct backend amd_backend;

/* kfd.c */

/* A key that is missing or malformed gives 0. */
struct kfd_properties {
    uint64_t simds, simds_per_unit, chiplets;
    uint64_t gfx_target, device_id;
    uint64_t domain, location, render_minor;
    uint64_t hive, unique_id, local_memory;
    bool has_domain;
};

enum kfd_node_kind { KFD_CPU, KFD_GPU, KFD_UNREADABLE };

struct kfd_node {
    unsigned number;
    enum kfd_node_kind kind; /* an old APU, which is both in one node, is KFD_GPU */
    int error;               /* negative errno, if unreadable */
    struct kfd_properties properties;
    unsigned gpu_id;
};

struct kfd_topology {
    size_t count;
    struct kfd_node *nodes; /* by rising number; the caller frees it */
};

/* Empty without KFD. */
struct kfd_topology kfd_topology_read(struct shortage *shortage);

/* Bytes; 0 if unknown. */
uint64_t kfd_read_memory(struct shortage *shortage, const struct kfd_node *node);

void kfd_read_links(struct shortage *shortage, const struct kfd_node *node, struct candidate *gpu);

/* Rises when the topology changes; 0 without KFD. */
uint64_t kfd_generation(void);

/* Parsers for the `properties` of a node, a link and a memory bank. Public for the tests. */
struct kfd_properties kfd_properties_parse(const char *text);
bool kfd_link_parse(const char *text, struct peer *peer);
uint64_t kfd_bank_parse(const char *text); /* bytes of GPU memory; 0 for another kind of bank */

/* order.c: how many unreadable nodes ROCm counts between two GPUs; `previous` may be NULL. */
size_t amd_count_hidden(struct shortage *shortage, const struct kfd_topology *kfd,
                        const struct kfd_node *previous, const struct kfd_node *next);

/* partitions.c: `gpus` are all of AMD's candidates, each with its number within its card in
 * `partition`. Marks whole cards as such, and gives partitions their `split` and their fraction. */
void amd_partitions_describe(struct shortage *shortage, struct candidate *gpus, size_t count);

/* models.c: these name candidates from the system's amdgpu.ids, and from AMD's own. */
void amd_models_assign(struct shortage *shortage, struct candidate *gpus, size_t count);
void amd_name_new_chip(struct shortage *shortage, struct candidate *gpu);

/* The name in a line of that file if the line is for this chip, else NULL. Public for the tests. */
const char *amdgpu_ids_match(const char *line, unsigned device, int revision);

/* targets.c: gfx targets, numbered as in struct rocm_target. */

extern const struct rocm_target rocm_targets[]; /* by rising number; public for the tests */
extern const size_t rocm_target_count;

/* For a target that is not in the table, every fact is unknown. */
struct rocm_target rocm_target_find(uint64_t number);

/* For kernels too old to report the target; 0 for a chip that they could not drive. */
uint64_t amd_target_of_chip(uint64_t device_id);

/* Fills in `arch`, `gfx_version` and `gfx_override`, unless the target is 0 or malformed. */
void amd_target_describe(uint64_t target, struct device *device);

/* Whether only the graphics of processors have this target. */
bool amd_target_is_integrated(uint64_t target);

/* The target that amd_target_describe() was given; 0 if it filled in nothing. */
uint64_t amd_target_of_device(const struct device *device);

/* processes.c: adds the processes that have memory or a queue in KFD, and sets `is_known`. */
void kfd_find_processes(struct shortage *shortage, const struct device *devices, size_t count,
                        struct process_list *lists);

/* Whether it is an APU, which offers programs its VRAM and system memory on top. */
bool amd_borrows_memory(const struct device *device);

/* telemetry.c: the level in use in a clock table such as pp_dpm_sclk, in MHz; else NAN. Public for
 * the tests. */
double amd_clock_table_parse(const char *text);

/* Bytes, or NAN. `list` has the device's processes. Never slow, and wakes nothing. */
double amd_memory_used(const struct device *device, const struct process_list *list);

/* health.c */

/* Unless `may_be_slow`, it can miss a reset that no earlier call or reading has noticed. */
struct health amd_health(const char *pci, bool may_be_slow);

/* Reads gpu_busy_percent of a card that is awake, and notes whether it is being reset. */
double amd_read_utilization(const char *pci);

/* The members of amd_backend. */
void amd_read(const struct device *devices, size_t count, struct readings *readings);
void amd_scan(struct shortage *shortage, const struct device *devices, size_t count,
              enum scan_depth depth, struct process_list *lists, struct condition *conditions);
bool amd_is_plainly_unused(const struct device *device, struct condition *condition);
void amd_find_library(struct shortage *shortage, struct installed_runtimes *installed);
void amd_check_support(const struct device *device, struct gpu_runtimes *runtimes);
bool amd_is_unusable(const struct pci_function *pci, const struct render_node *node);
