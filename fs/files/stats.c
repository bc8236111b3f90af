/* What a GPU or a session is doing now. */
#include "fs/users/names.h"
#include "fs/util/text.h"
#include "handlers.h"

#include <math.h>

/* A reading that is this old at the open is still good. */
#define READING_AGE SECOND

/* The GPUs that a file tells of. */
static struct gpu_set gpus_of(const struct view *view)
{
    if (node_gpu(&view->node))
        return gpu_set_of(node_gpu(&view->node)->number);
    const struct session *session = node_session(&view->node);
    return session ? session_gpus(session) : host_listed_gpus(files_of(view)->host);
}

bool has_readings(const struct view *view)
{
    const struct session *session = node_session(&view->node);
    int64_t since = view->handle->first_tried - READING_AGE;
    /* A reading from before the grant is of the last job. */
    return monitor_has_readings(files_of(view)->monitor, gpus_of(view),
                                MAX(since, session ? session_held_since(session) : 0),
                                &view->handle->listener);
}

static bool has_scan(const struct view *view, enum scan_depth depth)
{
    return monitor_has_processes(files_of(view)->monitor, gpus_of(view), depth,
                                 view->handle->first_tried, &view->handle->listener);
}

bool has_processes(const struct view *view)
{
    return has_scan(view, SCAN_ROUTINE);
}

bool has_named_processes(const struct view *view)
{
    const struct process_list *seen = &node_gpu(&view->node)->seen;
    bool is_ready = true;
    if (!has_scan(view, SCAN_THOROUGH))
        return false;
    for (size_t i = 0; i < seen->count; i++)
        is_ready &= user_name_is_ready(seen->processes[i].uid, &view->handle->listener);
    return is_ready;
}

/* Both are asked for at once. */
bool has_readings_and_processes(const struct view *view)
{
    bool readings = has_readings(view), processes = has_processes(view);
    return readings && processes;
}

static void print_pair(FILE *out, const char *key, const char *suffix, double figure)
{
    (void)fprintf(out, "%s%s ", key, suffix);
    print_figure(out, figure);
    (void)fputc('\n', out);
}

int show_gpu_stats(const struct view *view, FILE *out)
{
    struct activity activity = monitor_activity(files_of(view)->monitor, node_gpu(&view->node));
    for (size_t i = 0; i < READING_COUNT; i++)
        print_pair(out, reading_keys[i], "", activity.readings.values[i]);
    print_pair(out, "idle_seconds", "", activity.idle_seconds);
    (void)fprintf(out, "asleep %s\nstale %s\n", activity.readings.asleep ? "yes" : "no",
                  activity.is_stale ? "yes" : "no");
    print_pair(out, "age_seconds", "", activity.age_seconds);
    return 0;
}

int show_gpu_processes(const struct view *view, FILE *out)
{
    const struct gpu *gpu = node_gpu(&view->node);
    if (!gpu->seen.is_known)
        (void)fputs("unknown\n", out);
    for (size_t i = 0; i < gpu->seen.count; i++) {
        const struct gpu_process *process = &gpu->seen.processes[i];
        const struct session *session = gpu_process_session(gpu, process);
        char name[PROCESS_NAME_TEXT_SIZE];
        (void)fprintf(out, "%d %s ", process->pid, name_as_word(user_name(process->uid)).text);
        print_figure(out, bytes_or_nan(process->memory));
        (void)fprintf(out, " %s %s\n", session ? session->id : "-",
                      *process->name ? ESCAPED(process->name, name) : "unknown");
    }
    return 0;
}

static void print_series(FILE *out, const char *key, const struct time_series *series, double step)
{
    print_pair(out, key, "", series->now);
    print_pair(out, key, "_average", round(series->average / step) * step);
    print_pair(out, key, "_peak", series->peak);
}

int show_session_stats(const struct view *view, FILE *out)
{
    const struct job_record *use = &node_session(&view->node)->job;
    print_series(out, reading_keys[READING_UTILIZATION], &use->utilization, 0.1);
    print_series(out, reading_keys[READING_MEMORY_USED], &use->memory, 1);
    return 0;
}
