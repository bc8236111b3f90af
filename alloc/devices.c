/* Changes to the GPUs: matching the devices found now with those known from before, so that numbers
 * stay, and what admins do to them. */
#include "internal.h"

struct numbering {
    const struct host *host;
    const struct inventory *inventory;
    int index_of[GPU_MAX];   /* by GPU number: its device in the inventory, or -1 */
    struct gpu_set numbered; /* inventory indices */
    struct gpu *fresh[GPU_MAX];
};

typedef bool match_fn(const struct gpu *gpu, const struct device *device);

static bool has_unique_id(const struct device *device)
{
    return strcmp(device->card, device->pci) != 0;
}

static bool has_same_id(const struct gpu *gpu, const struct device *device)
{
    return strcmp(gpu->device.id, device->id) == 0 && gpu->device.vendor == device->vendor;
}

/* A driver does not always tell the unique id: NVIDIA's omits it until the GPU was first used. */
static bool differs_only_in_telling_its_id(const struct gpu *gpu, const struct device *device)
{
    const struct device *known = &gpu->device;
    return has_unique_id(known) != has_unique_id(device) && known->vendor == device->vendor &&
           strcmp(known->pci, device->pci) == 0 &&
           strcmp(known->id + strlen(known->card), device->id + strlen(device->card)) == 0;
}

static bool is_replaced(const struct gpu *gpu, const struct device *device)
{
    return gpu->used == 0 && strcmp(gpu->device.pci, device->pci) == 0;
}

static bool is_replaced_in_its_partition(const struct gpu *gpu, const struct device *device)
{
    return is_replaced(gpu, device) && MAX(gpu->device.partition, 0) == MAX(device->partition, 0);
}

static void pair_up(struct numbering *numbering, match_fn *matches)
{
    for (unsigned index = 0; index < numbering->inventory->count; index++) {
        FOR_EACH_GPU(number, numbering->host->known) {
            if (gpu_set_has(numbering->numbered, index))
                break;
            if (numbering->index_of[number] < 0 &&
                matches(numbering->host->gpus[number], &numbering->inventory->devices[index])) {
                numbering->index_of[number] = (int)index;
                gpu_set_add(&numbering->numbered, index);
            }
        }
    }
}

/* With all 256 numbers taken, a device goes unused until an admin forgets a missing one. */
static int number_the_rest(struct numbering *numbering, struct refusal *why)
{
    unsigned index = 0;
    for (unsigned number = 0; number < GPU_MAX; number++) {
        while (gpu_set_has(numbering->numbered, index))
            index++;
        if (index >= numbering->inventory->count || gpu_set_has(numbering->host->known, number))
            continue;
        numbering->fresh[number] = malloc(sizeof(struct gpu));
        if (!numbering->fresh[number])
            return REFUSE_NO_MEMORY(why);
        *numbering->fresh[number] = gpu_blank(number);
        numbering->index_of[number] = (int)index++;
    }
    return 0;
}

/* A card that has stopped telling its facts or its unique id keeps those that it told, so that
 * requests can wait for it. */
static struct device facts_of(const struct numbering *numbering, unsigned number)
{
    const struct gpu *gpu = numbering->host->gpus[number];
    struct device device = numbering->inventory->devices[numbering->index_of[number]];
    bool hides_id =
        gpu && has_unique_id(&gpu->device) && differs_only_in_telling_its_id(gpu, &device);
    if (!gpu || (!hides_id && !has_same_id(gpu, &device)))
        return device;
    if (!device.memory && gpu->device.memory &&
        (*device.at_discovery.cause || strcmp(gpu->device.model, device.model) == 0)) {
        SET_TEXT(device.model, gpu->device.model);
        SET_TEXT(device.arch, gpu->device.arch);
        device.memory = gpu->device.memory;
    }
    if (hides_id && strcmp(gpu->device.model, device.model) == 0) {
        SET_TEXT(device.card, gpu->device.card);
        SET_TEXT(device.id, gpu->device.id);
    }
    return device;
}

static bool is_stored_as(const struct gpu *gpu, const struct device *device)
{
    return gpu && has_same_id(gpu, device) && strcmp(gpu->device.pci, device->pci) == 0 &&
           strcmp(gpu->device.model, device->model) == 0 && gpu->device.memory == device->memory;
}

/* Writes nothing for unchanged hardware, so that a daemon starts on a full disk. */
static int store_changes(struct alloc *alloc, const struct numbering *numbering, struct moment now,
                         struct refusal *why)
{
    bool begun = false;
    for (unsigned number = 0; number < GPU_MAX; number++) {
        const struct gpu *gpu = alloc->host.gpus[number];
        if (numbering->index_of[number] < 0)
            continue;
        struct gpu next = gpu ? *gpu : *numbering->fresh[number];
        next.device = facts_of(numbering, number);
        if (is_stored_as(gpu, &next.device))
            continue;
        if (!begun)
            store_begin(&alloc->store);
        begun = true;
        store_put_gpu(&alloc->store, &next);
    }
    return begun ? store_commit(&alloc->store, now, why) : 0;
}

static void take_facts(struct gpu *gpu, struct device device, bool was_present)
{
    if (!was_present || !has_same_id(gpu, &device) || device.at_discovery.state == HEALTH_FAILED)
        gpu->condition = (struct condition){device.at_discovery, UNKNOWN_MEMORY};
    gpu->device = device;
}

static void adopt(struct host *host, const struct numbering *numbering)
{
    for (unsigned number = 0; number < GPU_MAX; number++) {
        struct gpu *gpu = host->gpus[number] ? host->gpus[number] : numbering->fresh[number];
        if (!gpu)
            continue;
        bool was_present = gpu_is_present(gpu);
        gpu->inventory_index = numbering->index_of[number];
        if (gpu_is_present(gpu))
            take_facts(gpu, facts_of(numbering, number), was_present);
        else
            gpu->condition = UNKNOWN_CONDITION;
        gpu_insert(host, gpu);
    }
}

int alloc_configure(struct alloc *alloc, const struct inventory *inventory,
                    const struct config *config, struct moment now, struct refusal *why)
{
    struct numbering numbering = {.host = &alloc->host, .inventory = inventory};
    for (unsigned number = 0; number < GPU_MAX; number++)
        numbering.index_of[number] = -1;
    pair_up(&numbering, has_same_id);
    pair_up(&numbering, differs_only_in_telling_its_id);
    pair_up(&numbering, is_replaced_in_its_partition);
    pair_up(&numbering, is_replaced);

    int error = number_the_rest(&numbering, why);
    if (!error)
        error = store_changes(alloc, &numbering, now, why);
    if (error) {
        for (unsigned number = 0; number < GPU_MAX; number++)
            free(numbering.fresh[number]);
        return error;
    }
    adopt(&alloc->host, &numbering);
    alloc->host.inventory = inventory;
    alloc->host.config = config;
    /* `overrun` also applies to the leases that ran out before it was set. */
    FOR_EACH_HOLDER(holder, &alloc->host)
        session_note_deadline(&alloc->host, holder);
    accounts_reweigh(&alloc->host, now.boot);
    gpus_refresh(&alloc->host);
    return 0;
}

void alloc_set_scan(struct alloc *alloc, unsigned number, struct process_list list,
                    const struct condition *condition)
{
    gpu_take_scan(&alloc->host, alloc->host.gpus[number], list, condition);
}

/* Writes the GPU as `next` has it, or deletes it if that is NULL. */
static int store_durably(struct store *store, unsigned number, const struct gpu *next,
                         struct moment now, struct refusal *why)
{
    int error = disk_admit(store, true, why);
    if (error)
        return error;
    store_begin(store);
    if (next)
        store_put_gpu(store, next);
    else
        store_delete_gpu(store, number);
    error = store_commit(store, now, why);
    if (!error)
        disk_owe(store);
    return error;
}

int alloc_drain(struct alloc *alloc, unsigned number, const char *reason, struct moment now,
                struct refusal *why)
{
    struct gpu *gpu = alloc->host.gpus[number];
    if (reason && strlen(reason) >= sizeof(gpu->drain_reason))
        return REFUSE(why, EINVAL, "a drain's reason has at most %d bytes", DRAIN_REASON_SIZE - 1);
    struct gpu next = *gpu;
    next.drained = reason != NULL;
    SET_TEXT(next.drain_reason, reason ? reason : "");
    int error = store_durably(&alloc->store, number, &next, now, why);
    if (error)
        return error;
    *gpu = next;
    gpus_refresh(&alloc->host);
    return 0;
}

int alloc_forget(struct alloc *alloc, unsigned number, struct moment now, struct refusal *why)
{
    struct gpu *gpu = alloc->host.gpus[number];
    if (gpu_is_present(gpu))
        return REFUSE(why, EBUSY, "GPU %u is not missing; drain or mask it instead", number);
    if (gpu->used > 0)
        return REFUSE(why, EBUSY, "GPU %u is still held; release its sessions first", number);
    int error = store_durably(&alloc->store, number, NULL, now, why);
    if (error)
        return error;
    gpu_delete(&alloc->host, number);
    gpus_refresh(&alloc->host);
    return 0;
}
