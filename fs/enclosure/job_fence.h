/* The fence of one job: in its cgroup, no GPU but its own can be opened, not even by root. The
 * kernel keeps it for as long as the cgroup exists. */
#pragma once

#include "fs/session/cgroups.h"
#include "host.h"

/* Whether the kernel lets this process make one. Returns 0 or a refusal. */
int job_fence_try(struct refusal *why);

/* Replaces the cgroup's fence without a gap. Returns 0 or a refusal. */
int job_fence_set(const struct host *host, const struct cgroups *tree, const char *name,
                  struct gpu_set gpus, struct refusal *why);

void job_fence_remove(const struct cgroups *tree, const char *name);
