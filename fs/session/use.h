/* Figures that reports derive from readings and processes. NAN stands for unknown. */
#pragma once

#include "fs/daemon.h"

/* The key of each enum reading in `stats` and status.json. */
extern const char *const reading_keys[READING_COUNT];

/* For how long a held GPU has done no work. */
double gpu_idle_seconds(const struct daemon *daemon, const struct gpu *gpu);

struct series {
    double now, average, peak;
    double seconds; /* that the average covers */
};

struct session_use {
    struct series memory;      /* of its processes, on all its GPUs */
    struct series utilization; /* the mean of its GPUs */
    int64_t sampled_at;
};

void session_use_init(struct session_use *use);
void session_use_sample(struct session_use *use, const struct daemon *daemon,
                        const struct session *session);

/* Prints a number without an exponent and with at most three decimals, or "unknown". */
void print_figure(FILE *out, double figure);
