/* Every GPU and session at a glance. */
#include "fs/files/show.h"
#include "fs/session/use.h"
#include "fs/util/table.h"
#include "fs/util/text.h"
#include "fs/util/users.h"
#include "fs/watch/monitor.h"

#include <math.h>
#include <time.h>

enum { WIDTH = 100, MODEL_WIDTH = 26, GPU_LIST_WIDTH = 16 };

static void print_since(int64_t wall, bool is_brief, FILE *rows)
{
    char text[TIME_TEXT_SIZE];
    time_t seconds = wall / SECOND;
    struct tm date;
    localtime_r(&seconds, &date);
    if (is_brief && moment_now().wall - wall < DAY)
        (void)strftime(text, sizeof(text), "%H:%M", &date);
    else
        (void)strftime(text, sizeof(text), is_brief ? "%b %d" : "%Y-%m-%d %H:%M", &date);
    (void)fprintf(rows, "%s\t", text);
}

/* In its two largest units. */
static void print_rough_duration(int64_t duration, FILE *rows)
{
    char text[QUANTITY_TEXT_SIZE];
    int64_t step = SECOND;
    if (duration >= HOUR)
        step = duration >= DAY ? HOUR : MINUTE;
    (void)fprintf(rows, "%s\t", format_duration(duration - duration % step, text));
}

static void print_use(const struct daemon *daemon, const struct gpu *gpu, FILE *rows)
{
    struct activity activity = monitor_activity(daemon->monitor, gpu);
    double used = activity.readings.values[READING_MEMORY_USED];
    double utilization = activity.readings.values[READING_UTILIZATION];
    double idle = gpu_idle_seconds(daemon, gpu);
    char size[QUANTITY_TEXT_SIZE];
    (void)fprintf(rows, "%s\t", isnan(used) ? "-" : format_size((uint64_t)used, size));
    if (activity.is_stale || activity.readings.asleep)
        (void)fputs(activity.is_stale ? "stale\t" : "asleep\t", rows);
    else if (isnan(utilization))
        (void)fputs("-\t", rows);
    else
        (void)fprintf(rows, "%.0f%%\t", utilization);
    if (idle > 0)
        print_rough_duration((int64_t)idle * SECOND, rows);
    else
        (void)fputs("-\t", rows);
}

static bool is_first_slot_of_holder(const struct gpu *gpu, unsigned slot)
{
    for (unsigned before = 0; before < slot; before++)
        if (gpu->holders[before] == gpu->holders[slot])
            return false;
    return gpu->holders[slot] != NULL;
}

static void print_holders(const struct gpu *gpu, FILE *rows)
{
    struct moment now = moment_now();
    if (gpu->used > 0)
        print_since(now.wall - (now.boot - gpu->held_since), true, rows);
    for (unsigned slot = 0, printed = 0; slot < gpu->slot_count; slot++)
        if (is_first_slot_of_holder(gpu, slot))
            (void)fprintf(rows, "%s%s (%s)", printed++ ? ", " : "",
                          user_name(gpu->holders[slot]->owner.uid), gpu->holders[slot]->id);
    (void)fputc('\n', rows);
}

static void print_gpus(const struct daemon *daemon, FILE *rows)
{
    (void)fputs("GPU\tMODEL\tMEMORY\tUSED\tUSE\tIDLE\tSTATE\tSLOTS\tSINCE\tWHO\n", rows);
    FOR_EACH_GPU(number, alloc_listed_gpus(daemon->alloc)) {
        const struct gpu *gpu = alloc_gpu(daemon->alloc, number);
        const struct device *device = &gpu->device;
        char memory[QUANTITY_TEXT_SIZE];
        bool is_long = strlen(device->model) > MODEL_WIDTH;
        (void)fprintf(rows, "%u\t%.*s%s\t%s\t", number, MODEL_WIDTH - (is_long ? 3 : 0),
                      *device->model ? device->model : "unknown", is_long ? "..." : "",
                      device->memory ? format_size(device->memory, memory) : "unknown");
        print_use(daemon, gpu, rows);
        (void)fprintf(rows, "%s\t%u/%u\t", gpu_state_name(alloc_gpu_state(daemon->alloc, gpu)),
                      gpu->used, gpu->slot_count);
        print_holders(gpu, rows);
    }
}

static void print_sessions(const struct daemon *daemon, FILE *rows)
{
    const char *heading = "\nUSER\tGPUS\tSINCE\tLEASE\tSESSION\n";
    FOR_EACH_SESSION(session, daemon->alloc) {
        if (session->state == SESSION_QUEUED)
            continue;
        char gpus[GPU_LIST_SIZE];
        if (strlen(gpu_set_format(session_gpus(session), ',', gpus)) > GPU_LIST_WIDTH)
            (void)snprintf(gpus, sizeof(gpus), "(%u GPUs)", gpu_set_count(session_gpus(session)));
        (void)fprintf(rows, "%s%s\t%s\t", heading, user_name(session->owner.uid), gpus);
        print_since(session->granted, false, rows);
        int64_t lease = session_lease_left(session, moment_now());
        if (session->state == SESSION_EXPIRED || lease == NEVER)
            (void)fputs(lease == NEVER ? "-\t" : "expired\t", rows);
        else
            print_rough_duration(roundup(lease, SECOND), rows);
        (void)fprintf(rows, "%s\n", session->id);
        heading = "";
    }
}

static void print_waiters(const struct daemon *daemon, FILE *rows)
{
    size_t position = 0;
    FOR_EACH_SESSION(session, daemon->alloc) {
        if (session->state != SESSION_QUEUED)
            continue;
        if (position == 0)
            (void)fputs("\nQUEUE\tUSER\tSINCE\tSESSION AND REQUEST\n", rows);
        (void)fprintf(rows, "%zu\t%s\t", ++position, user_name(session->owner.uid));
        print_since(session->created, false, rows);
        (void)fprintf(rows, "%s %s\n", session->id, session->request);
    }
}

static int print_table(const struct daemon *daemon,
                       void (*print_rows)(const struct daemon *, FILE *), size_t width, FILE *out)
{
    struct text rows;
    int error = text_start(&rows);
    if (error)
        return error;
    print_rows(daemon, rows.stream);
    error = text_finish(&rows, 0);
    if (!error)
        table_print(rows.bytes, width, out);
    free(rows.bytes);
    return error;
}

static void print_notes(const struct daemon *daemon, FILE *rows)
{
    const struct alloc *alloc = daemon->alloc;
    const char *gap = "\n";
    char text[4 * DRAIN_REASON_SIZE + 4], size[QUANTITY_TEXT_SIZE];
    FOR_EACH_GPU(number, alloc_listed_gpus(alloc)) {
        const struct gpu *gpu = alloc_gpu(alloc, number);
        const struct gpu_process *stranger = alloc_first_stranger(alloc, gpu);
        if (*gpu->drain_reason)
            (void)fprintf(rows, "%sGPU %u is drained: %s\n", gap, number,
                          ESCAPED(gpu->drain_reason, text));
        else if (stranger)
            (void)fprintf(
                rows, "%sGPU %u is busy: process %d (%s) of %s has %s, outside any session\n", gap,
                number, stranger->pid, *stranger->name ? ESCAPED(stranger->name, text) : "unknown",
                user_name(stranger->uid), format_size(stranger->memory, size));
        else if (alloc_gpu_state(alloc, gpu) == GPU_BUSY)
            (void)fprintf(rows, "%sGPU %u is busy: a GPU of its card is missing but still held\n",
                          gap, number);
        else
            continue;
        gap = "";
    }
    if (!gpu_set_empty(alloc_held_back_gpus(alloc)))
        (void)fprintf(rows, "%sHeld back for the queue: GPU %s\n", gap,
                      gpu_set_format(alloc_held_back_gpus(alloc), ',', text));
}

int show_status(const struct view *view, FILE *out)
{
    const struct daemon *daemon = view->daemon;
    if (gpu_set_empty(alloc_listed_gpus(daemon->alloc))) {
        (void)fputs(daemon->inventory->count > 0
                        ? "The configuration masks every GPU.\n"
                        : "No usable GPU was found; gpufs --check tells of cards that were left "
                          "out.\nTo try gpufs without one, start it with --simulate 4.\n",
                    out);
        return 0;
    }
    int error = print_table(daemon, print_gpus, WIDTH, out);
    if (!error)
        error = print_table(daemon, print_notes, WIDTH, out);
    /* This one is not cut, since an id is of use only as a whole. */
    if (!error)
        error = print_table(daemon, print_sessions, SIZE_MAX, out);
    return error ? error : print_table(daemon, print_waiters, WIDTH, out);
}
