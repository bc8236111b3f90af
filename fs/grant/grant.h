/* A grant in the terms of a job: its device nodes, its variables and its container's arguments. */
#pragma once

#include "host.h"
#include "toolkit.h"

#include <jansson.h>

/* access.c */

/* What a job needs to reach its GPUs. */
struct access {
    const struct host *host;
    const struct session *session; /* NULL for whole GPUs, outside any session */
    struct gpu_set gpus;
    /* Under enforcement or containment, the job can open only some of the host's GPUs. */
    bool is_fenced, is_contained;
    struct gpu_set openable;
};

/* For `session`, or else for `gpu`. Returns 0, -ENODATA while the session is queued, or -ENODEV
 * while a GPU is missing: an empty environment would mean every GPU. */
int access_init(struct access *access, const struct host *host, const struct session *session,
                const struct gpu *gpu, struct refusal *why);

/* How many of the GPU's slots are granted. */
unsigned access_slots(const struct access *access, const struct gpu *gpu);

bool access_has_vendor(const struct access *access, enum vendor vendor);

/* Calls `take` once for each node, shared ones first. Stops at its first error, and returns it. */
typedef int node_fn(void *context, const char *path);
int access_each_node(const struct access *access, node_fn *take, void *context);
/* One on each line. */
void access_print_nodes(const struct access *access, FILE *out);

/* environment.c */

/* A runtime numbers only the devices that its process can open, so an index depends on where the
 * job runs: on the host, behind its user's fence if there is one, or with just the granted GPUs.
 * A shell is on the host, and may get a line with a condition. */
enum job_place { JOB_ON_HOST, JOB_IN_SHELL, JOB_IN_CONTAINER };

/* Writes `prefix`KEY=value lines whose values need no quoting, except HSA_CU_MASK's: a shell gets
 * that in quotes. */
void environment_print(const struct access *access, enum job_place place, const char *prefix,
                       FILE *out);

/* site_variables.c: those that the configuration adds */

/* That of the first granted GPU that has one of this name, or NULL. */
const struct variable *first_site_variable(const struct access *access, const char *name);
/* Where the granted GPUs have different values for one name, they are joined with commas. */
void print_site_variables(const struct access *access, const char *prefix, FILE *out);

/* vulkan.c */

/* Whether Vulkan would lead the job to somebody else's GPU. `openable` is NULL if it can open all.
 */
bool must_avoid_vulkan(const struct access *access, const struct gpu_set *openable);
/* Writes a line that sets the Vulkan variables only if the shell has given none of them a value.
 * fish accepts its syntax too. */
void print_vulkan_for_shell(FILE *out);

/* compute.c: divide_compute */

/* The most slots that the GPU can be divided into, if it is to have more; else 0. */
unsigned compute_exceeded_limit(const struct gpu *gpu);
/* Returns 0, or -EINVAL if that is so for a GPU under `config`. */
int compute_check(const struct host *host, const struct config *config, struct refusal *why);

/* Writes the variable's line, if the job has a part of a divided GPU. `indices` are ROCr's for the
 * job, by GPU number. The masks of several GPUs are joined with semicolons. */
void compute_print_mask(const struct access *access, const int indices[GPU_MAX], const char *prefix,
                        const char *name, bool for_shell, FILE *out);

/* container.c */

/* These return 0, -ENOMEM, or -ENODEV if a node does not exist. */
int container_print_devices(const struct access *access, FILE *out, struct refusal *why);
int container_print_arguments(const struct access *access, FILE *out, struct refusal *why);
int container_print_oci(const struct access *access, struct toolkit *toolkit, FILE *out,
                        struct refusal *why);

/* The session's CDI specification, which the caller releases. NULL when out of memory. For NVIDIA's
 * GPUs it refreshes the toolkit, and adds its edits. */
json_t *container_cdi_spec(const struct access *access, struct toolkit *toolkit);
