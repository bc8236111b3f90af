#include "users.h"

#include "environ.h"
#include "file.h"
#include "process.h"

#include <errno.h>

struct gpu_process *users_find(const struct process_list *list, pid_t pid)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->processes[i].pid == pid)
            return &list->processes[i];
    return NULL;
}

void users_add(struct sysfs *sysfs, struct process_list *list, pid_t pid, uint64_t memory)
{
    struct gpu_process *known = users_find(list, pid);
    if (known) {
        if (known->memory == UNKNOWN_MEMORY || (memory != UNKNOWN_MEMORY && memory > known->memory))
            known->memory = memory;
        return;
    }
    struct gpu_process *all = reallocarray(list->processes, list->count + 1, sizeof(*all));
    if (!all) {
        sysfs_note_error(sysfs, -ENOMEM);
        return;
    }
    list->processes = all;
    all[list->count++] = (struct gpu_process){.pid = pid, .uid = UNKNOWN_UID, .memory = memory};
}

void users_read_name(struct sysfs *sysfs, pid_t pid, char *name, size_t size)
{
    char path[32], text[80];
    (void)snprintf(path, sizeof(path), "/proc/%d/comm", pid);
    int length = file_read(path, text, sizeof(text));
    sysfs_note_error(sysfs, length);
    /* The kernel adds one newline; any other is part of the name. */
    (void)snprintf(name, size, "%.*s", MAX(length - 1, 0), text);
}

static void describe(struct sysfs *sysfs, struct gpu_process *process)
{
    struct thread_status status;
    int result = thread_status_read(process->pid, &status);
    sysfs_note_error(sysfs, result);
    if (result < 0)
        return;
    free(status.groups);
    process->uid = status.real_uid;
    users_read_name(sysfs, process->pid, process->name, sizeof(process->name));

    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/%d/environ", process->pid);
    sysfs_note_error(
        sysfs, environ_read(path, "GPUFS_SESSION", process->session, sizeof(process->session)));
}

/* Spares a second reading for a process on several partitions. */
static bool copy_description(const struct process_list *lists, size_t count,
                             struct gpu_process *process)
{
    for (size_t i = 0; i < count; i++) {
        const struct gpu_process *described = users_find(&lists[i], process->pid);
        if (described) {
            uint64_t memory = process->memory;
            *process = *described;
            process->memory = memory;
            return true;
        }
    }
    return false;
}

static int compare_pids(const void *left, const void *right)
{
    const struct gpu_process *a = left, *b = right;
    return (a->pid > b->pid) - (a->pid < b->pid);
}

void users_describe(struct sysfs *sysfs, struct process_list *lists, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct process_list *list = &lists[i];
        if (list->count > 1)
            qsort(list->processes, list->count, sizeof(*list->processes), compare_pids);
        for (size_t j = 0; j < list->count; j++)
            if (!copy_description(lists, i, &list->processes[j]))
                describe(sysfs, &list->processes[j]);
    }
}

void users_clear(struct process_list *lists, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(lists[i].processes);
        lists[i] = (struct process_list){0};
    }
}
