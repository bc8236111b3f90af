#include "monitor.h"

#include "drains.h"
#include "fs/util/log.h"
#include "origins.h"

#include <math.h>

#define TICK (2 * SECOND)
#define ROUTINE_READING_AGE (5 * SECOND)
#define READERS_TIMEOUT (500 * MILLISECOND)
#define GRANTS_TIMEOUT (250 * MILLISECOND)
#define OWN_SCANS_TIME (2 * MILLISECOND) /* after which the loop leaves the rest to the workers */
#define IDLE_TIME_PER_CPU_TIME 600       /* so that each topic takes at most 0.17% of a core */

enum topic { TOPIC_READINGS, TOPIC_PROCESSES, TOPIC_COUNT };

/* One question to the GPUs of a card. It copies them, since the inventory may be replaced. */
struct query {
    struct task task;
    struct monitor *monitor;
    enum topic topic;
    enum scan_depth depth;
    int64_t started, cost; /* the latter in processor time */
    struct gpu_set gpus;
    size_t count;
    int error;
    struct readings readings[GPU_MAX];
    struct process_list lists[GPU_MAX];
    struct condition *conditions; /* they follow the devices */
    struct device devices[];
};

struct watched_gpu {
    char id[GPU_ID_SIZE];
    struct health logged;
    struct readings readings;
    int64_t read_at, active_at; /* the latter is when it was last seen at work */
    int64_t watched_since;      /* the daemon's start, less the idle time that it found stored */
    struct query *pending[TOPIC_COUNT];
    int64_t asked_at[TOPIC_COUNT]; /* the start of the last query that is over */
    int64_t costs[TOPIC_COUNT][2]; /* its part of the last two */
};

const char *const reading_keys[READING_COUNT] = {
    [READING_UTILIZATION] = "utilization_percent",
    [READING_MEMORY_USED] = "memory_used_bytes",
    [READING_TEMPERATURE] = "temperature_celsius",
    [READING_POWER] = "power_watts",
    [READING_CLOCK] = "clock_mhz",
    [READING_MEMORY_CLOCK] = "memory_clock_mhz",
};

static void wake_readers_at(struct monitor *monitor, int64_t time)
{
    if (time >= monitor->readers_due || LIST_EMPTY(&monitor->readers))
        return;
    monitor->readers_due = time;
    wake_at(monitor->readers_timer, time);
}

static int on_readers_due(sd_event_source *source, uint64_t time, void *context)
{
    struct monitor *monitor = context;
    monitor->readers_due = NEVER;
    listeners_dismiss(&monitor->readers, 0);
    return 0;
}

static void ask(struct task *task)
{
    struct query *query = (struct query *)task;
    int64_t before = clock_microseconds(CLOCK_THREAD_CPUTIME_ID);
    if (query->topic == TOPIC_READINGS)
        probe_readings(query->devices, query->count, query->readings);
    else
        query->error =
            probe_scan(query->devices, query->count, query->depth, query->lists, query->conditions);
    query->cost = clock_microseconds(CLOCK_THREAD_CPUTIME_ID) - before;
}

static void log_health(struct monitor *monitor, unsigned number)
{
    const struct health *health = &monitor->host->gpus[number]->condition.health;
    struct health *logged = &monitor->gpus[number].logged;
    if (strcmp(health->cause, logged->cause) == 0)
        return;
    if (strcmp(health->cause, CAUSE_CHANGED) == 0)
        log_line(LOG_NOTICE, "GPU %u: %s", number, health->cause);
    else if (health->state == HEALTH_FAILED)
        log_line(LOG_ERR, "GPU %u has failed: %s", number, health->cause);
    else if (*health->cause)
        log_line(LOG_WARNING, "GPU %u: %s. " HIDDEN_BY_FAULT, number, health->cause);
    else if (health->state == HEALTH_OK || logged->state == HEALTH_FAILED)
        log_line(LOG_NOTICE, "GPU %u has recovered", number);
    *logged = *health;
}

static void take_scan(struct monitor *monitor, unsigned number, struct process_list list,
                      const struct condition *condition)
{
    origins_complete(monitor, monitor->host->gpus[number], &list);
    alloc_set_scan(monitor->runner->alloc, number, list, condition);
    log_health(monitor, number);
}

static void take_answer(struct query *query, size_t index, unsigned number)
{
    struct watched_gpu *watched = &query->monitor->gpus[number];
    if (query->topic == TOPIC_PROCESSES) {
        take_scan(query->monitor, number, query->lists[index], &query->conditions[index]);
        query->lists[index].processes = NULL;
        return;
    }
    watched->readings = query->readings[index];
    watched->read_at = query->started;
    if (watched->readings.values[READING_UTILIZATION] > IDLE_PERCENT)
        watched->active_at = query->started;
}

static void take_answers(struct query *query)
{
    struct monitor *monitor = query->monitor;
    struct gpu_set answered = {0};
    size_t index = 0;
    FOR_EACH_GPU(number, query->gpus) {
        struct watched_gpu *watched = &monitor->gpus[number];
        watched->pending[query->topic] = NULL;
        if (strcmp(watched->id, query->devices[index].id) == 0) {
            int64_t *costs = watched->costs[query->topic];
            costs[1] = costs[0];
            costs[0] = query->cost / (int64_t)query->count;
            watched->asked_at[query->topic] = query->started;
            gpu_set_add(&answered, number);
            if (!query->error)
                take_answer(query, index, number);
        }
        index++;
    }
    /* The scan before a grant must stay cheap. */
    if (query->depth != SCAN_QUICK)
        monitor->measured(monitor, answered);
    wake_readers_at(monitor, 0);
    runner_catch_up_soon(monitor->runner);
}

static void finish(struct task *task, bool is_wanted)
{
    struct query *query = (struct query *)task;
    if (is_wanted)
        take_answers(query);
    for (size_t i = 0; !query->error && i < query->count; i++)
        free(query->lists[i].processes);
    free(query);
}

/* Returns the query that is under way for the GPU's card, or NULL if none could be started. */
static struct query *query_of(struct monitor *monitor, enum topic topic, enum scan_depth depth,
                              unsigned number)
{
    struct gpu_set group = {0};
    const char *card = monitor->host->gpus[number]->device.pci;
    FOR_EACH_GPU(other, monitor->present) {
        if (strcmp(monitor->host->gpus[other]->device.pci, card) != 0)
            continue;
        if (monitor->gpus[other].pending[topic])
            return monitor->gpus[other].pending[topic];
        gpu_set_add(&group, other);
    }
    size_t count = gpu_set_count(group), each = sizeof(struct device) + sizeof(struct condition);
    struct query *query = calloc(1, sizeof(*query) + count * each);
    if (!query)
        return NULL;
    query->conditions = (void *)(query->devices + count);
    query->task.work = ask;
    query->task.finish = finish;
    query->monitor = monitor;
    query->topic = topic;
    query->depth = depth;
    query->started = moment_now().boot;
    query->gpus = group;
    FOR_EACH_GPU(member, group)
        query->devices[query->count++] = monitor->host->gpus[member]->device;
    if (task_start(monitor->runner->workers, &query->task) < 0) {
        free(query);
        return NULL;
    }
    FOR_EACH_GPU(member, group)
        monitor->gpus[member].pending[topic] = query;
    return query;
}

/* Asks each GPU that was not asked since `since`. Returns a query that is not yet overdue. */
static struct query *refresh(struct monitor *monitor, enum topic topic, enum scan_depth depth,
                             struct gpu_set gpus, int64_t since, int64_t timeout)
{
    struct query *awaited = NULL;
    int64_t now = moment_now().boot;
    FOR_EACH_GPU(number, gpu_set_and(gpus, monitor->present)) {
        const struct watched_gpu *watched = &monitor->gpus[number];
        if (watched->asked_at[topic] >= MAX(since, 1))
            continue;
        struct query *query = watched->pending[topic];
        query = query ? query : query_of(monitor, topic, depth, number);
        if (query && now < query->started + timeout)
            awaited = query;
    }
    return awaited;
}

/* Handing a scan to a worker costs more than the scan of a GPU that nobody uses, which is the usual
 * one before a grant. Returns the GPUs that are left to the workers. */
static struct gpu_set scan_unused(struct monitor *monitor, struct gpu_set gpus)
{
    int64_t end = moment_now().boot + OWN_SCANS_TIME;
    FOR_EACH_GPU(number, gpu_set_and(gpus, monitor->present)) {
        const struct gpu *gpu = monitor->host->gpus[number];
        struct condition condition;
        if (gpu->seen.count == 0 && moment_now().boot < end &&
            probe_is_plainly_unused(&gpu->device, &condition)) {
            take_scan(monitor, number, (struct process_list){.is_known = true}, &condition);
            gpu_set_remove(&gpus, number);
        }
    }
    return gpus;
}

void monitor_scan(void *context, struct gpu_set gpus)
{
    struct monitor *monitor = context;
    gpus = scan_unused(monitor, gpus);
    int64_t since = moment_now().boot, left = GRANTS_TIMEOUT;
    for (struct query *query; left > 0 && (query = refresh(monitor, TOPIC_PROCESSES, SCAN_QUICK,
                                                           gpus, since, READERS_TIMEOUT));) {
        task_wait(&query->task, left);
        left = since + GRANTS_TIMEOUT - moment_now().boot;
    }
    /* One GPU that hangs may have used up the time. The others' answers count all the same. */
    FOR_EACH_GPU(number, gpu_set_and(gpus, monitor->present))
        if (monitor->gpus[number].pending[TOPIC_PROCESSES])
            task_wait(&monitor->gpus[number].pending[TOPIC_PROCESSES]->task, 0);
}

static bool is_ready_or_listens(struct monitor *monitor, const struct query *awaited,
                                struct listener *reader)
{
    if (awaited) {
        listen_to(reader, &monitor->readers);
        wake_readers_at(monitor, awaited->started + READERS_TIMEOUT);
    }
    return !awaited;
}

bool monitor_has_readings(struct monitor *monitor, struct gpu_set gpus, int64_t since,
                          struct listener *listener)
{
    return is_ready_or_listens(
        monitor, refresh(monitor, TOPIC_READINGS, SCAN_ROUTINE, gpus, since, READERS_TIMEOUT),
        listener);
}

bool monitor_has_processes(struct monitor *monitor, struct gpu_set gpus, enum scan_depth depth,
                           int64_t since, struct listener *listener)
{
    return is_ready_or_listens(
        monitor, refresh(monitor, TOPIC_PROCESSES, depth, gpus, since, READERS_TIMEOUT), listener);
}

/* How old the answers may get before they are routinely asked for again. The lesser of two costs
 * leaves out the occasional search of /proc, which has a budget of its own. */
static int64_t routine_age(const struct monitor *monitor, enum topic topic, struct gpu_set gpus,
                           int64_t least)
{
    int64_t cost = 0;
    FOR_EACH_GPU(number, gpu_set_and(gpus, monitor->present))
        cost += MIN(monitor->gpus[number].costs[topic][0], monitor->gpus[number].costs[topic][1]);
    return MAX(cost * IDLE_TIME_PER_CPU_TIME, least) - TICK;
}

void monitor_follow_drains(struct monitor *monitor)
{
    refresh(monitor, TOPIC_PROCESSES, SCAN_ROUTINE, drains_follow(monitor), NEVER, 0);
}

/* Sensors of free GPUs are left alone, since reading them keeps a GPU from falling asleep. */
static int on_tick(sd_event_source *source, uint64_t time, void *context)
{
    struct monitor *monitor = context;
    int64_t now = moment_now().boot;
    const struct host *host = monitor->host;
    if (host->inventory->simulated)
        return 0;
    struct gpu_set listed = host_listed_gpus(host), held = {0};
    FOR_EACH_GPU(number, listed)
        if (monitor->host->gpus[number]->used > 0)
            gpu_set_add(&held, number);
    monitor_follow_drains(monitor);
    struct gpu_set in_use = gpu_set_or(host->busy, host->cluttered);
    refresh(monitor, TOPIC_PROCESSES, SCAN_ROUTINE, gpu_set_and(host->calendar.wanted, in_use), now,
            0);
    refresh(monitor, TOPIC_PROCESSES, SCAN_ROUTINE, listed,
            now - routine_age(monitor, TOPIC_PROCESSES, listed, TICK), 0);
    refresh(monitor, TOPIC_READINGS, SCAN_ROUTINE, held,
            now - routine_age(monitor, TOPIC_READINGS, held, ROUTINE_READING_AGE), 0);
    wake_at(source, now + TICK);
    return 0;
}

void monitor_follow_hardware(struct monitor *monitor)
{
    const struct gpu_set former = monitor->present;
    monitor->present = (struct gpu_set){0};
    for (unsigned number = 0; number < GPU_MAX && !monitor->host->inventory->simulated; number++) {
        const struct gpu *gpu = monitor->host->gpus[number];
        struct watched_gpu *watched = &monitor->gpus[number];
        const char *id = gpu && gpu_is_present(gpu) ? gpu->device.id : "";
        if (*id)
            gpu_set_add(&monitor->present, number);
        if (strcmp(watched->id, id) == 0)
            continue;
        SET_TEXT(watched->id, id);
        watched->read_at = watched->active_at = 0;
        memset(watched->asked_at, 0, sizeof(watched->asked_at));
        watched->logged = (struct health){0};
        if (gpu && gpu_set_has(former, number))
            alloc_set_scan(monitor->runner->alloc, number, (struct process_list){0},
                           &gpu->condition);
    }
    FOR_EACH_GPU(number, monitor->present)
        log_health(monitor, number);
    monitor_follow_drains(monitor);
}

struct activity monitor_activity(const struct monitor *monitor, const struct gpu *gpu)
{
    const struct watched_gpu *watched = &monitor->gpus[gpu->number];
    bool is_watched = gpu_set_has(monitor->present, gpu->number);
    int64_t now = moment_now().boot;
    struct activity activity = {.age_seconds = NAN, .utilization = NAN, .idle_seconds = NAN};
    for (size_t i = 0; i < READING_COUNT; i++)
        activity.readings.values[i] = NAN;
    for (size_t topic = 0; is_watched && topic < TOPIC_COUNT; topic++)
        activity.is_stale |=
            watched->pending[topic] && watched->pending[topic]->started + READERS_TIMEOUT <= now;
    if (!is_watched || !watched->read_at)
        return activity;

    activity.readings = watched->readings;
    activity.read_at = watched->read_at;
    activity.age_seconds = (double)(now - watched->read_at) / SECOND;
    activity.utilization =
        watched->readings.asleep ? 0 : watched->readings.values[READING_UTILIZATION];
    int64_t idle_since = MAX(MAX(watched->active_at, gpu->held_since), watched->watched_since);
    if (gpu->used > 0 && !activity.is_stale && !isnan(activity.utilization))
        activity.idle_seconds =
            watched->active_at == watched->read_at ? 0 : floor((double)(now - idle_since) / SECOND);
    return activity;
}

int monitor_start(struct monitor *monitor)
{
    sd_event *loop = monitor->runner->loop;
    monitor->host = alloc_host(monitor->runner->alloc);
    monitor->gpus = calloc(GPU_MAX, sizeof(*monitor->gpus));
    if (!monitor->gpus)
        return -ENOMEM;
    FOR_EACH_GPU(number, monitor->host->known)
        monitor->gpus[number].watched_since = moment_now().boot - monitor->host->gpus[number]->idle;
    int error = timer_new(loop, &monitor->readers_timer, 0, 1, on_readers_due, monitor);
    if (!error)
        error = timer_new(loop, &monitor->tick, 0, 0, on_tick, monitor);
    return error;
}

void monitor_done(struct monitor *monitor)
{
    sd_event_source_unref(monitor->tick);
    sd_event_source_unref(monitor->readers_timer);
    free(monitor->gpus);
}
