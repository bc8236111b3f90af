/* A thread's process and credentials, from /proc/TID/status. */
#include "proc.h"

#include <errno.h>
#include <limits.h>

/* The largest has room for the 65536 groups that the kernel allows, of ten digits each. */
enum { USUAL_STATUS_SIZE = 8192, LARGEST_STATUS_SIZE = 1 << 20 };

static size_t count_numbers(const char *line)
{
    size_t count = 0;
    for (uint64_t number; cursor_take_number(&line, 10, &number);)
        count++;
    return count;
}

static bool take_id(const char **cursor, uint32_t *id)
{
    uint64_t number;
    if (!cursor_take_number(cursor, 10, &number) || number > UINT32_MAX)
        return false;
    *id = (uint32_t)number;
    return true;
}

static int parse_groups(const char *line, struct group_list *list)
{
    size_t count = count_numbers(line);
    if (count == 0)
        return 0;
    gid_t *groups = calloc(count, sizeof(*groups));
    if (!groups)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        if (!take_id(&line, &groups[i])) {
            free(groups);
            return -EBADMSG;
        }
    }
    *list = (struct group_list){count, groups};
    return 0;
}

/* The kernel escapes newlines in the Name line, so a process cannot forge the other lines. */
int thread_status_parse(const char *text, struct thread_status *status, struct group_list *list)
{
    *status = (struct thread_status){0};
    uint64_t pid = field_number(text, "Tgid:", UINT64_MAX);
    const char *uids = field_find(text, "Uid:");
    const char *groups = field_find(text, "Groups:");
    uid_t saved_uid;
    if (pid > INT_MAX || !groups || !take_id(&uids, &status->real_uid) ||
        !take_id(&uids, &status->effective_uid) || !take_id(&uids, &saved_uid) ||
        !take_id(&uids, &status->filesystem_uid))
        return -EBADMSG;
    status->pid = (pid_t)pid;
    status->parent = (pid_t)MIN(field_number(text, "PPid:", 0), INT_MAX);
    /* A number per namespace from ours down; no line on a kernel without pid namespaces. */
    status->in_our_pid_namespace = count_numbers(field_find(groups, "NSpid:")) <= 1;
    if (pid == 0) /* reaped while the kernel printed it */
        return -ESRCH;
    return list ? parse_groups(groups, list) : 0;
}

/* Returns -EOVERFLOW if `text` is too small. */
static int read_status(pid_t thread, char *text, size_t size, struct thread_status *status,
                       struct group_list *groups)
{
    int length = process_read_file(thread, "status", text, size);
    if (length < 0)
        return length;
    if ((size_t)length == size - 1)
        return -EOVERFLOW;
    return thread_status_parse(text, status, groups);
}

int thread_groups_read(pid_t thread, struct thread_status *status, struct group_list *groups)
{
    *status = (struct thread_status){0};
    char text[USUAL_STATUS_SIZE];
    int result = read_status(thread, text, sizeof(text), status, groups);
    if (result != -EOVERFLOW)
        return result;
    AUTO_FREE char *long_text = malloc(LARGEST_STATUS_SIZE);
    return long_text ? read_status(thread, long_text, LARGEST_STATUS_SIZE, status, groups)
                     : -ENOMEM;
}

int thread_status_read(pid_t thread, struct thread_status *status)
{
    return thread_groups_read(thread, status, NULL);
}
