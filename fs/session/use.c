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
        if (gpu_process_session(gpu, process) == session)
            bytes += process->memory == UNKNOWN_MEMORY ? NAN : (double)process->memory;
    }
    return bytes;
}

static void sample(const struct monitor *monitor, const struct session *session)
{
    struct tracker *tracker = tracker_of(session);
    struct gpu_set gpus = session_gpus(session);
    double memory = 0, utilization = 0;
    int64_t since = session_held_since(session);
    FOR_EACH_GPU(number, gpus) {
        const struct gpu *gpu = monitor->host->gpus[number];
        struct activity activity = monitor_activity(monitor, gpu);
        memory += memory_on(gpu, session);
        /* A reading from before the grant is of the last job. */
        bool is_current = !activity.is_stale && activity.read_at >= since;
        utilization += is_current ? activity.utilization / gpu_set_count(gpus) : NAN;
    }
    int64_t now = moment_now().boot;
    double seconds = tracker->sampled_at ? (double)(now - tracker->sampled_at) / SECOND : 0;
    tracker->sampled_at = now;
    add_sample(&tracker->memory, memory, seconds);
    add_sample(&tracker->utilization, utilization, seconds);
}

/* So that a session with several slots is sampled once. */
static bool is_first_claim_among(const struct session *session, struct gpu_set gpus, unsigned gpu,
                                 unsigned slot)
{
    const struct claim *claim = session->claims;
    while (!gpu_set_has(gpus, claim->gpu))
        claim++;
    return claim->gpu == gpu && claim->slot == slot;
}

void trackers_sample(const struct monitor *monitor, struct gpu_set gpus)
{
    FOR_EACH_GPU(number, gpus) {
        const struct gpu *gpu = monitor->host->gpus[number];
        for (unsigned slot = 0; slot < gpu->slot_count; slot++)
            if (gpu->holders[slot] && is_first_claim_among(gpu->holders[slot], gpus, number, slot))
                sample(monitor, gpu->holders[slot]);
    }
}
