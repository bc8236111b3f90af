/* The rules that cancel a job for what it does with its GPUs: `idle_limit` and `over_memory`. */
#pragma once

#include "fs/watch/monitor.h"

/* For the sessions on these GPUs, after trackers_sample(). */
void limits_apply(const struct monitor *monitor, struct gpu_set gpus);
