/* Every GPU and session at a glance. */
#include "fs/util/align.h"
#include "fs/util/text.h"
#include "reports.h"

#include <math.h>
#include <time.h>

enum { WIDTH = 100, MODEL_WIDTH = 26, GPU_LIST_WIDTH = 16, LISTED_WAITERS = 5, LISTED_USERS = 24 };

static void print_since(const struct snapshot *snapshot, int64_t wall, bool is_brief, FILE *rows)
{
    char text[TIME_TEXT_SIZE];
    time_t seconds = wall / SECOND;
    struct tm date;
    localtime_r(&seconds, &date);
    if (is_brief && snapshot->now.wall - wall < DAY)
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

static void print_use(struct activity activity, FILE *rows)
{
    double used = activity.readings.values[READING_MEMORY_USED];
    double utilization = activity.readings.values[READING_UTILIZATION];
    char size[QUANTITY_TEXT_SIZE];
    (void)fprintf(rows, "%s\t", isnan(used) ? "-" : format_size((uint64_t)used, size));
    if (activity.is_stale || activity.readings.asleep)
        (void)fputs(activity.is_stale ? "stale\t" : "asleep\t", rows);
    else if (isnan(utilization))
        (void)fputs("-\t", rows);
    else
        (void)fprintf(rows, "%.0f%%\t", utilization);
    if (activity.idle_seconds > 0)
        print_rough_duration((int64_t)activity.idle_seconds * SECOND, rows);
    else
        (void)fputs("-\t", rows);
}

static bool is_first_slot_of_holder(const struct gpu_copy *gpu, unsigned slot)
{
    for (unsigned before = 0; before < slot; before++)
        if (gpu->holders[before] == gpu->holders[slot])
            return false;
    return gpu->holders[slot] != NULL;
}

static void print_holders(struct snapshot *snapshot, const struct gpu_copy *gpu, FILE *rows)
{
    struct moment now = snapshot->now;
    if (gpu->used > 0)
        print_since(snapshot, now.wall - (now.boot - gpu->held_since), true, rows);
    for (unsigned slot = 0, printed = 0; slot < gpu->slot_count; slot++)
        if (is_first_slot_of_holder(gpu, slot))
            (void)fprintf(rows, "%s%s (%s)", printed++ ? ", " : "",
                          name_in(&snapshot->names, gpu->holders[slot]->uid),
                          gpu->holders[slot]->id);
    (void)fputc('\n', rows);
}

/* The last word stays, since it is what tells MIG profiles and unnamed chips apart. */
static void print_model(const char *model, FILE *rows)
{
    const char *last = strrchr(model, ' ');
    if (!last || strlen(last) > MODEL_WIDTH / 2)
        last = "";
    if (strlen(model) <= MODEL_WIDTH)
        (void)fputs(*model ? model : "unknown", rows);
    else
        (void)fprintf(rows, "%.*s...%s", MODEL_WIDTH - 3 - (int)strlen(last), model, last);
}

static void print_gpus(struct snapshot *snapshot, FILE *rows)
{
    (void)fputs("GPU\tMODEL\tMEMORY\tUSED\tUSE\tIDLE\tSTATE\tSLOTS\tSINCE\tWHO\n", rows);
    FOR_EACH_GPU_COPY(gpu, snapshot) {
        const struct device *device = &gpu->device;
        char memory[QUANTITY_TEXT_SIZE];
        (void)fprintf(rows, "%u\t", gpu->number);
        print_model(device->model, rows);
        (void)fprintf(rows, "\t%s\t",
                      device->memory ? format_size(device->memory, memory) : "unknown");
        print_use(gpu->activity, rows);
        (void)fprintf(rows, "%s\t%u/%u\t", gpu_state_name(gpu->state), gpu->used, gpu->slot_count);
        print_holders(snapshot, gpu, rows);
    }
}

static const char *format_gpus(struct gpu_set gpus, char text[GPU_LIST_SIZE])
{
    if (strlen(gpu_set_format(gpus, ',', text)) > GPU_LIST_WIDTH)
        (void)snprintf(text, GPU_LIST_SIZE, "(%u GPUs)", gpu_set_count(gpus));
    return text;
}

static void print_sessions(struct snapshot *snapshot, FILE *rows)
{
    const char *heading = "\nUSER\tGPUS\tSINCE\tLEASE\tSESSION\n";
    for (size_t i = 0; i < snapshot->session_count; i++) {
        const struct session_copy *session = snapshot->by_age[i];
        if (!session->granted)
            continue;
        char gpus[GPU_LIST_SIZE];
        format_gpus(session_copy_gpus(session), gpus);
        (void)fprintf(rows, "%s%s\t%s\t", heading, name_in(&snapshot->names, session->uid), gpus);
        print_since(snapshot, session->granted, false, rows);
        int64_t lease = session->lease_left;
        if (session->state != SESSION_ACTIVE)
            (void)fprintf(rows, "%s\t", session_state_name(session->state));
        else if (lease == NEVER)
            (void)fputs("-\t", rows);
        else
            print_rough_duration(roundup(lease, SECOND), rows);
        (void)fprintf(rows, "%s\n", session->id);
        heading = "";
    }
}

static void print_reservations(struct snapshot *snapshot, FILE *rows)
{
    const char *heading = "\nRESERVED FOR\tGPUS\tFROM\tUNTIL\tSESSION\n";
    for (size_t i = 0; i < snapshot->session_count; i++) {
        const struct session_copy *session = &snapshot->sessions[i];
        const struct period *period = &session->held->period;
        char gpus[GPU_LIST_SIZE], from[TIME_TEXT_SIZE], until[TIME_TEXT_SIZE];
        if (session->state != SESSION_RESERVED)
            continue;
        (void)fprintf(rows, "%s%s\t%s\t%s\t%s\t%s\n", heading,
                      name_in(&snapshot->names, session->uid), format_gpus(period->gpus, gpus),
                      format_start(period->start, snapshot->now, from),
                      format_start(period->until, snapshot->now, until), session->id);
        heading = "";
    }
}

/* Only a short queue, since `queue` has them all. */
static void print_waiters(struct snapshot *snapshot, FILE *rows)
{
    char request[REQUEST_TEXT_SIZE];
    for (size_t i = 0; i < snapshot->waiter_count && snapshot->waiter_count <= LISTED_WAITERS;
         i++) {
        const struct session_copy *session = &snapshot->sessions[i];
        if (i == 0)
            (void)fputs("\nQUEUE\tUSER\tSINCE\tSESSION AND REQUEST\n", rows);
        (void)fprintf(rows, "%u\t%s\t", session->position, name_in(&snapshot->names, session->uid));
        print_since(snapshot, session->created, false, rows);
        (void)fprintf(rows, "%s %s\n", session->id, session_copy_request(session, request));
    }
}

static void print_waiting_users(struct snapshot *snapshot, FILE *rows)
{
    struct {
        const struct session_copy *first;
        size_t count;
    } users[LISTED_USERS];
    size_t count = 0, others = 0;
    for (const struct session_copy *waiter = snapshot->sessions;
         waiter < snapshot->sessions + snapshot->waiter_count; waiter++) {
        size_t at = 0;
        while (at < count && users[at].first->uid != waiter->uid)
            at++;
        if (at == count && count < LISTED_USERS)
            users[count++] = (typeof(*users)){waiter, 0};
        ++*(at < count ? &users[at].count : &others);
    }
    for (size_t i = 0; i < count; i++) {
        const struct session_copy *first = users[i].first;
        char start[TIME_TEXT_SIZE], cause[4 * WAITS_FOR_SIZE];
        (void)fprintf(rows, "%s%s\t%zu\t%u\t%s\t%s\n",
                      i ? "" : "\nWAITING\tJOBS\tNEXT\tSTART\tWAITS FOR\n",
                      name_in(&snapshot->names, first->uid), users[i].count, first->position,
                      first->start ? format_start(first->start, snapshot->now, start) : "unknown",
                      ESCAPED(first->waits_for, cause));
    }
    if (others)
        (void)fprintf(rows, "others\t%zu\t-\t-\tsee queue\n", others);
}

static int print_table(struct snapshot *snapshot, void (*print_rows)(struct snapshot *, FILE *),
                       size_t width, FILE *out)
{
    struct text rows;
    int error = text_start(&rows);
    if (error)
        return error;
    print_rows(snapshot, rows.stream);
    error = text_finish(&rows, 0);
    if (!error)
        table_print(rows.bytes, width, out);
    free(rows.bytes);
    return error;
}

static const struct gpu_process *first_foreign(const struct gpu_copy *gpu)
{
    for (size_t i = 0; i < gpu->process_count; i++)
        if (gpu->processes[i].is_foreign)
            return &gpu->processes[i].process;
    return NULL;
}

/* GPUs that one fault hides share a line. Returns whether it printed any. */
static bool print_health(const struct snapshot *snapshot, FILE *rows)
{
    struct gpu_set told = {0};
    char list[GPU_LIST_SIZE];
    FOR_EACH_GPU_COPY(gpu, snapshot) {
        if (!*gpu->health.cause || gpu_set_has(told, gpu->number))
            continue;
        bool has_failed = gpu->health.state == HEALTH_FAILED;
        struct gpu_set alike = gpu_set_of(gpu->number);
        FOR_EACH_GPU_COPY(other, snapshot)
            if (!has_failed && strcmp(other->health.cause, gpu->health.cause) == 0)
                gpu_set_add(&alike, other->number);
        (void)fprintf(rows, "%sGPU %s%s: %s\n%s", gpu_set_empty(told) ? "\n" : "",
                      gpu_set_format(alike, ',', list), has_failed ? " has failed" : "",
                      gpu->health.cause, has_failed ? "" : HIDDEN_BY_FAULT "\n");
        told = gpu_set_or(told, alike);
    }
    return !gpu_set_empty(told);
}

static void print_notes(struct snapshot *snapshot, FILE *rows)
{
    const char *gap = print_health(snapshot, rows) ? "" : "\n";
    char text[4 * DRAIN_REASON_SIZE + 4], size[QUANTITY_TEXT_SIZE];
    FOR_EACH_GPU_COPY(gpu, snapshot) {
        unsigned number = gpu->number;
        const struct gpu_process *foreign = first_foreign(gpu);
        if (*gpu->drain_reason)
            (void)fprintf(rows, "%sGPU %u is drained: %s\n", gap, number,
                          ESCAPED(gpu->drain_reason, text));
        else if (foreign)
            (void)fprintf(
                rows, "%sGPU %u is busy: process %d (%s) of %s has %s, outside any session\n", gap,
                number, foreign->pid, *foreign->name ? ESCAPED(foreign->name, text) : "unknown",
                name_in(&snapshot->names, foreign->uid), format_size(foreign->memory, size));
        else if (gpu->state == GPU_BUSY)
            (void)fprintf(rows, "%sGPU %u is busy: a GPU of its card is missing but still held\n",
                          gap, number);
        else if (gpu->memory_in_the_way)
            (void)fprintf(rows, "%sGPU %u has %s of memory in use beyond its holders' shares\n",
                          gap, number, format_size(gpu->memory_in_the_way, size));
        else
            continue;
        gap = "";
    }
    for (size_t i = 0; i < snapshot->session_count; i++) {
        if (!snapshot->by_age[i]->has_outlived_kill)
            continue;
        (void)fprintf(rows, "%sA process did not stop, and keeps the slots of session %s\n", gap,
                      snapshot->by_age[i]->id);
        gap = "";
    }
    if (!gpu_set_empty(snapshot->held_back))
        (void)fprintf(rows, "%sHeld back for the queue: GPU %s\n", gap,
                      gpu_set_format(snapshot->held_back, ',', text));
}

int report_status(struct snapshot *snapshot, FILE *out)
{
    if (snapshot->gpu_count == 0) {
        (void)fputs(snapshot->has_hardware
                        ? "The configuration masks every GPU.\n"
                        : "No usable GPU was found; gpufs --check tells of cards that were left "
                          "out.\nTo try gpufs without one, start it with --simulate 4.\n",
                    out);
        return 0;
    }
    int error = print_table(snapshot, print_gpus, WIDTH, out);
    if (!error)
        error = print_table(snapshot, print_notes, WIDTH, out);
    /* This one is not cut, since an id is of use only as a whole. */
    if (!error)
        error = print_table(snapshot, print_sessions, SIZE_MAX, out);
    if (!error)
        error = print_table(snapshot, print_reservations, WIDTH, out);
    if (!error)
        error = print_table(snapshot, print_waiting_users, WIDTH, out);
    return error ? error : print_table(snapshot, print_waiters, WIDTH, out);
}
