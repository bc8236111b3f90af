#include "process_list.h"

#include "proc.h"

struct gpu_process *process_list_find(const struct process_list *list, pid_t pid)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->processes[i].pid == pid)
            return &list->processes[i];
    return NULL;
}

void process_list_add(struct shortage *shortage, struct process_list *list, pid_t pid,
                      uint64_t memory)
{
    struct gpu_process *listed = process_list_find(list, pid);
    struct gpu_process process = {.pid = pid, .uid = UNKNOWN_UID, .memory = memory};
    if (!listed)
        APPEND_VALUE(shortage, list->processes, list->count, process);
    else if (memory != UNKNOWN_MEMORY)
        listed->memory = listed->memory == UNKNOWN_MEMORY ? memory : MAX(listed->memory, memory);
}

void process_read_name(struct shortage *shortage, pid_t pid, char *name, size_t size)
{
    char text[80];
    int length = shortage_record(shortage, process_read_file(pid, "comm", text, sizeof(text)));
    /* The kernel adds one newline; any other is part of the name. */
    (void)snprintf(name, size, "%.*s", MAX(length - 1, 0), text);
}

static void describe(struct shortage *shortage, struct gpu_process *process)
{
    struct thread_status status;
    if (shortage_record(shortage, thread_status_read(process->pid, &status)) < 0)
        return;
    process->uid = status.real_uid;
    process_read_name(shortage, process->pid, process->name, sizeof(process->name));
    process_trace_origin(shortage, process, &status);
}

/* A process that uses several partitions is read from /proc only once. */
static bool copy_description(const struct process_list *lists, size_t count,
                             struct gpu_process *process)
{
    for (size_t i = 0; i < count; i++) {
        const struct gpu_process *described = process_list_find(&lists[i], process->pid);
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
    return COMPARE(a->pid, b->pid);
}

void process_lists_describe(struct shortage *shortage, struct process_list *lists, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct process_list *list = &lists[i];
        if (list->count > 1)
            qsort(list->processes, list->count, sizeof(*list->processes), compare_pids);
        for (size_t j = 0; j < list->count; j++)
            if (!copy_description(lists, i, &list->processes[j]))
                describe(shortage, &list->processes[j]);
    }
}

void process_lists_clear(struct process_list *lists, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(lists[i].processes);
        lists[i] = (struct process_list){0};
    }
}
