/* The environment of a rank, put together from those of its GPUs. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum { RANK_GPUS_MAX = 256 };

struct rank_env {
    const char *session;
    bool isolated; /* it can open only these GPUs, so runtimes renumber them */
    size_t count;
    char *envs[RANK_GPUS_MAX]; /* gpus/N/env of each, all of one model; the caller's */
};

/* Prints `KEY=value` lines. Returns 0, or reports why none would do and returns a negative errno.
 */
int rank_env_print(const struct rank_env *part, FILE *out);
