/* The searches behind place_whole_gpus(). Each takes 2 <= wanted < graph->count. */
#pragma once

#include "score.h"

/* The candidates lined up so that every group of well-linked GPUs is one stretch of the line. */
struct hierarchy {
    uint8_t order[GPU_MAX];
    uint8_t gap[GPU_MAX]; /* the rank of the best link from order[i] to any before it */
};

void hierarchy_init(struct hierarchy *hierarchy, const struct graph *graph);

/* Whether every link equals the worst gap between its ends: groups nest, and all links between
 * two groups are alike. */
bool hierarchy_is_exact(const struct hierarchy *hierarchy, const struct graph *graph);

/* The best set if the hierarchy is exact, else a first guess. */
struct gpu_set search_hierarchy(const struct hierarchy *hierarchy, const struct graph *graph,
                                unsigned wanted);

/* The best set, for at most EXHAUSTIVE_MAX candidates. */
struct gpu_set search_exhaustively(const struct graph *graph, unsigned wanted);

/* A set at least as good as `guess`, for a bounded amount of work. */
struct gpu_set search_locally(const struct graph *graph, unsigned wanted, struct gpu_set guess);
