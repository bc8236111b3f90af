#include "use.h"

#include "fs/watch/monitor.h"

#include <math.h>

const char *const reading_keys[READING_COUNT] = {
    [READING_UTILIZATION] = "utilization_percent",
    [READING_MEMORY_USED] = "memory_used_bytes",
    [READING_TEMPERATURE] = "temperature_celsius",
    [READING_POWER] = "power_watts",
    [READING_CLOCK] = "clock_mhz",
    [READING_MEMORY_CLOCK] = "memory_clock_mhz",
};

static double utilization_of(const struct activity *activity)
{
    return activity->readings.asleep ? 0 : activity->readings.values[READING_UTILIZATION];
}

double gpu_idle_seconds(const struct daemon *daemon, const struct gpu *gpu)
{
    struct activity activity = monitor_activity(daemon->monitor, gpu);
    if (gpu->used == 0 || activity.is_stale || isnan(utilization_of(&activity)))
        return NAN;
    if (activity.active_at == activity.read_at)
        return 0;
    int64_t since = MAX(MAX(activity.active_at, gpu->held_since), daemon->started.boot);
    return floor((double)(moment_now().boot - since) / SECOND);
}

void session_use_init(struct session_use *use)
{
    use->memory = use->utilization = (struct series){NAN, NAN, NAN, 0};
    use->sampled_at = 0;
}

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

void session_use_sample(struct session_use *use, const struct daemon *daemon,
                        const struct session *session)
{
    struct gpu_set gpus = session_gpus(session);
    double memory = 0, utilization = 0;
    int64_t since = session_held_since(session);
    FOR_EACH_GPU(number, gpus) {
        const struct gpu *gpu = alloc_gpu(daemon->alloc, number);
        struct activity activity = monitor_activity(daemon->monitor, gpu);
        memory += memory_on(gpu, session);
        /* A reading from before the grant is of the last job. */
        bool is_current = !activity.is_stale && activity.read_at >= since;
        utilization += !is_current ? NAN : utilization_of(&activity) / gpu_set_count(gpus);
    }
    int64_t now = moment_now().boot;
    double seconds = use->sampled_at ? (double)(now - use->sampled_at) / SECOND : 0;
    use->sampled_at = now;
    add_sample(&use->memory, memory, seconds);
    add_sample(&use->utilization, utilization, seconds);
}

void print_figure(FILE *out, double figure)
{
    char text[64] = "unknown";
    if (isfinite(figure)) {
        int length = snprintf(text, sizeof(text), "%.3f", fmax(fmin(figure, 1e30), -1e30));
        while (text[length - 1] == '0')
            length--;
        text[text[length - 1] == '.' ? length - 1 : length] = '\0';
    }
    (void)fputs(text, out);
}
