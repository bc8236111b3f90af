#include "fit.h"

#include "gpus.h"
#include "placement.h"
#include "rules.h"

#include <ctype.h>

#define EMPTY_HOST UINT64_C(0)
#define AS_IT_IS UINT64_MAX

static void keep_letters_and_digits(const char *text, char *kept)
{
    for (; *text; text++)
        if (isalnum((unsigned char)*text))
            *kept++ = *text;
    *kept = '\0';
}

/* A word cannot hold blanks, so model=rx7900 and model=RX-7900 both find "Radeon RX 7900 XTX". */
static bool model_matches(const struct demand *demand, const struct device *device)
{
    char wanted[sizeof(demand->model)], model[sizeof(device->model)];
    keep_letters_and_digits(demand->model, wanted);
    keep_letters_and_digits(device->model, model);
    return *wanted && strcasestr(model, wanted);
}

/* The fewest slots that offer the demanded memory; more than there are if none do. A driver keeps
 * a little for itself, so a size in whole gigabytes also matches a card that is sold as that. */
static uint64_t slots_for_memory(const struct demand *demand, const struct gpu *gpu)
{
    uint64_t memory = gpu->device.memory;
    if (demand->memory == 0)
        return 1;
    if (memory == 0)
        return UINT64_MAX;
    if (demand->memory % GIB == 0 && roundup(memory, GIB) - memory <= memory / 200)
        memory = roundup(memory, GIB);
    return howmany(demand->memory * gpu->slot_count, memory);
}

/* The fewest slots that the demand takes of a GPU, if it takes any. */
static uint64_t least_slots(const struct demand *demand, const struct gpu *gpu)
{
    if (demand->kind == REQUEST_WHOLE)
        return gpu->slot_count;
    if (demand->kind == REQUEST_SHARE)
        return howmany(demand->amount * gpu->slot_count, WHOLE_GPU);
    return slots_for_memory(demand, gpu);
}

static bool passes_filters(const struct demand *demand, const struct gpu *gpu)
{
    const struct device *device = &gpu->device;
    uint64_t most_slots = demand->kind == REQUEST_SLOTS ? MIN(demand->amount, gpu->slot_count)
                                                        : least_slots(demand, gpu);
    return (demand->vendor < 0 || demand->vendor == (int)device->vendor) &&
           (demand->numa < 0 || demand->numa == device->numa) &&
           (!*demand->arch || strcasecmp(demand->arch, device->arch) == 0) &&
           (!*demand->model || model_matches(demand, device)) &&
           slots_for_memory(demand, gpu) <= most_slots;
}

struct gpu_set fit_matching(const struct alloc *alloc, const struct demand *demand,
                            const struct identity *who)
{
    bool named = !gpu_set_empty(demand->on);
    struct gpu_set matching = {0};
    FOR_EACH_GPU(number, named ? gpu_set_and(demand->on, alloc->offered) : alloc->offered) {
        const struct gpu *gpu = alloc->gpus[number];
        if (rules_allow_gpu(gpu, who, named) && passes_filters(demand, gpu))
            gpu_set_add(&matching, number);
    }
    return matching;
}

static unsigned room_of(const struct gpu *gpu, uint64_t stamp)
{
    if (stamp == EMPTY_HOST || gpu->used == 0)
        return gpu->slot_count;
    if (stamp == AS_IT_IS)
        return gpu->slot_count - gpu->used;
    unsigned room = 0;
    for (unsigned slot = 0; slot < gpu->slot_count; slot++)
        room += !gpu->holders[slot] || gpu->stamps[slot] > stamp;
    return room;
}

static bool divide_slots(const struct alloc *alloc, const struct demand *demand,
                         struct gpu_set gpus, uint64_t stamp, struct grant *grant)
{
    struct slot_offer offers[GPU_MAX];
    unsigned taken[GPU_MAX];
    size_t count = 0;
    FOR_EACH_GPU(number, gpus) {
        const struct gpu *gpu = alloc->gpus[number];
        offers[count++] = (struct slot_offer){.room = room_of(gpu, stamp),
                                              .total = gpu->slot_count,
                                              .least = (unsigned)least_slots(demand, gpu)};
    }
    if (count == 0 || demand->amount > count * SLOTS_MAX ||
        !place_slots(offers, count, (unsigned)demand->amount, demand->policy, taken))
        return false;
    *grant = (struct grant){0};
    count = 0;
    FOR_EACH_GPU(number, gpus)
        grant->slots[number] = taken[count++];
    return true;
}

/* Those of `gpus` that could be part of a grant; empty if there can be none. */
static struct gpu_set usable(const struct alloc *alloc, const struct demand *demand,
                             struct gpu_set gpus, uint64_t stamp)
{
    FOR_EACH_GPU(number, gpus)
        if (room_of(alloc->gpus[number], stamp) < least_slots(demand, alloc->gpus[number]))
            gpu_set_remove(&gpus, number);
    if (demand->kind == REQUEST_SLOTS) {
        /* Every policy finds a division if there is one, and this one finds it fastest. */
        struct demand any_way = *demand;
        any_way.policy = POLICY_FILL;
        struct grant unused;
        return divide_slots(alloc, &any_way, gpus, stamp, &unused) ? gpus : (struct gpu_set){0};
    }
    if (demand->kind == REQUEST_WHOLE && demand->amount > 1)
        FOR_EACH_GPU(number, gpus)
            if (gpu_set_count(gpu_set_and(gpus, alloc->gpus[number]->same_model)) < demand->amount)
                gpu_set_remove(&gpus, number);
    return gpus;
}

bool fit_exists(const struct alloc *alloc, const struct demand *demand, struct gpu_set gpus,
                uint64_t stamp)
{
    return !gpu_set_empty(usable(alloc, demand, gpus, stamp));
}

/* What whole GPUs or a share cost on GPUs like this one. */
static uint64_t cost_on(const struct demand *demand, const struct gpu *gpu)
{
    uint64_t gpus = demand->kind == REQUEST_WHOLE ? demand->amount : 1;
    return gpus * least_slots(demand, gpu) * gpu_slot_weight(gpu);
}

static unsigned by_slot_weight(const struct alloc *alloc, struct gpu_set gpus, bool heaviest)
{
    unsigned best = gpu_set_next(gpus, 0);
    FOR_EACH_GPU(number, gpus) {
        uint32_t weight = gpu_slot_weight(alloc->gpus[number]);
        uint32_t best_weight = gpu_slot_weight(alloc->gpus[best]);
        if (heaviest ? weight >= best_weight : weight < best_weight)
            best = number;
    }
    return best;
}

static uint64_t least_cost(const struct alloc *alloc, const struct demand *demand,
                           struct gpu_set gpus)
{
    if (demand->kind != REQUEST_SLOTS) {
        uint64_t least = UINT64_MAX;
        FOR_EACH_GPU(number, gpus)
            least = MIN(least, cost_on(demand, alloc->gpus[number]));
        return least;
    }
    uint64_t cost = 0;
    for (uint64_t left = demand->amount; left > 0 && !gpu_set_empty(gpus);) {
        const struct gpu *gpu = alloc->gpus[by_slot_weight(alloc, gpus, false)];
        cost += MIN(left, gpu->slot_count) * gpu_slot_weight(gpu);
        left -= MIN(left, gpu->slot_count);
        gpu_set_remove(&gpus, gpu->number);
    }
    return cost;
}

struct plan fit_plan(const struct alloc *alloc, const struct demand *demand,
                     const struct identity *who)
{
    struct plan plan;
    plan.possible = usable(alloc, demand, fit_matching(alloc, demand, who), EMPTY_HOST);
    plan.serviceable =
        usable(alloc, demand, gpu_set_minus(plan.possible, alloc->suspended), EMPTY_HOST);
    plan.least_cost = least_cost(alloc, demand, plan.possible);
    return plan;
}

static struct topology topology_of(const struct alloc *alloc, struct gpu_set gpus,
                                   struct link *links)
{
    size_t indices[GPU_MAX], count = 0;
    FOR_EACH_GPU(number, gpus)
        indices[count++] = (size_t)alloc->gpus[number]->inventory_index;
    for (size_t a = 0; a < count; a++)
        for (size_t b = 0; b < count; b++)
            links[a * count + b] = inventory_link(alloc->inventory, indices[a], indices[b]);
    return (struct topology){.count = count, .links = links};
}

static struct gpu_set best_of_model(struct alloc *alloc, struct gpu_set model, size_t wanted)
{
    bool chosen[GPU_MAX];
    struct topology topology = topology_of(alloc, model, alloc->links[0]);
    place_whole_gpus(&topology, wanted, chosen);
    struct gpu_set best = {0};
    size_t index = 0;
    FOR_EACH_GPU(number, model)
        if (chosen[index++])
            gpu_set_add(&best, number);
    return best;
}

static int compare_sets(struct alloc *alloc, struct gpu_set a, struct gpu_set b)
{
    struct topology first = topology_of(alloc, a, alloc->links[0]);
    struct topology second = topology_of(alloc, b, alloc->links[1]);
    return compare_connection(&first, &second);
}

/* Between equally good sets, the model with fewer free GPUs leaves the larger group whole. */
static void choose_whole(struct alloc *alloc, const struct demand *demand, struct gpu_set gpus,
                         struct grant *grant)
{
    struct gpu_set best = {0};
    unsigned best_free = 0;
    FOR_EACH_GPU(first, gpus) {
        struct gpu_set model = gpu_set_and(gpus, alloc->gpus[first]->same_model);
        struct gpu_set chosen = best_of_model(alloc, model, demand->amount);
        int order = best_free ? compare_sets(alloc, chosen, best) : -1;
        if (order < 0 || (order == 0 && gpu_set_count(model) < best_free)) {
            best = chosen;
            best_free = gpu_set_count(model);
        }
        gpus = gpu_set_minus(gpus, model);
    }
    FOR_EACH_GPU(number, best)
        grant->slots[number] = alloc->gpus[number]->slot_count;
}

/* GPUs may differ in their slot counts, so what is left over is compared as a part of the GPU. */
static void choose_share(const struct alloc *alloc, const struct demand *demand,
                         struct gpu_set gpus, struct grant *grant)
{
    unsigned best = GPU_MAX;
    uint64_t best_rank = UINT64_MAX;
    FOR_EACH_GPU(number, gpus) {
        const struct gpu *gpu = alloc->gpus[number];
        uint64_t size = least_slots(demand, gpu) * WHOLE_GPU / gpu->slot_count;
        uint64_t room = room_of(gpu, AS_IT_IS) * WHOLE_GPU / gpu->slot_count;
        /* First the GPU that rounds the share up least: a quarter should not cost a whole GPU. */
        uint64_t rank = size << 32 | (demand->policy == POLICY_PACK ? room : WHOLE_GPU - room);
        if (rank < best_rank) {
            best = number;
            best_rank = rank;
        }
    }
    if (best < GPU_MAX)
        grant->slots[best] = (unsigned)least_slots(demand, alloc->gpus[best]);
}

static bool choose_slots(const struct alloc *alloc, const struct demand *demand,
                         struct gpu_set gpus, uint64_t budget, struct grant *grant)
{
    while (divide_slots(alloc, demand, gpus, AS_IT_IS, grant)) {
        uint64_t cost = 0;
        FOR_EACH_GPU(number, gpus)
            cost += (uint64_t)grant->slots[number] * gpu_slot_weight(alloc->gpus[number]);
        if (cost <= budget)
            return true;
        gpu_set_remove(&gpus, by_slot_weight(alloc, gpus, true));
    }
    return false;
}

bool fit_choose(struct alloc *alloc, const struct demand *demand, struct gpu_set gpus,
                uint64_t budget, struct grant *grant)
{
    gpus = gpu_set_and(gpus, alloc->with_room);
    if (demand->kind == REQUEST_SLOTS)
        return choose_slots(alloc, demand, gpus, budget, grant);

    FOR_EACH_GPU(number, gpus)
        if (cost_on(demand, alloc->gpus[number]) > budget)
            gpu_set_remove(&gpus, number);
    gpus = usable(alloc, demand, gpus, AS_IT_IS);
    if (gpu_set_empty(gpus))
        return false;
    *grant = (struct grant){0};
    if (demand->kind == REQUEST_WHOLE)
        choose_whole(alloc, demand, gpus, grant);
    else
        choose_share(alloc, demand, gpus, grant);
    return true;
}
