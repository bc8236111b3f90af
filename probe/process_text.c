#include "process_text.h"

#include "basics.h"
#include "text.h"

#include <errno.h>
#include <limits.h>

/* Numbered as in proc_pid_stat(5). */
enum { STAT_COMM = 2, STAT_START_TIME = 22, STAT_EXIT_SIGNAL = 38 };

static size_t count_numbers(const char *line)
{
    size_t count = 0;
    for (uint64_t number; text_take_number(&line, 10, &number);)
        count++;
    return count;
}

static bool take_id(const char **cursor, uint32_t *id)
{
    uint64_t number;
    if (!text_take_number(cursor, 10, &number) || number > UINT32_MAX)
        return false;
    *id = (uint32_t)number;
    return true;
}

static int parse_groups(const char *line, struct thread_status *status)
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
    status->groups = groups;
    status->group_count = count;
    return 0;
}

/* The kernel escapes newlines in the Name line, so a process cannot forge the other lines. */
int thread_status_parse(const char *text, struct thread_status *status)
{
    *status = (struct thread_status){0};
    uint64_t pid = text_field_number(text, "Tgid:", UINT64_MAX);
    const char *uids = text_field(text, "Uid:");
    const char *groups = text_field(text, "Groups:");
    if (pid > INT_MAX || !groups || !take_id(&uids, &status->real_uid) ||
        !take_id(&uids, &status->effective_uid))
        return -EBADMSG;
    status->pid = (pid_t)pid;
    status->parent = (pid_t)MIN(text_field_number(text, "PPid:", 0), INT_MAX);
    /* A number per namespace from ours down; no line on a kernel without pid namespaces. */
    status->in_our_pid_namespace = count_numbers(text_field(groups, "NSpid:")) <= 1;
    return parse_groups(groups, status);
}

static const char *stat_field(const char *text, unsigned wanted)
{
    /* comm may hold anything, but no later field holds a parenthesis. */
    const char *cursor = strrchr(text, ')');
    for (unsigned field = STAT_COMM; cursor && field < wanted; field++) {
        cursor = strchr(cursor, ' ');
        if (cursor)
            cursor++;
    }
    return cursor;
}

int process_start_time_parse(const char *text, uint64_t *start_time)
{
    const char *start = stat_field(text, STAT_START_TIME);
    const char *exit_signal = stat_field(text, STAT_EXIT_SIGNAL);
    if (!exit_signal || !text_take_number(&start, 10, start_time))
        return -EBADMSG;
    /* Only a thread that leads no process has the exit signal -1. */
    return *exit_signal == '-' ? -ESRCH : 0;
}
