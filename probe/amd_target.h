/* AMD's gfx targets, counted as KFD does: major x 10000 + minor x 100 + stepping. */
#pragma once

#include "inventory.h"

/* For kernels too old to report the target; 0 for a chip that they could not drive. */
uint64_t amd_target_of_chip(uint64_t device_id);

/* Fills in `arch`, `gfx_version` and `gfx_override`, unless the target is 0 or malformed. */
void amd_target_describe(uint64_t target, struct device *device);

/* The target that amd_target_describe() was given; 0 if it filled in nothing. */
uint64_t amd_target_of_device(const struct device *device);
