/* All processes, with what tells whose job each is. Nothing here reads a process's memory, which
 * that process could keep locked. */
#include "array.h"
#include "proc.h"

#include <errno.h>

/* Returns -ESRCH for a process that is to be left out. */
static int read_row(pid_t pid, uint64_t since, struct process_row *row)
{
    char text[STAT_FILE_SIZE];
    *row = (struct process_row){.id.pid = pid};
    int length = process_read_file(pid, "stat", text, sizeof(text));
    int error = MIN(length, 0);
    if (error || process_start_time_parse(text, &row->id.start_time) < 0 ||
        row->id.start_time < since)
        return error ? error : -ESRCH;
    /* A process whose first thread has ended looks like a zombie too, but has others. */
    if (strchr("ZX", *stat_field(text, STAT_STATE)) &&
        strtol(stat_field(text, STAT_THREADS), NULL, 10) <= 1)
        return -ESRCH;
    row->parent = (pid_t)strtol(stat_field(text, STAT_PARENT), NULL, 10);
    row->terminal = (unsigned)strtol(stat_field(text, STAT_TERMINAL), NULL, 10);
    struct thread_status status;
    if ((error = thread_status_read(pid, &status)))
        return error;
    row->real_uid = status.real_uid;
    return process_read_mark(pid, &row->mark);
}

int process_table_read(uint64_t since, struct process_row **rows, size_t *count)
{
    *rows = NULL;
    *count = 0;
    AUTO_CLOSEDIR DIR *folder = opendir("/proc");
    if (!folder)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct process_row row, *added;
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        int error = pid > 0 ? read_row(pid, since, &row) : -ESRCH;
        /* A daemon without root may not be shown the processes of others. */
        if (error == -ESRCH || error == -EACCES || error == -EPERM)
            continue;
        if (error || !(added = APPEND(*rows, *count)))
            return error ? error : -ENOMEM;
        *added = row;
    }
    return 0;
}
