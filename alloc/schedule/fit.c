#include "fit.h"

#include "alloc/model/gpus.h"
#include "alloc/model/rules.h"
#include "alloc/place/placement.h"

#include <ctype.h>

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

/* What whole GPUs or a share cost on GPUs like this one. */
static uint64_t cost_on(const struct demand *demand, const struct gpu *gpu)
{
    uint64_t gpus = demand->kind == REQUEST_WHOLE ? demand->amount : 1;
    return gpus * least_slots(demand, gpu) * gpu_slot_weight(gpu);
}

static uint64_t cost_of(const struct alloc *alloc, const struct grant *grant)
{
    uint64_t cost = 0;
    FOR_EACH_GPU(number, alloc->offered)
        cost += (uint64_t)grant->slots[number] * gpu_slot_weight(alloc->gpus[number]);
    return cost;
}

static const struct gpu *with_lightest_slots(const struct alloc *alloc, struct gpu_set gpus)
{
    const struct gpu *best = alloc->gpus[gpu_set_next(gpus, 0)];
    FOR_EACH_GPU(number, gpus)
        if (gpu_slot_weight(alloc->gpus[number]) < gpu_slot_weight(best))
            best = alloc->gpus[number];
    return best;
}

/* For when the policy's division is more than the quota allows. */
static bool divide_cheaply(const struct alloc *alloc, const struct demand *demand,
                           struct gpu_set gpus, uint64_t stamp, struct grant *grant)
{
    uint64_t left = demand->amount;
    *grant = (struct grant){0};
    while (left > 0 && !gpu_set_empty(gpus)) {
        const struct gpu *gpu = with_lightest_slots(alloc, gpus);
        uint64_t taken = MIN(left, room_of(gpu, stamp));
        grant->slots[gpu->number] = taken >= least_slots(demand, gpu) ? (unsigned)taken : 0;
        left -= grant->slots[gpu->number];
        gpu_set_remove(&gpus, gpu->number);
    }
    return left == 0;
}

static bool divide_within(const struct alloc *alloc, const struct demand *demand,
                          struct gpu_set gpus, uint64_t stamp, uint64_t budget, struct grant *grant)
{
    return divide_slots(alloc, demand, gpus, stamp, grant) &&
           (cost_of(alloc, grant) <= budget ||
            (divide_cheaply(alloc, demand, gpus, stamp, grant) && cost_of(alloc, grant) <= budget));
}

struct gpu_set fit_usable(const struct alloc *alloc, const struct demand *demand,
                          struct gpu_set gpus, uint64_t stamp, uint64_t budget)
{
    FOR_EACH_GPU(number, gpus) {
        const struct gpu *gpu = alloc->gpus[number];
        if (room_of(gpu, stamp) < least_slots(demand, gpu) ||
            (demand->kind != REQUEST_SLOTS && cost_on(demand, gpu) > budget))
            gpu_set_remove(&gpus, number);
    }
    if (demand->kind == REQUEST_SLOTS) {
        /* Where cost is no object, any policy tells whether there is a way, and this one fastest.
         */
        struct demand tried = *demand;
        tried.policy = budget == NO_QUOTA ? POLICY_FILL : demand->policy;
        struct grant unused;
        return divide_within(alloc, &tried, gpus, stamp, budget, &unused) ? gpus
                                                                          : (struct gpu_set){0};
    }
    if (demand->kind == REQUEST_WHOLE && demand->amount > 1)
        FOR_EACH_GPU(number, gpus)
            if (gpu_set_count(gpu_set_and(gpus, alloc->gpus[number]->same_model)) < demand->amount)
                gpu_set_remove(&gpus, number);
    return gpus;
}

static uint64_t least_cost(const struct alloc *alloc, const struct demand *demand,
                           struct gpu_set gpus)
{
    uint64_t least = UINT64_MAX;
    struct grant grant;
    if (demand->kind != REQUEST_SLOTS) {
        FOR_EACH_GPU(number, gpus)
            least = MIN(least, cost_on(demand, alloc->gpus[number]));
        return least;
    }
    if (divide_cheaply(alloc, demand, gpus, EMPTY_HOST, &grant))
        least = cost_of(alloc, &grant);
    /* Only a least number of slots for each GPU can lead the cheap way astray. */
    if (demand->memory && divide_slots(alloc, demand, gpus, EMPTY_HOST, &grant))
        least = MIN(least, cost_of(alloc, &grant));
    return least;
}

/* A larger slot count applies once its GPU is empty, and the plan is then made anew. */
static bool has_slots_to_come(const struct alloc *alloc, const struct demand *demand,
                              struct gpu_set gpus)
{
    uint64_t now = 0, to_come = 0;
    FOR_EACH_GPU(number, gpus) {
        now += alloc->gpus[number]->slot_count;
        to_come += alloc->gpus[number]->configured_slots;
    }
    return demand->kind == REQUEST_SLOTS && now < demand->amount && demand->amount <= to_come;
}

struct plan fit_plan(const struct alloc *alloc, const struct demand *demand,
                     const struct identity *who)
{
    struct gpu_set matching = fit_matching(alloc, demand, who);
    if (has_slots_to_come(alloc, demand, matching))
        return (struct plan){.possible = matching};
    struct plan plan;
    plan.possible = fit_usable(alloc, demand, matching, EMPTY_HOST, NO_QUOTA);
    plan.serviceable = fit_usable(alloc, demand, gpu_set_minus(plan.possible, alloc->suspended),
                                  EMPTY_HOST, NO_QUOTA);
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

/* Whoever asks for just a GPU means a card, if one is free. */
static struct gpu_set without_integrated(const struct alloc *alloc, struct gpu_set gpus)
{
    struct gpu_set cards = gpus;
    FOR_EACH_GPU(number, gpus)
        if (alloc->gpus[number]->device.integrated)
            gpu_set_remove(&cards, number);
    return gpu_set_empty(cards) ? gpus : cards;
}

bool fit_choose(struct alloc *alloc, const struct demand *demand, struct gpu_set gpus,
                uint64_t budget, struct grant *grant)
{
    gpus = gpu_set_minus(gpu_set_and(gpus, alloc->with_room), alloc->busy);
    if (demand->kind == REQUEST_SLOTS)
        return divide_within(alloc, demand, gpus, AS_IT_IS, budget, grant);
    gpus = without_integrated(alloc, fit_usable(alloc, demand, gpus, AS_IT_IS, budget));
    if (gpu_set_empty(gpus))
        return false;
    *grant = (struct grant){0};
    if (demand->kind == REQUEST_WHOLE)
        choose_whole(alloc, demand, gpus, grant);
    else
        choose_share(alloc, demand, gpus, grant);
    return true;
}
