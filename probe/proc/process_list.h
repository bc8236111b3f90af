/* Building the lists of the processes that use a card's devices. */
#pragma once

#include "probe/sysfs/sysfs.h"
#include "process.h"
#include "readings.h"

/* NULL if it is not listed. */
struct gpu_process *process_list_find(const struct process_list *list, pid_t pid);

/* Lists the process if it is new. Sources overlap, so it keeps the largest `memory` given. */
void process_list_add(struct shortage *shortage, struct process_list *list, pid_t pid,
                      uint64_t memory);

/* Sorts each list, and fills in what /proc tells of its processes. */
void process_lists_describe(struct shortage *shortage, struct process_list *lists, size_t count);

/* origin.c: fills in process->origin, given its pid, uid and status. */
void process_trace_origin(struct shortage *shortage, struct gpu_process *process,
                          const struct thread_status *status);

/* Frees the lists' contents and leaves them empty and unknown. */
void process_lists_clear(struct process_list *lists, size_t count);

/* The process's comm, or an empty string. */
void process_read_name(struct shortage *shortage, pid_t pid, char *name, size_t size);
