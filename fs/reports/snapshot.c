#include "snapshot.h"

#include <math.h>

enum { BLOCK_SIZE = 32 << 10 };

/* Memory is handed out from blocks, since a malloc() for each text would double the time. */
struct block {
    struct block *next;
    size_t size, used;
    uint64_t words[];
};

static void *take_memory(struct snapshot *snapshot, size_t size)
{
    struct block *block = snapshot->blocks;
    size = roundup(size, sizeof(*block->words));
    if (!block || size > block->size - block->used) {
        if (!(block = malloc(sizeof(*block) + MAX(size, BLOCK_SIZE))))
            return NULL;
        *block = (struct block){snapshot->blocks, MAX(size, BLOCK_SIZE), .used = 0};
        snapshot->blocks = block;
    }
    block->used += size;
    return (char *)block->words + block->used - size;
}

static const char *copy_text(struct snapshot *snapshot, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = take_memory(snapshot, size);
    return copy ? memcpy(copy, text, size) : NULL;
}

struct session_copy session_copy_of(const struct host *host, const struct forecast *forecast,
                                    const struct session *session, struct moment now,
                                    char cause[WAITS_FOR_SIZE])
{
    static const struct held nothing = {.job = UNKNOWN_JOB};
    return (struct session_copy){
        .key = session->key,
        .id = session->id,
        .request = session->request ? session->request : "",
        .command = session->job.command,
        .waits_for =
            session->state == SESSION_QUEUED ? waiter_waits_for(host, session->waiter, cause) : "",
        .outer = session->outer ? session->outer->id : "",
        .start = forecast_start(forecast, session),
        .priority = session->priority,
        .created = session->created,
        .granted = session->granted,
        .lease_left = session_lease_left(session, now),
        .uid = session->owner.uid,
        .pid = session->terms.process.pid,
        .state = session->state,
        .has_outlived_kill = session->kill_at < now.boot - 2 * SECOND,
        .held = &nothing,
    };
}

static const struct held *copy_held(struct snapshot *snapshot, const struct session *session)
{
    struct held *held =
        take_memory(snapshot, sizeof(*held) + session->claim_count * sizeof(*held->slots));
    if (!held)
        return NULL;
    bool has_lease = session->terms.lease_until != NEVER;
    *held = (struct held){session->period,
                          has_lease ? session_lease_end(session, snapshot->now) : 0,
                          session->job,
                          session->gpu_seconds,
                          tracker_of(session)->over_memory_since != 0,
                          .count = session->claim_count};
    for (size_t i = 0; i < session->claim_count; i++) {
        const struct claim *claim = &session->claims[i];
        held->slots[i] = (struct gpu_slot){claim->gpu, claim->slot};
        held->gpu_seconds +=
            (double)(snapshot->now.boot - claim->since) / SECOND * claim->cost / WHOLE_GPU;
    }
    return held;
}

static bool add_session(struct snapshot *snapshot, const struct host *host,
                        const struct forecast *forecast, const struct session *session)
{
    char cause[WAITS_FOR_SIZE];
    struct session_copy *copy = &snapshot->sessions[snapshot->session_count++];
    *copy = session_copy_of(host, forecast, session, snapshot->now, cause);
    copy->position = session->state == SESSION_QUEUED ? (unsigned)++snapshot->waiter_count : 0;
    copy->id = copy_text(snapshot, copy->id);
    copy->request = copy_text(snapshot, copy->request);
    copy->command = *copy->command ? copy_text(snapshot, copy->command) : "";
    copy->outer = session->outer ? copy_text(snapshot, copy->outer) : "";
    copy->waits_for = copy->waits_for == cause ? copy_text(snapshot, cause) : copy->waits_for;
    if (session->claim_count > 0 || session->period.start)
        copy->held = copy_held(snapshot, session);
    return copy->id && copy->request && copy->command && copy->outer && copy->waits_for &&
           copy->held;
}

static bool add_sessions(struct snapshot *snapshot, const struct monitor *monitor,
                         enum snapshot_scope scope)
{
    const struct host *host = monitor->host;
    const struct forecast *forecast = alloc_forecast(monitor->runner->alloc, snapshot->now);
    bool is_whole = true;
    for (size_t i = 0; scope != COPY_CALENDAR && i < forecast->count; i++)
        is_whole = is_whole && add_session(snapshot, host, forecast, forecast->waiters[i]->session);
    if (scope != COPY_CALENDAR)
        FOR_EACH_WAITER(waiter, host)
            if (waiter->forecast != forecast->serial)
                is_whole = is_whole && add_session(snapshot, host, forecast, waiter->session);
    if (scope == COPY_WAITERS)
        return is_whole;
    FOR_EACH_HOLDER(holder, host)
        is_whole = is_whole && add_session(snapshot, host, forecast, holder);
    FOR_EACH_RESERVATION(reservation, host)
        if (reservation->state == SESSION_RESERVED || scope == COPY_CALENDAR)
            is_whole = is_whole && add_session(snapshot, host, forecast, reservation);
    return is_whole;
}

static const struct session_copy **new_list(struct snapshot *snapshot, size_t count)
{
    void *list = take_memory(snapshot, count * sizeof(void *));
    return list ? memset(list, 0, count * sizeof(void *)) : NULL;
}

static bool copy_allowed(struct snapshot *snapshot, const struct principals *users,
                         struct allowed *copy)
{
    if (!users || principals_include(users, &(struct identity){.uid = ANY_USER}))
        return true;
    if (!(copy->names = take_memory(snapshot, users->count * sizeof(*copy->names))))
        return false;
    for (; copy->count < users->count; copy->count++)
        if (!(copy->names[copy->count] = copy_text(snapshot, users->members[copy->count].name)))
            return false;
    return true;
}

static bool add_gpu(struct snapshot *snapshot, const struct monitor *monitor, const struct gpu *gpu)
{
    struct gpu_copy *copy = &snapshot->gpus[snapshot->gpu_count++];
    *copy = (struct gpu_copy){
        .number = gpu->number,
        .device = gpu->device,
        .state = host_gpu_state(monitor->host, gpu),
        .health = gpu->condition.health,
        .activity = monitor_activity(monitor, gpu),
        .held_since = gpu->held_since,
        .slot_count = gpu->slot_count,
        .used = gpu->used,
        .knows_processes = gpu->seen.is_known,
        .process_count = gpu->seen.count,
        .processes = take_memory(snapshot, gpu->seen.count * sizeof(*copy->processes)),
    };
    if (gpu_set_has(gpu_set_and(monitor->host->cluttered, monitor->host->calendar.wanted),
                    gpu->number))
        copy->memory_in_the_way = gpu->lost_memory;
    SET_TEXT(copy->drain_reason, gpu->drain_reason);
    for (size_t i = 0; copy->processes && i < gpu->seen.count; i++) {
        const struct gpu_process *process = &gpu->seen.processes[i];
        const struct session *session = gpu_process_session(gpu, process);
        copy->processes[i].process = *process;
        copy->processes[i].is_foreign = host_is_foreign(monitor->host, gpu, process);
        copy->processes[i].user = session ? session->owner.uid : process->uid;
        SET_TEXT(copy->processes[i].session, session ? session->id : "");
    }
    return copy->processes && copy_allowed(snapshot, gpu->users, &copy->allowed);
}

int snapshot_take(struct snapshot *snapshot, const struct monitor *monitor,
                  enum snapshot_scope scope)
{
    const struct host *host = monitor->host;
    *snapshot = (struct snapshot){.now = moment_now(),
                                  .is_simulated = host->inventory->simulated,
                                  .has_hardware = host->inventory->count > 0,
                                  .held_back = host_held_back_gpus(host)};
    snapshot->state_path = copy_text(snapshot, alloc_state_path(monitor->runner->alloc));
    if (!snapshot->state_path || scope == COPY_NOTHING)
        return snapshot->state_path ? 0 : -ENOMEM;

    struct gpu_set gpus = scope == COPY_ALL ? host_listed_gpus(host) : (struct gpu_set){0};
    snapshot->gpus = take_memory(snapshot, gpu_set_count(gpus) * sizeof(struct gpu_copy));
    snapshot->sessions = take_memory(snapshot, host->session_count * sizeof(struct session_copy));
    if (!snapshot->gpus || !snapshot->sessions)
        return -ENOMEM;
    if (!add_sessions(snapshot, monitor, scope) ||
        !copy_allowed(snapshot, &host->config->users, &snapshot->allowed))
        return -ENOMEM;
    FOR_EACH_GPU(number, gpus)
        if (!add_gpu(snapshot, monitor, host->gpus[number]))
            return -ENOMEM;
    return 0;
}

static int compare_ages(const void *a, const void *b)
{
    const struct session_copy *const *first = a, *const *second = b;
    return COMPARE((*first)->key, (*second)->key);
}

static int compare_owners(const void *a, const void *b)
{
    const struct session_copy *const *first = a, *const *second = b;
    return COMPARE((*first)->uid, (*second)->uid) ?: COMPARE(*first, *second);
}

static int compare_turns(const void *a, const void *b)
{
    const struct user_copy *first = a, *second = b;
    return COMPARE(*first->waiters, *second->waiters);
}

/* In `sessions` the waiters come before the holders. So they do
 * in each user's part of a list that is sorted by owner and address. */
static int link_users(struct snapshot *snapshot)
{
    const struct session_copy **list = new_list(snapshot, snapshot->session_count);
    size_t count = 0, owners = 0;
    if (!list)
        return -ENOMEM;
    for (size_t i = 0; i < snapshot->session_count; i++)
        if (snapshot->sessions[i].state != SESSION_RESERVED)
            list[count++] = &snapshot->sessions[i];
    qsort(list, count, sizeof(void *), compare_owners);
    for (size_t i = 0; i < count; i++)
        owners += i == 0 || list[i]->uid != list[i - 1]->uid;
    if (!(snapshot->users = take_memory(snapshot, owners * sizeof(*snapshot->users))))
        return -ENOMEM;
    for (size_t i = 0; i < count;) {
        struct user_copy *user = &snapshot->users[snapshot->user_count++];
        *user = (struct user_copy){list[i]->uid, .waiters = &list[i]};
        for (; i < count && list[i]->uid == user->uid; i++)
            ++*(list[i]->position ? &user->waiter_count : &user->holder_count);
        user->holders = user->waiters + user->waiter_count;
    }
    qsort(snapshot->users, owners, sizeof(*snapshot->users), compare_turns);
    return 0;
}

int snapshot_link(struct snapshot *snapshot)
{
    const struct session_copy **holders_of[GPU_MAX];
    for (struct gpu_copy *gpu = snapshot->gpus; gpu < snapshot->gpus + snapshot->gpu_count; gpu++)
        if (!(holders_of[gpu->number] = gpu->holders = new_list(snapshot, gpu->slot_count)))
            return -ENOMEM;
    if (!(snapshot->by_age = new_list(snapshot, snapshot->session_count)))
        return -ENOMEM;
    for (size_t i = 0; i < snapshot->session_count; i++) {
        const struct session_copy *session = snapshot->by_age[i] = &snapshot->sessions[i];
        const struct held *held = session->held;
        for (const struct gpu_slot *at = held->slots;
             at < held->slots + held->count && !*session->outer; at++)
            holders_of[at->gpu][at->slot] = session;
    }
    qsort(snapshot->by_age, snapshot->session_count, sizeof(void *), compare_ages);
    return link_users(snapshot);
}

void snapshot_done(struct snapshot *snapshot)
{
    name_list_done(&snapshot->names);
    for (struct block *block = snapshot->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
}

const char *session_copy_request(const struct session_copy *session, char text[REQUEST_TEXT_SIZE])
{
    struct request request;
    if (session->state != SESSION_QUEUED || request_parse_stored(session->request, &request) < 0)
        return session->request;
    if (!*request.start && !*request.until)
        request.lease = session->lease_left == NEVER ? 0 : session->lease_left;
    request.priority = session->priority;
    request.pid = session->pid;
    request_format(&request, text);
    return text;
}

struct gpu_set session_copy_gpus(const struct session_copy *session)
{
    struct gpu_set gpus = {0};
    for (size_t i = 0; i < session->held->count; i++)
        gpu_set_add(&gpus, session->held->slots[i].gpu);
    return gpus;
}

int64_t session_copy_wait(const struct session_copy *session, struct moment now)
{
    return MAX(now.wall - MAX(session->created, session->held->period.start), 0);
}

double gpu_copy_memory_of(const struct gpu_copy *gpu, uid_t uid)
{
    double bytes = gpu->knows_processes ? 0 : NAN;
    for (size_t i = 0; i < gpu->process_count; i++) {
        uint64_t memory = gpu->processes[i].process.memory;
        if (gpu->processes[i].user == uid)
            bytes += bytes_or_nan(memory);
    }
    return bytes;
}

unsigned gpu_copy_filler_slots(const struct gpu_copy *gpu)
{
    unsigned count = 0;
    for (unsigned slot = 0; slot < gpu->slot_count; slot++)
        count += gpu->holders[slot] && gpu->holders[slot]->priority == PRIORITY_LOW;
    return count;
}

bool gpu_copy_is_in_maintenance(const struct gpu_copy *gpu)
{
    for (unsigned slot = 0; slot < gpu->slot_count; slot++)
        if (gpu->holders[slot] && gpu->holders[slot]->held->period.is_maintenance)
            return true;
    return false;
}
