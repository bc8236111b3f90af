/* The sentences in `status` on what is out of the ordinary. */
#include "cells.h"
#include "status.h"

/* As 0-3,5,6. Returns `text`. */
static const char *format_ranges(struct gpu_set gpus, char text[GPU_LIST_SIZE])
{
    int used = 0;
    FOR_EACH_GPU(number, gpus) {
        bool is_inner = gpu_set_has(gpus, number - 1) && gpu_set_has(gpus, number + 1);
        if (is_inner)
            text[used - 1] = '-';
        else
            used += snprintf(text + used, (size_t)(GPU_LIST_SIZE - used), "%u,", number);
    }
    text[MAX(used, 1) - 1] = '\0';
    return text;
}

/* Those for which the same is to be said as for `gpu`. Empty unless it is the first of them. */
static struct gpu_set led_by(const struct snapshot *snapshot, const struct gpu_copy *gpu,
                             bool (*are_alike)(const struct gpu_copy *, const struct gpu_copy *))
{
    struct gpu_set alike = {0};
    FOR_EACH_GPU_COPY(other, snapshot) {
        if (!are_alike(gpu, other))
            continue;
        if (other < gpu)
            break;
        gpu_set_add(&alike, other->number);
    }
    return alike;
}

static bool have_same_fault(const struct gpu_copy *a, const struct gpu_copy *b)
{
    return *a->health.cause && a->health.state == b->health.state &&
           strcmp(a->health.cause, b->health.cause) == 0;
}

static void print_faults(const struct snapshot *snapshot, bool has_failed, FILE *rows)
{
    char list[GPU_LIST_SIZE];
    FOR_EACH_GPU_COPY(gpu, snapshot) {
        struct gpu_set alike = led_by(snapshot, gpu, have_same_fault);
        if (!gpu_set_empty(alike) && has_failed == (gpu->health.state == HEALTH_FAILED))
            (void)fprintf(rows, "GPU %s%s: %s\n%s", format_ranges(alike, list),
                          has_failed ? " has failed" : "", gpu->health.cause,
                          has_failed ? "" : HIDDEN_BY_FAULT "\n");
    }
}

/* Of the processes that were not given the GPU, each user's largest gets a sentence. */
static bool is_named_intruder(const struct gpu_copy *gpu, const struct process_copy *copy)
{
    for (const struct process_copy *larger = gpu->processes; copy->is_foreign && larger < copy;
         larger++)
        if (larger->is_foreign && larger->user == copy->user)
            return false;
    return copy->is_foreign;
}

/* The GPUs on which the same is to be said of this process. */
static struct gpu_set intruded_by(const struct snapshot *snapshot,
                                  const struct gpu_process *process)
{
    struct gpu_set gpus = {0};
    FOR_EACH_GPU_COPY(gpu, snapshot)
        for (size_t i = 0; i < gpu->process_count; i++) {
            const struct process_copy *copy = &gpu->processes[i];
            if (copy->process.pid == process->pid && copy->process.memory == process->memory &&
                is_named_intruder(gpu, copy))
                gpu_set_add(&gpus, gpu->number);
        }
    return gpus;
}

static const struct session_copy *job_of(const struct snapshot *snapshot,
                                         const struct gpu_process *process)
{
    FOR_EACH_USER_COPY(user, snapshot)
        for (size_t i = 0; user->uid == process->origin.user && i < user->holder_count; i++)
            if (job_tag(user->holders[i]->id) == process->origin.tag)
                return user->holders[i];
    return NULL;
}

/* A job's id comes early, since the end of a long line is cut. */
static void print_intruder(struct snapshot *snapshot, struct gpu_set busy,
                           const struct gpu_process *process, FILE *rows)
{
    char escaped[PROCESS_NAME_TEXT_SIZE], size[QUANTITY_TEXT_SIZE], gpus[GPU_LIST_SIZE];
    const struct session_copy *job = job_of(snapshot, process);
    const char *name = *process->name ? ESCAPED(process->name, escaped) : "unknown";
    struct name_word user = short_name(snapshot, process->uid);
    format_size(process->memory, size);
    (void)fprintf(rows, "GPU %s is busy: ", format_ranges(busy, gpus));
    if (job)
        (void)fprintf(rows, "%s of %s was given GPU %s, but has %s here: process %d (%s)\n",
                      job->id, user.text, format_ranges(session_copy_gpus(job), gpus), size,
                      process->pid, name);
    else
        (void)fprintf(rows, "process %d (%s) of %s has %s, outside any session\n", process->pid,
                      name, user.text, size);
}

/* Returns whether the GPU has any, also if they were told of with an earlier GPU. */
static bool print_intruders(struct snapshot *snapshot, const struct gpu_copy *gpu, FILE *rows)
{
    bool has_any = false;
    for (size_t i = 0; i < gpu->process_count; i++) {
        if (!is_named_intruder(gpu, &gpu->processes[i]))
            continue;
        struct gpu_set busy = intruded_by(snapshot, &gpu->processes[i].process);
        if (gpu_set_next(busy, 0) == gpu->number)
            print_intruder(snapshot, busy, &gpu->processes[i].process, rows);
        has_any = true;
    }
    return has_any;
}

static int largest_first(const void *a, const void *b)
{
    const struct process_copy *first = a, *second = b;
    return COMPARE(second->process.memory, first->process.memory)
               ?: COMPARE(first->process.pid, second->process.pid);
}

static void print_obstacles(struct snapshot *snapshot, FILE *rows)
{
    char size[QUANTITY_TEXT_SIZE];
    FOR_EACH_GPU_COPY(gpu, snapshot)
        qsort(gpu->processes, gpu->process_count, sizeof(*gpu->processes), largest_first);
    FOR_EACH_GPU_COPY(gpu, snapshot) {
        if (print_intruders(snapshot, gpu, rows))
            continue;
        if (gpu->state == GPU_BUSY)
            (void)fprintf(rows, "GPU %u is busy: a GPU of its card is missing but still held\n",
                          gpu->number);
        else if (gpu->memory_in_the_way)
            (void)fprintf(rows, "GPU %u has %s of memory in use beyond its holders' shares\n",
                          gpu->number, format_size(gpu->memory_in_the_way, size));
    }
}

static bool have_same_drain(const struct gpu_copy *a, const struct gpu_copy *b)
{
    return *a->drain_reason && strcmp(a->drain_reason, b->drain_reason) == 0;
}

static void print_drains(const struct snapshot *snapshot, FILE *rows)
{
    char list[GPU_LIST_SIZE], reason[4 * DRAIN_REASON_SIZE + 4];
    FOR_EACH_GPU_COPY(gpu, snapshot) {
        struct gpu_set alike = led_by(snapshot, gpu, have_same_drain);
        if (!gpu_set_empty(alike))
            (void)fprintf(rows, "GPU %s is drained: %s\n", format_ranges(alike, list),
                          ESCAPED(gpu->drain_reason, reason));
    }
}

void print_allowed(const struct allowed *allowed, FILE *rows)
{
    char safe[4 * LOGIN_NAME_MAX];
    for (size_t i = 0; i < allowed->count; i++)
        (void)fprintf(rows, "%s%s", i ? ", " : "", ESCAPED(allowed->names[i], safe));
}

static bool have_same_users(const struct gpu_copy *a, const struct gpu_copy *b)
{
    bool is_same = a->allowed.count > 0 && a->allowed.count == b->allowed.count;
    for (size_t i = 0; is_same && i < a->allowed.count; i++)
        is_same = strcmp(a->allowed.names[i], b->allowed.names[i]) == 0;
    return is_same;
}

static void print_access(const struct snapshot *snapshot, FILE *rows)
{
    char list[GPU_LIST_SIZE];
    if (snapshot->allowed.count > 0) {
        (void)fputs("This host is kept for ", rows);
        print_allowed(&snapshot->allowed, rows);
        (void)fputc('\n', rows);
    }
    FOR_EACH_GPU_COPY(gpu, snapshot) {
        struct gpu_set alike = led_by(snapshot, gpu, have_same_users);
        if (gpu_set_empty(alike))
            continue;
        (void)fprintf(rows, "GPU %s is kept for ", format_ranges(alike, list));
        print_allowed(&gpu->allowed, rows);
        (void)fputc('\n', rows);
    }
}

void rows_of_notes(struct snapshot *snapshot, FILE *rows)
{
    char list[GPU_LIST_SIZE];
    print_faults(snapshot, true, rows);
    for (size_t i = 0; i < snapshot->session_count; i++)
        if (snapshot->by_age[i]->has_outlived_kill)
            (void)fprintf(rows, "A process did not stop, and keeps the slots of session %s\n",
                          snapshot->by_age[i]->id);
    print_obstacles(snapshot, rows);
    print_faults(snapshot, false, rows);
    print_drains(snapshot, rows);
    print_access(snapshot, rows);
    if (!gpu_set_empty(snapshot->held_back))
        (void)fprintf(rows, "Held back for the queue: GPU %s\n",
                      format_ranges(snapshot->held_back, list));
}
