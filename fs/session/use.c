/* What each session does with its GPUs, over time. */
#include "tracker.h"

#include <math.h>

static void add_sample(struct time_series *series, double value, double seconds)
{
    series->now = value;
    if (isnan(value))
        return;
    series->peak = fmax(series->peak, value);
    series->seconds += seconds;
    if (isnan(series->average) || series->seconds <= 0)
        series->average = value;
    else
        series->average += (value - series->average) * seconds / series->seconds;
}

static double memory_on(const struct gpu *gpu, const struct session *session)
{
    double bytes = gpu->seen.is_known ? 0 : NAN;
    for (size_t i = 0; i < gpu->seen.count; i++) {
        const struct gpu_process *process = &gpu->seen.processes[i];
        if (session_is_within(gpu_process_session(gpu, process), session))
            bytes += bytes_or_nan(process->memory);
    }
    return bytes;
}

/* A whole GPU has no part to exceed. */
static bool exceeds_share(const struct gpu *gpu, const struct session *session, double bytes)
{
    unsigned slots = session_slots_on(session, gpu->number);
    return slots < gpu->slot_count && gpu->device.memory > 0 &&
           bytes > (double)gpu->device.memory * slots / gpu->slot_count;
}

static void note_spell(int64_t *since, bool holds, int64_t now)
{
    if (!holds || !*since)
        *since = holds ? now : 0;
}

static void sample(const struct monitor *monitor, const struct session *session)
{
    struct tracker *tracker = tracker_of(session);
    struct gpu_set gpus = session_gpus(session);
    double memory = 0, utilization = 0;
    bool is_idle = true, is_over = false, is_unread = false;
    int64_t since = session_held_since(session);
    FOR_EACH_GPU(number, gpus) {
        const struct gpu *gpu = monitor->host->gpus[number];
        struct activity activity = monitor_activity(monitor, gpu);
        double bytes = memory_on(gpu, session);
        memory += bytes;
        is_over |= exceeds_share(gpu, session, bytes);
        /* A reading from before the grant is of the last job. */
        bool is_current = !activity.is_stale && activity.read_at >= since;
        utilization += is_current ? activity.utilization / gpu_set_count(gpus) : NAN;
        is_idle &= is_current && activity.utilization <= IDLE_PERCENT;
        is_unread |= !activity.read_at && !activity.is_stale;
    }
    int64_t now = moment_now().boot;
    double seconds = tracker->sampled_at ? (double)(now - tracker->sampled_at) / SECOND : 0;
    tracker->sampled_at = now;
    struct alloc *alloc = monitor->runner->alloc;
    struct job_record *record = alloc_job_record(alloc, session->key);
    add_sample(&record->memory, memory, seconds);
    add_sample(&record->utilization, utilization, seconds);
    note_spell(&tracker->over_memory_since, is_over, now);
    /* After a restart, the first readings tell whether the stored spell goes on. */
    if (is_unread && !tracker->idle_since)
        return;
    note_spell(&tracker->idle_since, is_idle, now - record->idle);
    alloc_note_idle_job(alloc, session->key, is_idle ? now - tracker->idle_since : 0);
}

void trackers_sample(const struct monitor *monitor, struct gpu_set gpus)
{
    struct alloc *alloc = monitor->runner->alloc;
    FOR_EACH_HOLDER(holder, monitor->host)
        if (gpu_sets_meet(session_gpus(holder), gpus))
            sample(monitor, holder);
    FOR_EACH_GPU(number, gpu_set_and(gpus, monitor->host->known)) {
        struct activity activity = monitor_activity(monitor, monitor->host->gpus[number]);
        if (activity.read_at)
            alloc_note_idle_gpu(alloc, number, (int64_t)fmax(activity.idle_seconds, 0) * SECOND);
    }
    alloc_keep_measurements(alloc, moment_now());
}
