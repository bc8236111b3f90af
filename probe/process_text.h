/* Parsers for a process's files in /proc. They take any terminated string. */
#pragma once

#include "process.h"

/* Parses `status`. Returns 0, -EBADMSG or -ENOMEM; on failure there is nothing to free. */
int thread_status_parse(const char *text, struct thread_status *status);

/* Parses `stat`. Returns 0, -ESRCH for a thread that does not lead its process, or -EBADMSG. */
int process_start_time_parse(const char *text, uint64_t *start_time);
