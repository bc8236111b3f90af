/* What AMD says of each gfx target. */
#pragma once

#include "runtimes.h"

/* By rising number. */
extern const struct rocm_target rocm_targets[];
extern const size_t rocm_target_count;

/* For a target that is not in the table, every fact is unknown. */
struct rocm_target rocm_target_find(uint64_t number);
