/* GPUs that are in use by processes of no session. */
#pragma once

#include "state.h"

/* Decides anew whether the GPU is busy, after its processes, holders or the rules changed. */
void busy_refresh(struct alloc *alloc, const struct gpu *gpu);

/* Has the GPUs' processes looked at again, as must precede a grant. */
void busy_look_again(const struct alloc *alloc);

bool busy_is_caused_by(const struct alloc *alloc, const struct gpu *gpu, uid_t uid);
