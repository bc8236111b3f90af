/* What a GPU or a session is doing now. */
#include "fs/session/tracker.h"
#include "fs/util/text.h"
#include "fs/util/users.h"
#include "fs/watch/monitor.h"
#include "show.h"

#include <math.h>

static void print_pair(FILE *out, const char *key, const char *suffix, double figure)
{
    (void)fprintf(out, "%s%s ", key, suffix);
    print_figure(out, figure);
    (void)fputc('\n', out);
}

int show_gpu_stats(const struct view *view, FILE *out)
{
    struct activity activity = monitor_activity(view->daemon->monitor, view->node.gpu);
    for (size_t i = 0; i < READING_COUNT; i++)
        print_pair(out, reading_keys[i], "", activity.readings.values[i]);
    print_pair(out, "idle_seconds", "", gpu_idle_seconds(view->daemon, view->node.gpu));
    (void)fprintf(out, "asleep %s\nstale %s\n", activity.readings.asleep ? "yes" : "no",
                  activity.is_stale ? "yes" : "no");
    print_pair(out, "age_seconds", "", activity_age_seconds(&activity));
    return 0;
}

int show_gpu_processes(const struct view *view, FILE *out)
{
    const struct gpu *gpu = view->node.gpu;
    if (!gpu->seen.is_known)
        (void)fputs("unknown\n", out);
    for (size_t i = 0; i < gpu->seen.count; i++) {
        const struct gpu_process *process = &gpu->seen.processes[i];
        const struct session *session = gpu_process_session(gpu, process);
        char name[PROCESS_NAME_TEXT_SIZE];
        (void)fprintf(out, "%d %s ", process->pid, user_word(process->uid));
        print_figure(out, process->memory == UNKNOWN_MEMORY ? NAN : (double)process->memory);
        (void)fprintf(out, " %s %s\n", session ? session->id : "-",
                      *process->name ? ESCAPED(process->name, name) : "unknown");
    }
    return 0;
}

static void print_series(FILE *out, const char *key, const struct series *series, double step)
{
    print_pair(out, key, "", series->now);
    print_pair(out, key, "_average", round(series->average / step) * step);
    print_pair(out, key, "_peak", series->peak);
}

int show_session_stats(const struct view *view, FILE *out)
{
    const struct session_use *use = tracker_use(view->node.session);
    print_series(out, reading_keys[READING_UTILIZATION], &use->utilization, 0.1);
    print_series(out, reading_keys[READING_MEMORY_USED], &use->memory, 1);
    return 0;
}
