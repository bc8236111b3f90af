/* GPUs that are in use by processes of no session. */
#pragma once

#include "alloc/schedule/fit.h"

/* Decides anew whether the GPU is busy, after its processes, holders or the rules changed. */
void busy_refresh(struct alloc *alloc, const struct gpu *gpu);

/* Has the GPUs' processes looked at again, as must precede a grant. */
void busy_look_again(const struct alloc *alloc, struct gpu_set gpus);

/* As fit_choose(), but only GPUs that have passed a fresh look are chosen. */
bool busy_choose(struct alloc *alloc, const struct demand *demand, struct gpu_set gpus,
                 uint64_t budget, struct grant *grant);

bool busy_is_caused_by(const struct alloc *alloc, const struct gpu *gpu, uid_t uid);
