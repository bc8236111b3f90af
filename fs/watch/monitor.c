#include "monitor.h"

#include "fs/loop/worker.h"
#include "fs/session/tracker.h"
#include "fs/vfs/reading.h"
#include "hardware.h"

#include <math.h>

#define TICK (2 * SECOND)
#define ROUTINE_READING_AGE (5 * SECOND)
#define READERS_READING_AGE SECOND
#define READERS_PATIENCE (500 * MILLISECOND)
#define GRANTS_PATIENCE (250 * MILLISECOND)
#define PAUSE_PER_COST 600 /* so that each subject takes at most 0.17% of a core */
#define IDLE_PERCENT 1.0   /* a desktop alone causes that much */

enum subject { SUBJECT_READINGS, SUBJECT_PROCESSES, SUBJECT_COUNT };

/* One question to the GPUs of a card. The worker has copies, since the inventory may be replaced.
 */
struct survey {
    struct job job;
    struct monitor *monitor;
    enum subject subject;
    enum scan_depth depth;
    int64_t started, cost; /* the latter in processor time */
    struct gpu_set gpus;
    size_t count;
    int error;
    struct readings readings[GPU_MAX];
    struct process_list lists[GPU_MAX];
    struct device devices[];
};

struct watched_gpu {
    char id[GPU_ID_SIZE];
    struct activity activity;
    struct survey *pending[SUBJECT_COUNT];
    int64_t asked_at[SUBJECT_COUNT]; /* the start of the last survey that is over */
    int64_t costs[SUBJECT_COUNT][2]; /* its part of the last two */
};

struct monitor {
    struct daemon *daemon;
    sd_event_source *tick, *readers_timer;
    int64_t readers_due;
    struct handle_list readers;
    struct gpu_set present;
    struct watched_gpu *gpus; /* GPU_MAX of them */
};

static void wake_readers_at(struct monitor *monitor, int64_t time)
{
    if (time >= monitor->readers_due || LIST_EMPTY(&monitor->readers))
        return;
    monitor->readers_due = time;
    sd_event_source_set_time(monitor->readers_timer, (uint64_t)time);
    sd_event_source_set_enabled(monitor->readers_timer, SD_EVENT_ONESHOT);
}

static int on_readers_due(sd_event_source *source, uint64_t time, void *context)
{
    struct monitor *monitor = context;
    monitor->readers_due = NEVER;
    for (struct handle *handle = LIST_FIRST(&monitor->readers), *next; handle; handle = next) {
        next = LIST_NEXT(handle, watch_link);
        handle_watch(handle, NULL);
        reading_wake(handle);
    }
    return 0;
}

static void ask(struct job *job)
{
    struct survey *survey = (struct survey *)job;
    int64_t before = clock_microseconds(CLOCK_THREAD_CPUTIME_ID);
    if (survey->subject == SUBJECT_READINGS)
        probe_readings(survey->devices, survey->count, survey->readings);
    else
        survey->error =
            probe_processes(survey->devices, survey->count, survey->depth, survey->lists);
    survey->cost = clock_microseconds(CLOCK_THREAD_CPUTIME_ID) - before;
}

static void take_answer(struct survey *survey, size_t index, unsigned number)
{
    struct daemon *daemon = survey->monitor->daemon;
    struct activity *activity = &survey->monitor->gpus[number].activity;
    if (survey->subject == SUBJECT_PROCESSES) {
        alloc_set_processes(daemon->alloc, number, survey->lists[index]);
        survey->lists[index].processes = NULL;
        return;
    }
    activity->readings = survey->readings[index];
    activity->read_at = survey->started;
    if (activity->readings.values[READING_UTILIZATION] > IDLE_PERCENT)
        activity->active_at = survey->started;
}

static void take_answers(struct survey *survey)
{
    struct monitor *monitor = survey->monitor;
    struct gpu_set answered = {0};
    size_t index = 0;
    FOR_EACH_GPU(number, survey->gpus) {
        struct watched_gpu *watched = &monitor->gpus[number];
        watched->pending[survey->subject] = NULL;
        if (strcmp(watched->id, survey->devices[index].id) == 0) {
            int64_t *costs = watched->costs[survey->subject];
            costs[1] = costs[0];
            costs[0] = survey->cost / (int64_t)survey->count;
            watched->asked_at[survey->subject] = survey->started;
            gpu_set_add(&answered, number);
            if (!survey->error)
                take_answer(survey, index, number);
        }
        index++;
    }
    /* The look before a grant must stay cheap. */
    if (survey->depth != SCAN_QUICK)
        trackers_sample(monitor->daemon, answered);
    wake_readers_at(monitor, 0);
    daemon_catch_up_soon(monitor->daemon);
}

static void finish(struct job *job, bool is_wanted)
{
    struct survey *survey = (struct survey *)job;
    if (is_wanted)
        take_answers(survey);
    for (size_t i = 0; !survey->error && i < survey->count; i++)
        free(survey->lists[i].processes);
    free(survey);
}

/* Returns the survey that is under way for the GPU's card, or NULL if none could be started. */
static struct survey *survey_of(struct monitor *monitor, enum subject subject,
                                enum scan_depth depth, unsigned number)
{
    struct gpu_set group = {0};
    const char *card = alloc_gpu(monitor->daemon->alloc, number)->device.pci;
    FOR_EACH_GPU(other, monitor->present) {
        if (strcmp(alloc_gpu(monitor->daemon->alloc, other)->device.pci, card) != 0)
            continue;
        if (monitor->gpus[other].pending[subject])
            return monitor->gpus[other].pending[subject];
        gpu_set_add(&group, other);
    }
    struct survey *survey =
        calloc(1, sizeof(*survey) + gpu_set_count(group) * sizeof(struct device));
    if (!survey)
        return NULL;
    survey->job.work = ask;
    survey->job.finish = finish;
    survey->monitor = monitor;
    survey->subject = subject;
    survey->depth = depth;
    survey->started = moment_now().boot;
    survey->gpus = group;
    FOR_EACH_GPU(member, group)
        survey->devices[survey->count++] = alloc_gpu(monitor->daemon->alloc, member)->device;
    if (job_start(monitor->daemon->workers, &survey->job) < 0) {
        free(survey);
        return NULL;
    }
    FOR_EACH_GPU(member, group)
        monitor->gpus[member].pending[subject] = survey;
    return survey;
}

/* Asks each GPU that was not asked since `since`. Returns a survey that is still worth waiting for.
 */
static struct survey *refresh(struct monitor *monitor, enum subject subject, enum scan_depth depth,
                              struct gpu_set gpus, int64_t since, int64_t patience)
{
    struct survey *awaited = NULL;
    int64_t now = moment_now().boot;
    FOR_EACH_GPU(number, gpu_set_and(gpus, monitor->present)) {
        const struct watched_gpu *watched = &monitor->gpus[number];
        if (watched->asked_at[subject] >= MAX(since, 1))
            continue;
        struct survey *survey = watched->pending[subject];
        survey = survey ? survey : survey_of(monitor, subject, depth, number);
        if (survey && now < survey->started + patience)
            awaited = survey;
    }
    return awaited;
}

void monitor_look(struct monitor *monitor, struct gpu_set gpus)
{
    struct alloc *alloc = monitor->daemon->alloc;
    FOR_EACH_GPU(number, gpu_set_and(gpus, monitor->present)) {
        if (probe_is_plainly_unused(&alloc_gpu(alloc, number)->device)) {
            alloc_set_processes(alloc, number, (struct process_list){.is_known = true});
            gpu_set_remove(&gpus, number);
        }
    }
    int64_t since = moment_now().boot, left = GRANTS_PATIENCE;
    for (struct survey *survey;
         left > 0 && (survey = refresh(monitor, SUBJECT_PROCESSES, SCAN_QUICK, gpus, since,
                                       READERS_PATIENCE));) {
        job_wait(&survey->job, left);
        left = since + GRANTS_PATIENCE - moment_now().boot;
    }
}

bool monitor_is_ready_for(struct monitor *monitor, struct handle *handle, const struct node *node)
{
    unsigned flags = files[node->kind].flags;
    struct gpu_set gpus =
        node->session ? session_gpus(node->session) : alloc_listed_gpus(monitor->daemon->alloc);
    if (node->gpu)
        gpus = gpu_set_of(node->gpu->number);
    if (!handle->asked_at)
        handle->asked_at = moment_now().boot;
    int64_t granted = node->session ? session_held_since(node->session) : 0;
    const struct survey *readings = NULL, *processes = NULL;
    if (flags & FILE_READINGS)
        readings = refresh(monitor, SUBJECT_READINGS, SCAN_ROUTINE, gpus,
                           MAX(handle->asked_at - READERS_READING_AGE, granted), READERS_PATIENCE);
    if (flags & FILE_PROCESSES)
        processes = refresh(monitor, SUBJECT_PROCESSES,
                            node->kind == KIND_GPU_PROCESSES ? SCAN_THOROUGH : SCAN_ROUTINE, gpus,
                            handle->asked_at, READERS_PATIENCE);
    const struct survey *awaited = readings ? readings : processes;
    if (!awaited)
        return true;
    handle_watch(handle, &monitor->readers);
    wake_readers_at(monitor, awaited->started + READERS_PATIENCE);
    return false;
}

/* How old the answers may get before they are routinely asked for again. The lesser of two costs
 * leaves out the occasional search of /proc, which has a budget of its own. */
static int64_t routine_age(const struct monitor *monitor, enum subject subject, struct gpu_set gpus,
                           int64_t least)
{
    int64_t cost = 0;
    FOR_EACH_GPU(number, gpu_set_and(gpus, monitor->present))
        cost +=
            MIN(monitor->gpus[number].costs[subject][0], monitor->gpus[number].costs[subject][1]);
    return MAX(cost * PAUSE_PER_COST, least) - TICK;
}

/* Sensors of free GPUs are left alone, since reading them keeps a GPU from falling asleep. */
static int on_tick(sd_event_source *source, uint64_t time, void *context)
{
    struct monitor *monitor = context;
    int64_t now = moment_now().boot;
    const struct alloc *alloc = monitor->daemon->alloc;
    struct gpu_set listed = alloc_listed_gpus(alloc), held = {0};
    FOR_EACH_GPU(number, listed)
        if (alloc_gpu(alloc, number)->used > 0)
            gpu_set_add(&held, number);
    refresh(monitor, SUBJECT_PROCESSES, SCAN_ROUTINE, alloc_awaited_busy_gpus(alloc), now, 0);
    refresh(monitor, SUBJECT_PROCESSES, SCAN_ROUTINE, listed,
            now - routine_age(monitor, SUBJECT_PROCESSES, listed, TICK), 0);
    refresh(monitor, SUBJECT_READINGS, SCAN_ROUTINE, held,
            now - routine_age(monitor, SUBJECT_READINGS, held, ROUTINE_READING_AGE), 0);
    hardware_check_generation(monitor->daemon);
    sd_event_source_set_time(source, (uint64_t)(now + TICK));
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static struct activity nothing_known(void)
{
    struct activity activity = {0};
    for (size_t i = 0; i < READING_COUNT; i++)
        activity.readings.values[i] = NAN;
    return activity;
}

void monitor_follow_hardware(struct monitor *monitor)
{
    const struct daemon *daemon = monitor->daemon;
    const struct gpu_set former = monitor->present;
    monitor->present = (struct gpu_set){0};
    for (unsigned number = 0; number < GPU_MAX && !daemon->inventory->simulated; number++) {
        const struct gpu *gpu = alloc_gpu(daemon->alloc, number);
        struct watched_gpu *watched = &monitor->gpus[number];
        const char *id = gpu && gpu_is_present(gpu) ? gpu->device.id : "";
        if (*id)
            gpu_set_add(&monitor->present, number);
        if (strcmp(watched->id, id) == 0)
            continue;
        SET_TEXT(watched->id, id);
        watched->activity = nothing_known();
        memset(watched->asked_at, 0, sizeof(watched->asked_at));
        if (gpu && gpu_set_has(former, number))
            alloc_set_processes(daemon->alloc, number, (struct process_list){0});
    }
}

double activity_age_seconds(const struct activity *activity)
{
    return activity->read_at ? (double)(moment_now().boot - activity->read_at) / SECOND : NAN;
}

struct activity monitor_activity(const struct monitor *monitor, const struct gpu *gpu)
{
    if (!gpu_set_has(monitor->present, gpu->number))
        return nothing_known();
    const struct watched_gpu *watched = &monitor->gpus[gpu->number];
    struct activity activity = watched->activity;
    for (size_t subject = 0; subject < SUBJECT_COUNT; subject++)
        activity.is_stale |=
            watched->pending[subject] &&
            watched->pending[subject]->started + READERS_PATIENCE <= moment_now().boot;
    return activity;
}

int monitor_start(struct daemon *daemon)
{
    struct monitor *monitor = daemon->monitor = calloc(1, sizeof(*monitor));
    if (!monitor || !(monitor->gpus = calloc(GPU_MAX, sizeof(*monitor->gpus))))
        return -ENOMEM;
    monitor->daemon = daemon;
    int error = sd_event_add_time(daemon->loop, &monitor->readers_timer, CLOCK_BOOTTIME, 0, 1,
                                  on_readers_due, monitor);
    if (error >= 0 && !daemon->options->simulate)
        error =
            sd_event_add_time(daemon->loop, &monitor->tick, CLOCK_BOOTTIME, 0, 0, on_tick, monitor);
    return MIN(error, 0);
}

void monitor_free(struct monitor *monitor)
{
    if (!monitor)
        return;
    sd_event_source_unref(monitor->tick);
    sd_event_source_unref(monitor->readers_timer);
    free(monitor->gpus);
    free(monitor);
}
