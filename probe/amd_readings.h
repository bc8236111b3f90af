/* What AMD's GPUs are doing, for their back end. */
#pragma once

#include "readings.h"
#include "sysfs.h"

void amd_read(const struct device *devices, size_t count, struct readings *readings);
void amd_find_users(struct sysfs *sysfs, const struct device *devices, size_t count,
                    enum scan_depth depth, struct process_list *lists);
bool amd_is_plainly_unused(const struct device *device);
