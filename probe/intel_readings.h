/* What Intel's GPUs are doing: the `read` and `find_users` of their back end. */
#pragma once

#include "readings.h"
#include "sysfs.h"

void intel_read(const struct device *devices, size_t count, struct readings *readings);
void intel_find_users(struct sysfs *sysfs, const struct device *devices, size_t count,
                      enum scan_depth depth, struct process_list *lists);
