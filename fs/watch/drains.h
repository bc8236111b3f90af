/* Letting go of drained NVIDIA cards, so that an admin can work on them. */
#pragma once

#include "monitor.h"

/* Sets monitor->left_alone, and tells the probe. Returns the GPUs that are new in it. */
struct gpu_set drains_follow(struct monitor *monitor);
