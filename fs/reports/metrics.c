/* Prometheus text. A figure that is unknown has no sample. */
#include "fs/util/text.h"
#include "reports.h"

#include <math.h>

static void print_family(FILE *out, const char *name, const char *type, const char *help)
{
    (void)fprintf(out, "# HELP gpufs_%s %s\n# TYPE gpufs_%s %s\n", name, help, name, type);
}

/* `before` is the punctuation and the label's name. */
static void print_label(FILE *out, const char *before, const char *value)
{
    char safe[4 * DRAIN_REASON_SIZE + 4];
    (void)fprintf(out, "%s=\"", before);
    for (const char *at = ESCAPED(value, safe); *at; at++) {
        if (*at == '"' || *at == '\\')
            (void)fputc('\\', out);
        (void)fputc(*at, out);
    }
    (void)fputc('"', out);
}

/* Two uids can have one name, and two series cannot have the same labels. */
static void print_user_labels(struct snapshot *snapshot, FILE *out, const char *before, uid_t uid)
{
    print_label(out, before, name_in(&snapshot->names, uid));
    (void)fprintf(out, ",uid=\"%u\"", uid);
}

static void start_gpu_sample(FILE *out, const char *name, const struct gpu_copy *gpu)
{
    (void)fprintf(out, "gpufs_%s{gpu=\"%u\"", name, gpu->number);
}

static void end_sample(FILE *out, double value)
{
    (void)fprintf(out, "} %.15g\n", value);
}

enum figure {
    FIGURE_SLOTS = READING_COUNT,
    FIGURE_SLOTS_USED,
    FIGURE_FILLER,
    FIGURE_MAINTENANCE,
    FIGURE_FOREIGN,
    FIGURE_MEMORY,
    FIGURE_IDLE,
    FIGURE_STALE,
    FIGURE_COUNT,
};

static const struct {
    const char *name;
    double factor;
    const char *help;
} gauges[FIGURE_COUNT] = {
    [READING_UTILIZATION] = {"gpu_utilization_ratio", 0.01, "Part of the time spent working."},
    [READING_MEMORY_USED] = {"gpu_memory_used_bytes", 1, "Memory in use."},
    [READING_TEMPERATURE] = {"gpu_temperature_celsius", 1, "Temperature."},
    [READING_POWER] = {"gpu_power_watts", 1, "Power drawn by the card."},
    [READING_CLOCK] = {"gpu_clock_hertz", 1e6, "Core clock."},
    [READING_MEMORY_CLOCK] = {"gpu_memory_clock_hertz", 1e6, "Memory clock."},
    [FIGURE_SLOTS] = {"gpu_slots", 1, "Slots of the GPU."},
    [FIGURE_SLOTS_USED] = {"gpu_slots_used", 1, "Slots that sessions hold."},
    [FIGURE_FILLER] = {"gpu_filler_slots", 1, "Slots that filler holds."},
    [FIGURE_MAINTENANCE] = {"gpu_maintenance", 1, "1 while a maintenance window holds the GPU."},
    [FIGURE_FOREIGN] = {"gpu_foreign_processes", 1, "Processes there that were not given the GPU."},
    [FIGURE_MEMORY] = {"gpu_memory_bytes", 1, "Memory of the GPU."},
    [FIGURE_IDLE] = {"gpu_idle_seconds", 1, "Time for which a held GPU has done no work."},
    [FIGURE_STALE] = {"gpu_stale", 1, "1 while the GPU does not answer, so that readings are old."},
};

static double foreign_processes(const struct gpu_copy *gpu)
{
    double count = gpu->knows_processes ? 0 : NAN;
    for (size_t i = 0; i < gpu->process_count; i++)
        count += gpu->processes[i].is_foreign;
    return count;
}

static double figure_of(const struct gpu_copy *gpu, int figure)
{
    switch (figure) {
    case FIGURE_SLOTS:
        return gpu->slot_count;
    case FIGURE_SLOTS_USED:
        return gpu->used;
    case FIGURE_FILLER:
        return gpu_copy_filler_slots(gpu);
    case FIGURE_MAINTENANCE:
        return gpu_copy_is_in_maintenance(gpu);
    case FIGURE_FOREIGN:
        return foreign_processes(gpu);
    case FIGURE_MEMORY:
        return gpu->device.memory ? (double)gpu->device.memory : NAN;
    case FIGURE_IDLE:
        return gpu->activity.idle_seconds;
    case FIGURE_STALE:
        return gpu->activity.is_stale;
    default:
        return gpu->activity.readings.values[figure];
    }
}

static void print_gauges(const struct snapshot *snapshot, FILE *out)
{
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        print_family(out, gauges[figure].name, "gauge", gauges[figure].help);
        FOR_EACH_GPU_COPY(gpu, snapshot) {
            double value = figure_of(gpu, figure);
            if (isnan(value))
                continue;
            start_gpu_sample(out, gauges[figure].name, gpu);
            end_sample(out, value * gauges[figure].factor);
        }
    }
}

static void print_facts(const struct snapshot *snapshot, FILE *out)
{
    print_family(out, "gpu_info", "gauge", "What the GPU is, and why it is drained if it is.");
    FOR_EACH_GPU_COPY(gpu, snapshot) {
        start_gpu_sample(out, "gpu_info", gpu);
        print_label(out, ",id", gpu->device.id);
        print_label(out, ",pci", gpu->device.pci);
        print_label(out, ",vendor", vendor_name(gpu->device.vendor));
        print_label(out, ",model", gpu->device.model);
        print_label(out, ",arch", gpu->device.arch);
        print_label(out, ",drain_reason", gpu->drain_reason);
        end_sample(out, 1);
    }
    print_family(out, "gpu_state", "gauge", "1 for the state that the GPU is in.");
    FOR_EACH_GPU_COPY(gpu, snapshot) {
        for (enum gpu_state state = GPU_FREE; state <= GPU_FAILED; state++) {
            start_gpu_sample(out, "gpu_state", gpu);
            print_label(out, ",state", gpu_state_name(state));
            end_sample(out, state == gpu->state);
        }
    }
}

/* How many of the GPU's slots the user who holds `slot` has; 0 unless this is the first of them. */
static unsigned slots_of_user(const struct gpu_copy *gpu, unsigned slot)
{
    unsigned count = 0;
    for (unsigned other = 0; gpu->holders[slot] && other < gpu->slot_count; other++) {
        if (!gpu->holders[other] || gpu->holders[other]->uid != gpu->holders[slot]->uid)
            continue;
        if (other < slot)
            return 0;
        count++;
    }
    return count;
}

/* Session ids are left out: each job would start a new series. */
static void print_holders(struct snapshot *snapshot, bool is_memory, FILE *out)
{
    const char *name = is_memory ? "gpu_user_memory_bytes" : "gpu_user_slots";
    print_family(out, name, "gauge",
                 is_memory ? "Memory of the GPU that a user who holds slots of it uses."
                           : "Slots of the GPU that the user holds.");
    FOR_EACH_GPU_COPY(gpu, snapshot) {
        for (unsigned slot = 0; slot < gpu->slot_count; slot++) {
            double value = slots_of_user(gpu, slot);
            if (value == 0)
                continue;
            uid_t uid = gpu->holders[slot]->uid;
            if (is_memory && isnan(value = gpu_copy_memory_of(gpu, uid)))
                continue;
            start_gpu_sample(out, name, gpu);
            print_user_labels(snapshot, out, ",user", uid);
            end_sample(out, value);
        }
    }
}

/* Filler is meant to wait, and a session inside another waits only for its own user's. */
static int64_t longest_wait_of(const struct user_copy *user, struct moment now)
{
    int64_t longest = -1;
    for (size_t i = 0; i < user->waiter_count; i++)
        if (user->waiters[i]->priority != PRIORITY_LOW && !*user->waiters[i]->outer)
            longest = MAX(longest, session_copy_wait(user->waiters[i], now));
    return longest;
}

static void print_waiting_users(struct snapshot *snapshot, FILE *out)
{
    print_family(out, "user_waiters", "gauge", "The user's sessions in the queue.");
    FOR_EACH_USER_COPY(user, snapshot) {
        if (user->waiter_count == 0)
            continue;
        print_user_labels(snapshot, out, "gpufs_user_waiters{user", user->uid);
        end_sample(out, (double)user->waiter_count);
    }
    print_family(out, "user_longest_wait_seconds", "gauge",
                 "The user's longest wait, without filler and sessions inside others.");
    FOR_EACH_USER_COPY(user, snapshot) {
        int64_t wait = longest_wait_of(user, snapshot->now);
        if (wait < 0)
            continue;
        print_user_labels(snapshot, out, "gpufs_user_longest_wait_seconds{user", user->uid);
        end_sample(out, floor((double)wait / SECOND));
    }
}

static void print_sessions(const struct snapshot *snapshot, FILE *out)
{
    size_t counts[SESSION_STATE_COUNT] = {0};
    int64_t longest_wait = 0;
    for (size_t i = 0; i < snapshot->session_count; i++) {
        const struct session_copy *session = &snapshot->sessions[i];
        counts[session->state]++;
        if (session->state == SESSION_QUEUED)
            longest_wait = MAX(longest_wait, session_copy_wait(session, snapshot->now));
    }
    print_family(out, "sessions", "gauge", "Sessions in each state.");
    for (enum session_state state = SESSION_QUEUED; state < SESSION_STATE_COUNT; state++) {
        /* A host that never uses the later states does not see them. */
        if (state > SESSION_EXPIRED && counts[state] == 0)
            continue;
        print_label(out, "gpufs_sessions{state", session_state_name(state));
        end_sample(out, (double)counts[state]);
    }
    print_family(out, "queue_longest_wait_seconds", "gauge",
                 "The longest time that any waiter has waited.");
    (void)fprintf(out, "gpufs_queue_longest_wait_seconds %.3f\n", (double)longest_wait / SECOND);
}

static int compare_users(const void *a, const void *b)
{
    return COMPARE(((const struct monthly_use *)a)->uid, ((const struct monthly_use *)b)->uid);
}

static int print_usage(struct snapshot *snapshot, FILE *out)
{
    AUTO_FREE struct monthly_use *rows = NULL;
    size_t count;
    int error = alloc_usage(snapshot->state_path, snapshot->now, &rows, &count);
    if (error)
        return error;
    if (count > 1)
        qsort(rows, count, sizeof(*rows), compare_users);
    print_family(out, "user_gpu_seconds_total", "counter", "GPU time that the user has held.");
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        total += rows[i].gpu_seconds;
        if (i + 1 < count && rows[i + 1].uid == rows[i].uid)
            continue;
        print_user_labels(snapshot, out, "gpufs_user_gpu_seconds_total{user", rows[i].uid);
        end_sample(out, round(total * 1000) / 1000);
        total = 0;
    }
    return 0;
}

int report_metrics(struct snapshot *snapshot, FILE *out)
{
    print_facts(snapshot, out);
    print_gauges(snapshot, out);
    print_holders(snapshot, false, out);
    print_holders(snapshot, true, out);
    print_waiting_users(snapshot, out);
    print_sessions(snapshot, out);
    return print_usage(snapshot, out);
}
