/* Building the lists of the processes that use a card's devices. */
#pragma once

#include "readings.h"
#include "sysfs.h"

/* NULL if it is not listed. */
struct gpu_process *users_find(const struct process_list *list, pid_t pid);

/* Lists the process if it is new. Sources overlap, so it keeps the largest `memory` that any gave.
 * Notes the shortage if memory ran out. */
void users_add(struct sysfs *sysfs, struct process_list *list, pid_t pid, uint64_t memory);

/* Sorts each list, and fills in what /proc tells of its processes. */
void users_describe(struct sysfs *sysfs, struct process_list *lists, size_t count);

/* Frees the lists' contents and leaves them empty and unknown. */
void users_clear(struct process_list *lists, size_t count);

/* The process's comm, or an empty string. */
void users_read_name(struct sysfs *sysfs, pid_t pid, char *name, size_t size);
