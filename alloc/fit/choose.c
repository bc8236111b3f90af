/* Which of the GPUs that could serve a demand it gets. */
#include "alloc/model/model.h"
#include "alloc/place/placement.h"
#include "fit.h"

/* Scratch space for two topologies. On the stack, every request would touch all of its pages. */
static struct link scratch_links[2][GPU_MAX * GPU_MAX];

static struct topology topology_of(const struct host *host, struct gpu_set gpus, struct link *links)
{
    size_t indices[GPU_MAX], count = 0;
    FOR_EACH_GPU(number, gpus)
        indices[count++] = (size_t)host->gpus[number]->inventory_index;
    for (size_t a = 0; a < count; a++)
        for (size_t b = 0; b < count; b++)
            links[a * count + b] = inventory_link(host->inventory, indices[a], indices[b]);
    return (struct topology){.count = count, .links = links};
}

static struct gpu_set best_of_model(const struct host *host, struct gpu_set model, size_t wanted)
{
    bool chosen[GPU_MAX];
    struct topology topology = topology_of(host, model, scratch_links[0]);
    place_whole_gpus(&topology, wanted, chosen);
    struct gpu_set best = {0};
    size_t index = 0;
    FOR_EACH_GPU(number, model)
        if (chosen[index++])
            gpu_set_add(&best, number);
    return best;
}

static int compare_sets(const struct host *host, struct gpu_set a, struct gpu_set b)
{
    struct topology first = topology_of(host, a, scratch_links[0]);
    struct topology second = topology_of(host, b, scratch_links[1]);
    return compare_connection(&first, &second);
}

/* Between equally good sets, the model with fewer free GPUs leaves the larger group whole. */
static struct gpu_set best_connected(const struct host *host, struct gpu_set gpus, size_t wanted)
{
    struct gpu_set best = {0};
    unsigned best_free = 0;
    FOR_EACH_GPU(first, gpus) {
        struct gpu_set model = gpu_set_and(gpus, host->gpus[first]->same_model);
        gpus = gpu_set_minus(gpus, model);
        if (gpu_set_count(model) < wanted)
            continue;
        struct gpu_set chosen = best_of_model(host, model, wanted);
        int order = best_free ? compare_sets(host, chosen, best) : -1;
        if (order < 0 || (order == 0 && gpu_set_count(model) < best_free)) {
            best = chosen;
            best_free = gpu_set_count(model);
        }
    }
    return best;
}

static uint64_t clutter_of(const struct host *host, struct gpu_set gpus)
{
    uint64_t bytes = 0;
    FOR_EACH_GPU(number, gpu_set_and(gpus, host->cluttered))
        bytes += host->gpus[number]->clutter;
    return bytes;
}

/* Does without the GPUs that have most on them, for as long as the rest are as well connected. */
static void choose_whole(const struct host *host, const struct demand *demand, struct gpu_set gpus,
                         struct slot_map *grant)
{
    struct gpu_set best = best_connected(host, gpus, demand->amount), chosen = best;
    uint8_t numbers[GPU_MAX];
    size_t count = fit_list_gpus(host, gpu_set_and(gpus, host->cluttered), true, numbers);
    while (count-- > 0 && clutter_of(host, best) > 0) {
        struct gpu_set rest = gpu_set_minus(gpus, gpu_set_of(numbers[count]));
        struct gpu_set other = gpu_set_has(chosen, numbers[count])
                                   ? best_connected(host, rest, demand->amount)
                                   : chosen;
        if (gpu_set_empty(other) || compare_sets(host, other, best) > 0)
            continue;
        gpus = rest;
        chosen = other;
        best = clutter_of(host, chosen) < clutter_of(host, best) ? chosen : best;
    }
    FOR_EACH_GPU(number, best)
        grant->slots[number] = host->gpus[number]->slot_count;
}

/* GPUs may differ in their slot counts, so what is left over is compared as a part of the GPU. */
static void choose_share(const struct host *host, const struct demand *demand, struct gpu_set gpus,
                         const struct slot_map *free, struct slot_map *grant)
{
    unsigned best = GPU_MAX;
    uint64_t best_rank = UINT64_MAX;
    FOR_EACH_GPU(number, gpus) {
        const struct gpu *gpu = host->gpus[number];
        uint64_t size = fit_least_slots(demand, gpu) * WHOLE_GPU / gpu->slot_count;
        uint64_t room = fit_room(demand, gpu, free) * WHOLE_GPU / gpu->slot_count;
        /* First the GPU that rounds the share up least: a quarter should not cost a whole GPU. */
        uint64_t rank = size << 32 | (demand->policy == POLICY_PACK ? room : WHOLE_GPU - room);
        if (rank < best_rank || (rank == best_rank && gpu->clutter < host->gpus[best]->clutter)) {
            best = number;
            best_rank = rank;
        }
    }
    if (best < GPU_MAX)
        grant->slots[best] = (unsigned)fit_least_slots(demand, host->gpus[best]);
}

static bool choose_among(const struct host *host, const struct demand *demand, struct gpu_set gpus,
                         const struct slot_map *free, uint64_t budget, struct slot_map *grant)
{
    if (demand->kind == REQUEST_SLOTS)
        return fit_divide(host, demand, gpus, free, budget, grant);
    gpus = fit_usable(host, demand, gpus, free, budget);
    if (gpu_set_empty(gpus))
        return false;
    *grant = (struct slot_map){0};
    if (demand->kind == REQUEST_WHOLE)
        choose_whole(host, demand, gpus, grant);
    else
        choose_share(host, demand, gpus, free, grant);
    return true;
}

/* The GPUs on which the grant's slots would lack some of their memory. */
static struct gpu_set short_of_memory(const struct host *host, const struct slot_map *free,
                                      const struct slot_map *grant)
{
    struct gpu_set gpus = {0};
    FOR_EACH_GPU(number, host->cluttered) {
        const struct gpu *gpu = host->gpus[number];
        if (gpu_free_memory(gpu, free->slots[number], free->last_serial, false) <
            gpu->device.memory * grant->slots[number] / gpu->slot_count)
            gpu_set_add(&gpus, number);
    }
    return gpus;
}

/* Slots that lack some of their memory are given only if there are no others. */
static bool choose_by_memory(const struct host *host, const struct demand *demand,
                             struct gpu_set gpus, const struct slot_map *free, uint64_t budget,
                             struct slot_map *grant)
{
    if (!choose_among(host, demand, gpus, free, budget, grant))
        return false;
    for (struct slot_map other; demand->kind != REQUEST_WHOLE; *grant = other) {
        struct gpu_set tight = short_of_memory(host, free, grant);
        gpus = gpu_set_minus(gpus, tight);
        if (gpu_set_empty(tight) || !choose_among(host, demand, gpus, free, budget, &other))
            break;
    }
    return true;
}

enum { RANKS = 8 };

/* Lower is better. A card comes before an APU, either before a display card, and the usual
 * integrated graphics last, as do MIG instances together: a process can use only one. Within each
 * of these, a GPU whose driver gives errors comes after the others. */
static unsigned rank_of(const struct demand *demand, const struct gpu *gpu)
{
    unsigned kind = 2 * !is_accelerator(&gpu->device) + gpu->device.integrated;
    if (demand->kind == REQUEST_WHOLE && demand->amount > 1 && is_mig_instance(&gpu->device))
        kind = 3;
    return 2 * kind + gpu_has_fault(gpu);
}

bool fit_choose(const struct host *host, const struct demand *demand, struct gpu_set gpus,
                const struct slot_map *free, uint64_t budget, struct slot_map *grant)
{
    struct gpu_set of_rank[RANKS] = {0}, tried = {0};
    FOR_EACH_GPU(number, gpus)
        gpu_set_add(&of_rank[rank_of(demand, host->gpus[number])], number);
    for (unsigned rank = 0; rank < RANKS; rank++) {
        tried = gpu_set_or(tried, of_rank[rank]);
        if (!gpu_set_empty(of_rank[rank]) &&
            choose_by_memory(host, demand, tried, free, budget, grant))
            return true;
    }
    return false;
}
