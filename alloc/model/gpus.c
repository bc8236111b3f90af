/* GPUs: their slots, the processes on them, and the sets derived from both. */
#include "model.h"

struct gpu gpu_blank(unsigned number)
{
    return (struct gpu){
        .number = number,
        .device = {.numa = -1, .runtime_index = -1, .card_parts = 1, .card_whole = 1},
        .inventory_index = -1,
        .hsa_override = "",
        .slot_count = 1,
        .configured_slots = 1,
        .condition.memory_used = UNKNOWN_MEMORY,
    };
}

void gpu_insert(struct host *host, struct gpu *gpu)
{
    host->gpus[gpu->number] = gpu;
    gpu_set_add(&host->known, gpu->number);
}

void gpu_delete(struct host *host, unsigned number)
{
    free(host->gpus[number]->seen.processes);
    free(host->gpus[number]);
    host->gpus[number] = NULL;
    gpu_set_remove(&host->known, number);
}

size_t session_distance_to(const struct session *session, const struct origin *origin)
{
    const struct terms *terms = &session->terms;
    if (!session_has_job(session) || terms->binding != BOUND_TO_JOB ||
        origin->start_time < terms->process.start_time)
        return SIZE_MAX;
    for (size_t i = 0; i < COUNT_OF(origin->lineage); i++)
        if (origin->lineage[i] == terms->process.pid)
            return i;
    return SIZE_MAX;
}

/* Anybody can read a session's env.sh, so a tag alone does not make a process the owner's. */
static bool is_tagged_for(const struct origin *origin, const struct session *session)
{
    return (origin->user == session->owner.uid || origin->is_in_roots_container ||
            session_distance_to(session, origin) != SIZE_MAX) &&
           origin->tag == job_tag(session->id);
}

/* The holder, or the session inside it on this GPU, that the tag is of. */
static const struct session *tagged_within(const struct gpu *gpu, const struct session *holder,
                                           const struct origin *origin)
{
    for (const struct session *session = holder; session;
         session = session_next_within(holder, session))
        if (is_tagged_for(origin, session) && gpu_set_has(session_gpus(session), gpu->number))
            return session;
    return NULL;
}

const struct session *gpu_process_session(const struct gpu *gpu, const struct gpu_process *process)
{
    for (unsigned slot = 0; slot < gpu->slot_count; slot++) {
        const struct session *holder = gpu->holders[slot];
        if (holder && process->origin.tag)
            holder = tagged_within(gpu, holder, &process->origin);
        if (holder && (process->origin.tag || holder->owner.uid == process->uid))
            return holder;
    }
    return NULL;
}

bool host_ignores(const struct host *host, const struct gpu_process *process)
{
    const struct config *config = host->config;
    for (size_t i = 0; i < config->ignored_count; i++)
        if (strcmp(config->ignored_processes[i].name, process->name) == 0)
            return true;
    return false;
}

bool host_is_foreign(const struct host *host, const struct gpu *gpu,
                     const struct gpu_process *process)
{
    return process->memory != UNKNOWN_MEMORY && process->memory > host->config->busy_memory &&
           !host_ignores(host, process) && !gpu_process_session(gpu, process);
}

const struct gpu_process *host_first_foreign(const struct host *host, const struct gpu *gpu)
{
    for (size_t i = 0; i < gpu->seen.count; i++)
        if (host_is_foreign(host, gpu, &gpu->seen.processes[i]))
            return &gpu->seen.processes[i];
    return NULL;
}

/* Going through the queue is costly, so it is asked for only if a waiter could use this GPU. */
static void tell_waiters_of(struct host *host, const struct gpu *gpu)
{
    if (gpu_set_has(host->calendar.wanted, gpu->number))
        host->calendar.queue_due = AT_ONCE;
}

static void refresh_use(struct host *host, struct gpu *gpu)
{
    bool is_busy = host_first_foreign(host, gpu) != NULL;
    uint64_t lost = gpu->lost_memory, stray = gpu->stray_memory, clutter = gpu->clutter;
    gpu_account_memory(host, gpu);
    bool is_cluttered = gpu->clutter > 0 && gpu->used < gpu->slot_count;
    bool has_changed =
        is_busy != gpu_set_has(host->busy, gpu->number) ||
        ((lost != gpu->lost_memory || stray != gpu->stray_memory) && gpu->used < gpu->slot_count);
    (is_busy ? gpu_set_add : gpu_set_remove)(&host->busy, gpu->number);
    (is_cluttered ? gpu_set_add : gpu_set_remove)(&host->cluttered, gpu->number);
    host->findings += has_changed || clutter != gpu->clutter;
    if (has_changed)
        tell_waiters_of(host, gpu);
}

void gpu_take_scan(struct host *host, struct gpu *gpu, struct process_list list,
                   const struct condition *condition)
{
    bool had_failed = gpu_has_failed(gpu), had_fault = gpu_has_fault(gpu);
    free(gpu->seen.processes);
    gpu->seen = list;
    gpu->condition = *condition;
    refresh_use(host, gpu);
    host->findings += gpu_has_fault(gpu) != had_fault;
    if (gpu_has_failed(gpu) != had_failed)
        gpus_refresh(host);
}

/* Of integrated GPUs, NVIDIA's count as accelerators, and others with more than 16 compute units
 * (AMD's Strix Halo and up). */
bool is_accelerator(const struct device *device)
{
    if (device->integrated)
        return device->vendor == VENDOR_NVIDIA || device->compute_units > 16;
    return device->partition >= 0 || device->memory == 0 || device->memory > 4 * GIB;
}

/* Cards of one model differ a little in memory, by firmware or ECC; its variants differ a lot. */
static bool is_same_model(const struct device *a, const struct device *b)
{
    return a->vendor == b->vendor && strcmp(a->model, b->model) == 0 &&
           (!*a->arch || !*b->arch || strcmp(a->arch, b->arch) == 0) &&
           a->card_parts * b->card_whole == b->card_parts * a->card_whole &&
           MAX(a->memory, b->memory) - MIN(a->memory, b->memory) <= MAX(a->memory, b->memory) / 8;
}

static void group_by_model(struct host *host)
{
    struct gpu_set rest = host->expected;
    FOR_EACH_GPU(first, rest) {
        struct gpu_set group = {0};
        FOR_EACH_GPU(other, rest)
            if (is_same_model(&host->gpus[first]->device, &host->gpus[other]->device))
                gpu_set_add(&group, other);
        FOR_EACH_GPU(member, group)
            host->gpus[member]->same_model = group;
        rest = gpu_set_minus(rest, group);
    }
}

const struct gpu *gpu_missing_sibling(const struct host *host, const struct gpu *gpu)
{
    FOR_EACH_GPU(number, host->known) {
        const struct gpu *other = host->gpus[number];
        if (!gpu_is_present(other) && other->used > 0 &&
            (strcmp(other->device.pci, gpu->device.pci) == 0 ||
             strcmp(other->device.card, gpu->device.card) == 0))
            return other;
    }
    return NULL;
}

/* An admin may have unloaded the driver, or NVML cannot list a card's instances just now. */
static bool may_come_back(const struct host *host, const struct gpu *gpu)
{
    return gpu->drained || (is_mig_instance(&gpu->device) && host->inventory->lacks_instances);
}

void gpus_refresh(struct host *host)
{
    if (!host->config)
        return; /* still loading */
    host->offered = host->expected = (struct gpu_set){0};
    host->suspended = host->busy = host->cluttered = (struct gpu_set){0};
    FOR_EACH_GPU(number, host->known) {
        struct gpu *gpu = host->gpus[number];
        rules_apply(host->config, gpu);
        if (gpu->used == 0)
            gpu->slot_count = gpu->configured_slots;
        if (gpu_is_present(gpu) && !gpu->masked)
            gpu_set_add(&host->offered, number);
        if ((gpu_is_present(gpu) || may_come_back(host, gpu)) && !gpu->masked)
            gpu_set_add(&host->expected, number);
        if (gpu->drained || gpu_has_failed(gpu) || !gpu_is_present(gpu) ||
            gpu_missing_sibling(host, gpu))
            gpu_set_add(&host->suspended, number);
        refresh_use(host, gpu);
    }
    group_by_model(host);
    host->generation++;
    host->findings++;
    host->calendar.queue_due = AT_ONCE;
}

uint32_t gpu_slot_cost(const struct gpu *gpu)
{
    return (uint32_t)(WHOLE_GPU * gpu->device.card_parts / gpu->device.card_whole /
                      gpu->slot_count);
}

struct claim gpu_make_claim(const struct gpu *gpu, unsigned slot, const struct session *session,
                            struct moment now)
{
    bool is_free = session->outer || session->period.is_maintenance;
    return (struct claim){.gpu = (uint16_t)gpu->number,
                          .slot = (uint16_t)slot,
                          .slot_count = (uint16_t)gpu->slot_count,
                          .cost = is_free ? 0 : gpu_slot_cost(gpu),
                          .since = now.boot};
}

void gpu_occupy(struct host *host, struct session *session, const struct claim *claim)
{
    struct gpu *gpu = host->gpus[claim->gpu];
    gpu->slot_count = claim->slot_count;
    gpu->held_since = gpu->used++ ? MIN(gpu->held_since, claim->since) : claim->since;
    gpu->holders[claim->slot] = session;
    gpu->serials[claim->slot] = ++host->last_serial;
    refresh_use(host, gpu);
}

void gpu_vacate(struct host *host, struct session *session, const struct claim *claim)
{
    struct gpu *gpu = host->gpus[claim->gpu];
    gpu->holders[claim->slot] = NULL;
    gpu->used--;
    refresh_use(host, gpu);
    tell_waiters_of(host, gpu);
    if (gpu->used == 0 && (!gpu_is_present(gpu) || gpu->slot_count != gpu->configured_slots))
        gpus_refresh(host);
}

struct gpu_set host_listed_gpus(const struct host *host)
{
    struct gpu_set listed = host->known;
    FOR_EACH_GPU(number, gpu_set_minus(host->known, host->offered))
        if (host->gpus[number]->masked && host->gpus[number]->used == 0)
            gpu_set_remove(&listed, number);
    return listed;
}

struct gpu_set gpus_with_room(const struct host *host, struct gpu_set among)
{
    struct gpu_set with_room = {0};
    FOR_EACH_GPU(number, gpu_set_and(among, host->known))
        if (host->gpus[number]->used < host->gpus[number]->slot_count)
            gpu_set_add(&with_room, number);
    return with_room;
}

struct gpu_set host_held_back_gpus(const struct host *host)
{
    return gpus_with_room(host, gpu_set_minus(host->calendar.booked, host->busy));
}

enum gpu_state host_gpu_state(const struct host *host, const struct gpu *gpu)
{
    if (!gpu_is_present(gpu))
        return GPU_MISSING;
    if (gpu->drained)
        return GPU_DRAINED;
    if (gpu_has_failed(gpu))
        return GPU_FAILED;
    if (gpu_set_has(gpu_set_or(host->suspended, host->busy), gpu->number))
        return GPU_BUSY;
    if (gpu->used == 0)
        return GPU_FREE;
    return gpu->used < gpu->slot_count ? GPU_PARTIAL : GPU_FULL;
}

const char *gpu_state_name(enum gpu_state state)
{
    static const char *const names[] = {"free",    "partial", "full",  "busy",
                                        "drained", "missing", "failed"};
    return names[state];
}

/* CUDA leaves out a card that it cannot start, and nobody knows when that one will recover. A
 * drained card may be in that state unnoticed. */
bool host_vouches_for_index(const struct host *host, const struct gpu *gpu,
                            const struct gpu_set *openable)
{
    FOR_EACH_GPU(number, openable ? *openable : host->known) {
        const struct gpu *other = host->gpus[number];
        if (other->device.vendor != VENDOR_NVIDIA || !gpu_is_present(other))
            continue;
        if (is_mig_instance(&other->device) ||
            (gpu_has_failed(other) && other->inventory_index <= gpu->inventory_index) ||
            (other->drained && other->inventory_index < gpu->inventory_index))
            return false;
    }
    return openable || !gpu->device.has_doubtful_index;
}
