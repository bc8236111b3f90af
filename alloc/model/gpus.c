#include "gpus.h"

#include "alloc/busy.h"
#include "alloc/store/store.h"
#include "rules.h"

struct gpu *gpu_new(unsigned number)
{
    struct gpu *gpu = calloc(1, sizeof(*gpu));
    if (!gpu)
        return NULL;
    gpu->number = number;
    gpu->inventory_index = -1;
    gpu->device =
        (struct device){.numa = -1, .runtime_index = -1, .card_parts = 1, .card_whole = 1};
    gpu->hsa_override = "";
    gpu->slot_count = gpu->configured_slots = 1;
    return gpu;
}

void gpu_free(struct gpu *gpu)
{
    free(gpu->seen.processes);
    free(gpu);
}

void gpu_insert(struct alloc *alloc, struct gpu *gpu)
{
    alloc->gpus[gpu->number] = gpu;
    gpu_set_add(&alloc->known, gpu->number);
}

/* Cards of one model differ a little in memory, by firmware or ECC; its variants differ a lot. */
static bool is_same_model(const struct device *a, const struct device *b)
{
    return a->vendor == b->vendor && strcmp(a->model, b->model) == 0 &&
           strcmp(a->arch, b->arch) == 0 &&
           a->card_parts * b->card_whole == b->card_parts * a->card_whole &&
           MAX(a->memory, b->memory) - MIN(a->memory, b->memory) <= MAX(a->memory, b->memory) / 8;
}

static void group_by_model(struct alloc *alloc)
{
    struct gpu_set rest = alloc->offered;
    FOR_EACH_GPU(first, rest) {
        struct gpu_set group = {0};
        FOR_EACH_GPU(other, rest)
            if (is_same_model(&alloc->gpus[first]->device, &alloc->gpus[other]->device))
                gpu_set_add(&group, other);
        FOR_EACH_GPU(member, group)
            alloc->gpus[member]->same_model = group;
        rest = gpu_set_minus(rest, group);
    }
}

const struct gpu *gpu_missing_sibling(const struct alloc *alloc, const struct gpu *gpu)
{
    FOR_EACH_GPU(number, alloc->known) {
        const struct gpu *other = alloc->gpus[number];
        if (!gpu_is_present(other) && other->used > 0 &&
            (strcmp(other->device.pci, gpu->device.pci) == 0 ||
             strcmp(other->device.card, gpu->device.card) == 0))
            return other;
    }
    return NULL;
}

void gpus_refresh(struct alloc *alloc)
{
    alloc->offered = alloc->suspended = alloc->with_room = alloc->busy = (struct gpu_set){0};
    FOR_EACH_GPU(number, alloc->known) {
        struct gpu *gpu = alloc->gpus[number];
        if (alloc->config)
            rules_apply(alloc->config, gpu);
        if (gpu->used == 0)
            gpu->slot_count = gpu->configured_slots;
        if (gpu->used < gpu->slot_count)
            gpu_set_add(&alloc->with_room, number);
        if (gpu_is_present(gpu) && !gpu->masked)
            gpu_set_add(&alloc->offered, number);
        if (gpu->drained || gpu_missing_sibling(alloc, gpu))
            gpu_set_add(&alloc->suspended, number);
        busy_refresh(alloc, gpu);
    }
    group_by_model(alloc);
    alloc->must_replan = alloc->must_serve = true;
}

uint32_t gpu_slot_weight(const struct gpu *gpu)
{
    return (uint32_t)(WHOLE_GPU * gpu->device.card_parts / gpu->device.card_whole /
                      gpu->slot_count);
}

struct claim gpu_make_claim(const struct gpu *gpu, unsigned slot, struct moment now)
{
    return (struct claim){.gpu = (uint16_t)gpu->number,
                          .slot = (uint16_t)slot,
                          .slot_count = (uint16_t)gpu->slot_count,
                          .weight = gpu_slot_weight(gpu),
                          .since = now.boot};
}

static void note_use_changed(struct alloc *alloc, const struct account *account)
{
    if (account->waiters > 0 && alloc->config &&
        rules_quota(alloc->config, account->uid) != NO_QUOTA)
        alloc->must_serve = true;
}

void gpu_occupy(struct alloc *alloc, struct session *session, const struct claim *claim)
{
    struct gpu *gpu = alloc->gpus[claim->gpu];
    gpu->slot_count = claim->slot_count;
    gpu->held_since = gpu->used ? MIN(gpu->held_since, claim->since) : claim->since;
    gpu->holders[claim->slot] = session;
    gpu->stamps[claim->slot] = ++alloc->last_stamp;
    if (++gpu->used == gpu->slot_count)
        gpu_set_remove(&alloc->with_room, gpu->number);
    busy_refresh(alloc, gpu);
    session->account->used += claim->weight;
    note_use_changed(alloc, session->account);
}

void gpu_vacate(struct alloc *alloc, struct session *session, const struct claim *claim)
{
    struct gpu *gpu = alloc->gpus[claim->gpu];
    gpu->holders[claim->slot] = NULL;
    gpu->used--;
    gpu_set_add(&alloc->with_room, gpu->number);
    busy_refresh(alloc, gpu);
    session->account->used -= claim->weight;
    note_use_changed(alloc, session->account);
    if (gpu_set_has(alloc->awaited, gpu->number))
        alloc->must_serve = true;
    if (gpu->used == 0 && (!gpu_is_present(gpu) || gpu->slot_count != gpu->configured_slots))
        gpus_refresh(alloc);
}

int alloc_drain(struct alloc *alloc, unsigned number, const char *reason, struct moment now,
                struct refusal *why)
{
    struct gpu *gpu = alloc->gpus[number];
    if (reason && strlen(reason) >= sizeof(gpu->drain_reason))
        return REFUSE(why, EINVAL, "a drain's reason has at most %d bytes", DRAIN_REASON_SIZE - 1);
    store_begin(alloc, true);
    store_put_gpu(alloc, number, &gpu->device, reason);
    int error = store_commit(alloc, now, why);
    if (error)
        return error;
    gpu->drained = reason != NULL;
    SET_TEXT(gpu->drain_reason, reason ? reason : "");
    gpus_refresh(alloc);
    return 0;
}

int alloc_forget(struct alloc *alloc, unsigned number, struct moment now, struct refusal *why)
{
    struct gpu *gpu = alloc->gpus[number];
    if (gpu_is_present(gpu))
        return REFUSE(why, EBUSY, "GPU %u is not missing; drain or mask it instead", number);
    if (gpu->used > 0)
        return REFUSE(why, EBUSY, "GPU %u is still held; release its sessions first", number);
    store_begin(alloc, true);
    store_delete_gpu(alloc, number);
    int error = store_commit(alloc, now, why);
    if (error)
        return error;
    gpu_free(gpu);
    alloc->gpus[number] = NULL;
    gpu_set_remove(&alloc->known, number);
    gpus_refresh(alloc);
    return 0;
}

struct gpu_set alloc_listed_gpus(const struct alloc *alloc)
{
    struct gpu_set listed = alloc->known;
    FOR_EACH_GPU(number, gpu_set_minus(alloc->known, alloc->offered))
        if (alloc->gpus[number]->masked && alloc->gpus[number]->used == 0)
            gpu_set_remove(&listed, number);
    return listed;
}

const struct gpu *alloc_gpu(const struct alloc *alloc, unsigned number)
{
    return number < GPU_MAX ? alloc->gpus[number] : NULL;
}

enum gpu_state alloc_gpu_state(const struct alloc *alloc, const struct gpu *gpu)
{
    if (!gpu_is_present(gpu))
        return GPU_MISSING;
    if (gpu->drained)
        return GPU_DRAINED;
    if (gpu_set_has(gpu_set_or(alloc->suspended, alloc->busy), gpu->number))
        return GPU_BUSY;
    if (gpu->used == 0)
        return GPU_FREE;
    return gpu->used < gpu->slot_count ? GPU_PARTIAL : GPU_FULL;
}

const char *gpu_state_name(enum gpu_state state)
{
    static const char *const names[] = {"free", "partial", "full", "busy", "drained", "missing"};
    return names[state];
}
