/* Which GPUs can serve a demand, and which of them to take. Nothing here changes the allocator. */
#pragma once

#include "alloc/state.h"

/* What is known of a demand until hardware, rules or a drain change. */
struct plan {
    struct gpu_set possible;    /* GPUs that could serve it; empty if the host never can */
    struct gpu_set serviceable; /* the same without suspended GPUs */
    uint64_t least_cost;        /* towards a quota */
};

struct grant {
    unsigned slots[GPU_MAX]; /* how many to take of each GPU */
};

/* The GPUs that the demand's filters and the rules allow, however many there are. */
struct gpu_set fit_matching(const struct alloc *alloc, const struct demand *demand,
                            const struct identity *who);

struct plan fit_plan(const struct alloc *alloc, const struct demand *demand,
                     const struct identity *who);

#define EMPTY_HOST UINT64_C(0)
#define AS_IT_IS UINT64_MAX

/* Those of `gpus` that could be part of a grant for at most `budget`, if only the slots granted up
 * to `stamp` were held. Empty if there could be none. */
struct gpu_set fit_usable(const struct alloc *alloc, const struct demand *demand,
                          struct gpu_set gpus, uint64_t stamp, uint64_t budget);

/* Chooses among the slots of `gpus` that are free now, for at most `budget`. */
bool fit_choose(struct alloc *alloc, const struct demand *demand, struct gpu_set gpus,
                uint64_t budget, struct grant *grant);
