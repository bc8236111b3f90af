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

struct session_copy session_copy_of(const struct host *host, const struct session *session,
                                    unsigned position, struct moment now)
{
    static const struct held nothing = {{NAN, NAN, NAN, 0}, {NAN, NAN, NAN, 0}, .count = 0};
    return (struct session_copy){
        .key = session->key,
        .id = session->id,
        .request = session->request ? session->request : "",
        .waits_for = session->waiter ? waiter_waits_for(host, session->waiter) : "",
        .created = session->created,
        .granted = session->granted,
        .lease_left = session_lease_left(session, now),
        .uid = session->owner.uid,
        .pid = session->terms.process.pid,
        .state = session->state,
        .has_outlived_kill = session->kill_at < now.boot - 2 * SECOND,
        .position = position,
        .held = &nothing,
    };
}

static const struct held *copy_held(struct snapshot *snapshot, const struct session *session)
{
    const struct tracker *use = tracker_of(session);
    struct held *held =
        take_memory(snapshot, sizeof(*held) + session->claim_count * sizeof(*held->slots));
    if (!held)
        return NULL;
    *held = (struct held){use->utilization, use->memory, .count = session->claim_count};
    for (size_t i = 0; i < session->claim_count; i++)
        held->slots[i] = (struct gpu_slot){session->claims[i].gpu, session->claims[i].slot};
    return held;
}

static bool add_session(struct snapshot *snapshot, const struct host *host,
                        const struct session *session, unsigned position)
{
    struct session_copy *copy = &snapshot->sessions[snapshot->session_count++];
    *copy = session_copy_of(host, session, position, snapshot->now);
    copy->id = copy_text(snapshot, copy->id);
    copy->request = copy_text(snapshot, copy->request);
    if (session->claim_count > 0)
        copy->held = copy_held(snapshot, session);
    return copy->id && copy->request && copy->held;
}

/* Each session comes with its first slot, which is quicker than going through them by key. */
static bool add_holders(struct snapshot *snapshot, const struct host *host, const struct gpu *gpu)
{
    for (unsigned slot = 0; slot < gpu->slot_count; slot++) {
        const struct session *holder = gpu_first_slot_holder(gpu, slot);
        if (holder && !add_session(snapshot, host, holder, 0))
            return false;
    }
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
        SET_TEXT(copy->processes[i].session, session ? session->id : "");
    }
    return copy->processes && add_holders(snapshot, monitor->host, gpu);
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
    FOR_EACH_WAITER(waiter, host)
        if (!add_session(snapshot, host, waiter->session, (unsigned)++snapshot->waiter_count))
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

static const struct session_copy **new_list(struct snapshot *snapshot, size_t count)
{
    void *list = take_memory(snapshot, count * sizeof(void *));
    return list ? memset(list, 0, count * sizeof(void *)) : NULL;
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
        for (const struct gpu_slot *at = held->slots; at < held->slots + held->count; at++)
            holders_of[at->gpu][at->slot] = session;
    }
    qsort(snapshot->by_age, snapshot->session_count, sizeof(void *), compare_ages);
    return 0;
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
    char line[REQUEST_TEXT_SIZE + sizeof("id ")];
    struct request request;
    struct refusal unused;
    (void)snprintf(line, sizeof(line), "id %s", session->request);
    if (session->state != SESSION_QUEUED || request_parse(line, &request, &unused) < 0)
        return session->request;
    request.lease = session->lease_left == NEVER ? 0 : session->lease_left;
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
