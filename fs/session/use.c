/* What each session does with its GPUs, over time. */
#include "tracker.h"

#include <math.h>

static void add_sample(struct series *series, double value, double seconds)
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
            bytes += process->memory == UNKNOWN_MEMORY ? NAN : (double)process->memory;
    }
    return bytes;
}

/* A whole GPU has no part to exceed. */
static bool exceeds_share(const struct gpu *gpu, const struct session *session, double bytes)
{
    unsigned slots = 0;
    for (size_t i = 0; i < session->claim_count; i++)
        slots += session->claims[i].gpu == gpu->number;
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
    bool is_idle = true, is_over = false;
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
    }
    int64_t now = moment_now().boot;
    double seconds = tracker->sampled_at ? (double)(now - tracker->sampled_at) / SECOND : 0;
    tracker->sampled_at = now;
    add_sample(&tracker->memory, memory, seconds);
    add_sample(&tracker->utilization, utilization, seconds);
    note_spell(&tracker->idle_since, is_idle, now);
    note_spell(&tracker->over_memory_since, is_over, now);

    struct job_record *record = alloc_job_record(monitor->runner->alloc, session->key);
    record->utilization_percent = tracker->utilization.average;
    record->memory_peak_bytes = tracker->memory.peak;
}

void trackers_sample(const struct monitor *monitor, struct gpu_set gpus)
{
    FOR_EACH_HOLDER(holder, monitor->host)
        if (!gpu_set_empty(gpu_set_and(session_gpus(holder), gpus)))
            sample(monitor, holder);
}
