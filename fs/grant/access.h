/* What a job needs to reach its GPUs: which they are, and their device nodes. */
#pragma once

#include "host.h"

struct access {
    const struct host *host;
    const struct session *session; /* NULL for one whole GPU, outside any session */
    struct gpu_set gpus;
    /* Under enforcement, the job can open only some of the host's GPUs. */
    bool is_fenced;
    struct gpu_set openable;
};

/* For `session`, or else for `gpu`. Returns 0, -ENODATA while the session is queued, or -ENODEV
 * while a GPU is missing: an empty environment would mean every GPU. */
int access_init(struct access *access, const struct host *host, const struct session *session,
                const struct gpu *gpu, struct refusal *why);

/* How many of the GPU's slots are granted. */
unsigned access_slots(const struct access *access, const struct gpu *gpu);

/* Calls `take` once for each node, shared ones first. Stops at its first error, and returns it. */
typedef int node_fn(void *context, const char *path);
int access_each_node(const struct access *access, node_fn *take, void *context);
