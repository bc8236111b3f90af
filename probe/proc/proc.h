/* A process's files in /proc. The parsers take any terminated string. */
#pragma once

#include "probe/sysfs/sysfs.h"
#include "process.h"

/* As sysfs_read() of /proc/`pid`/`name`, with -ESRCH if the process is gone. */
int process_read_file(pid_t pid, const char *name, char *text, size_t size);

/* Who made its outermost user namespace below ours; 0 for root, and if it runs in ours. */
uid_t process_namespace_maker(pid_t pid);

/* Parses `status`. `list` may be NULL. Returns 0, -EBADMSG, -ESRCH or -ENOMEM; on failure there is
 * nothing to free. Public for the tests. */
int thread_status_parse(const char *text, struct thread_status *status, struct group_list *list);

/* Fields of `stat`, numbered as in proc_pid_stat(5). */
enum {
    STAT_COMM = 2,
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_TERMINAL = 7,
    STAT_THREADS = 20,
    STAT_START_TIME = 22,
    STAT_EXIT_SIGNAL = 38,
    STAT_EXIT_CODE = 52,
};
enum { STAT_FILE_SIZE = 2048 };

/* Where that field begins, or NULL. */
const char *stat_field(const char *text, unsigned wanted);

/* Parses `stat`. Returns 0, -ESRCH for a thread that does not lead its process, or -EBADMSG. */
int process_start_time_parse(const char *text, uint64_t *start_time);

/* What exec allows under the usual stack limit. Any more of an environment is not searched. */
enum { ENVIRON_SEARCHED = 2 << 20 };

/* Copies the first value of `name` from an `environ` file. `value` is empty if there is none or it
 * does not fit. Returns 0, or a negative errno and an empty value. */
int environ_read(const char *path, const char *name, char *value, size_t size);
