/* KFD's folder for each process that has opened it. The pids are the host's. */
#pragma once

#include "readings.h"
#include "sysfs.h"

/* Adds the processes that have memory or a queue on each device, and sets `is_known`. */
void kfd_find_users(struct sysfs *sysfs, const struct device *devices, size_t count,
                    struct process_list *lists);

bool kfd_has_process(pid_t pid);

/* Whether KFD lists its processes, and there is none. */
bool kfd_is_unused(void);
