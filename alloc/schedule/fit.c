#include "fit.h"

#include "alloc/model/model.h"
#include "alloc/place/placement.h"

#include <ctype.h>

struct slot_map free_slots(const struct host *host)
{
    struct slot_map free = {0};
    FOR_EACH_GPU(number, host->offered)
        free.slots[number] = host->gpus[number]->slot_count - host->gpus[number]->used;
    return free;
}

struct slot_map free_slots_ignoring_grants_after(const struct host *host, struct gpu_set gpus,
                                                 uint64_t serial)
{
    struct slot_map free = {0};
    FOR_EACH_GPU(number, gpus) {
        const struct gpu *gpu = host->gpus[number];
        for (unsigned slot = 0; slot < gpu->slot_count; slot++)
            free.slots[number] += !gpu->holders[slot] || gpu->serials[slot] > serial;
    }
    return free;
}

static void keep_letters_and_digits(const char *text, char *kept)
{
    for (; *text; text++)
        if (isalnum((unsigned char)*text))
            *kept++ = *text;
    *kept = '\0';
}

/* A word cannot hold blanks, so model=rx7900 and model=RX-7900 both find "Radeon RX 7900 XTX". */
static bool model_matches(const struct demand *demand, const char *name)
{
    char wanted[sizeof(demand->model)], model[sizeof(((struct device *)NULL)->model)];
    keep_letters_and_digits(demand->model, wanted);
    keep_letters_and_digits(name, model);
    return *wanted && strcasestr(model, wanted);
}

/* A CUDA process can use only one MIG instance, so one comes with others only if it is named: by
 * on=, or by a model= that its card does not match. */
static bool must_serve_alone(const struct demand *demand, const struct device *device)
{
    if (!is_mig_instance(device) || !gpu_set_empty(demand->on))
        return false;
    char card[sizeof(device->model)];
    SET_TEXT(card, device->model);
    char *profile = strstr(card, " MIG ");
    if (profile)
        *profile = '\0';
    return !*demand->model || model_matches(demand, card);
}

/* The fewest slots that offer the demanded memory; more than there are if none do. A driver keeps
 * a little for itself, so a size in whole gigabytes also matches a card that is just below it. */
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
    uint64_t least = slots_for_memory(demand, gpu);
    return must_serve_alone(demand, &gpu->device) ? MAX(least, demand->amount) : least;
}

static bool passes_filters(const struct demand *demand, const struct gpu *gpu)
{
    const struct device *device = &gpu->device;
    uint64_t most_slots = demand->kind == REQUEST_SLOTS ? MIN(demand->amount, gpu->slot_count)
                                                        : least_slots(demand, gpu);
    bool needs_others = demand->kind != REQUEST_SHARE &&
                        demand->amount > (demand->kind == REQUEST_SLOTS ? gpu->slot_count : 1);
    return (demand->vendor < 0 || demand->vendor == (int)device->vendor) &&
           (demand->numa < 0 || demand->numa == device->numa) &&
           (!*demand->arch || strcasecmp(demand->arch, device->arch) == 0) &&
           (!*demand->model || model_matches(demand, device->model)) &&
           slots_for_memory(demand, gpu) <= most_slots &&
           !(needs_others && must_serve_alone(demand, device));
}

struct gpu_set fit_matching(const struct host *host, const struct demand *demand,
                            const struct identity *who)
{
    bool named = !gpu_set_empty(demand->on);
    struct gpu_set matching = {0};
    FOR_EACH_GPU(number, named ? gpu_set_and(demand->on, host->offered) : host->offered) {
        const struct gpu *gpu = host->gpus[number];
        if (rules_allow_gpu(gpu, who, named) && passes_filters(demand, gpu))
            gpu_set_add(&matching, number);
    }
    return matching;
}

/* The free slots, as far as their memory is really free. Without memory=, half of a slot's will do,
 * or a desktop would cost a GPU its last slot; and a whole GPU is taken as it is. */
static unsigned room_of(const struct demand *demand, const struct gpu *gpu,
                        const struct slot_map *free)
{
    if (free == EMPTY_HOST)
        return gpu->slot_count;
    unsigned room = free->slots[gpu->number];
    if (!gpu->lost_memory || (!demand->memory && demand->kind == REQUEST_WHOLE))
        return room;
    uint64_t bytes = gpu_free_memory(gpu, room);
    if (demand->memory)
        return bytes >= demand->memory ? room : 0;
    return (unsigned)MIN(room, 2 * bytes * gpu->slot_count / gpu->device.memory);
}

bool fit_lacks_memory(const struct demand *demand, const struct gpu *gpu,
                      const struct slot_map *free)
{
    uint64_t slots = free->slots[gpu->number], least = least_slots(demand, gpu);
    uint64_t wanted = demand->kind == REQUEST_SLOTS ? MIN(slots, demand->amount) : least;
    return slots >= least && room_of(demand, gpu, free) < wanted;
}

static int least_clutter_first(const void *left, const void *right, void *host)
{
    const struct gpu *a = ((const struct host *)host)->gpus[*(const uint8_t *)left];
    const struct gpu *b = ((const struct host *)host)->gpus[*(const uint8_t *)right];
    return a->clutter != b->clutter ? COMPARE(a->clutter, b->clutter)
                                    : COMPARE(a->number, b->number);
}

/* Lists the GPUs by number; with `by_clutter`, those with least on them first. Returns how many. */
static size_t list_gpus(const struct host *host, struct gpu_set gpus, bool by_clutter,
                        uint8_t numbers[GPU_MAX])
{
    size_t count = 0;
    FOR_EACH_GPU(number, gpus)
        numbers[count++] = (uint8_t)number;
    if (by_clutter && !gpu_set_empty(gpu_set_and(gpus, host->cluttered)))
        qsort_r(numbers, count, sizeof(*numbers), least_clutter_first, (void *)host);
    return count;
}

static bool divide_slots(const struct host *host, const struct demand *demand, struct gpu_set gpus,
                         const struct slot_map *free, struct slot_map *grant)
{
    struct slot_offer offers[GPU_MAX];
    unsigned taken[GPU_MAX];
    uint8_t numbers[GPU_MAX];
    size_t count = list_gpus(host, gpus, free != EMPTY_HOST, numbers);
    for (size_t i = 0; i < count; i++) {
        const struct gpu *gpu = host->gpus[numbers[i]];
        offers[i] = (struct slot_offer){.room = room_of(demand, gpu, free),
                                        .total = gpu->slot_count,
                                        .least = (unsigned)least_slots(demand, gpu)};
    }
    if (count == 0 || demand->amount > count * SLOTS_MAX ||
        !place_slots(offers, count, (unsigned)demand->amount, demand->policy, taken))
        return false;
    *grant = (struct slot_map){0};
    for (size_t i = 0; i < count; i++)
        grant->slots[numbers[i]] = taken[i];
    return true;
}

/* What whole GPUs or a share cost on GPUs like this one. */
static uint64_t cost_on(const struct demand *demand, const struct gpu *gpu)
{
    uint64_t gpus = demand->kind == REQUEST_WHOLE ? demand->amount : 1;
    return gpus * least_slots(demand, gpu) * gpu_slot_weight(gpu);
}

static uint64_t cost_of(const struct host *host, const struct slot_map *grant)
{
    uint64_t cost = 0;
    FOR_EACH_GPU(number, host->offered)
        cost += (uint64_t)grant->slots[number] * gpu_slot_weight(host->gpus[number]);
    return cost;
}

static const struct gpu *with_lightest_slots(const struct host *host, struct gpu_set gpus)
{
    const struct gpu *best = host->gpus[gpu_set_next(gpus, 0)];
    FOR_EACH_GPU(number, gpus)
        if (gpu_slot_weight(host->gpus[number]) < gpu_slot_weight(best))
            best = host->gpus[number];
    return best;
}

/* Takes the slots that count least towards a quota, for when the policy's choice costs too much. */
static bool divide_cheaply(const struct host *host, const struct demand *demand,
                           struct gpu_set gpus, const struct slot_map *free, struct slot_map *grant)
{
    uint64_t left = demand->amount;
    *grant = (struct slot_map){0};
    while (left > 0 && !gpu_set_empty(gpus)) {
        const struct gpu *gpu = with_lightest_slots(host, gpus);
        uint64_t taken = MIN(left, room_of(demand, gpu, free));
        grant->slots[gpu->number] = taken >= least_slots(demand, gpu) ? (unsigned)taken : 0;
        left -= grant->slots[gpu->number];
        gpu_set_remove(&gpus, gpu->number);
    }
    return left == 0;
}

static bool divide_within(const struct host *host, const struct demand *demand, struct gpu_set gpus,
                          const struct slot_map *free, uint64_t budget, struct slot_map *grant)
{
    return divide_slots(host, demand, gpus, free, grant) &&
           (cost_of(host, grant) <= budget ||
            (divide_cheaply(host, demand, gpus, free, grant) && cost_of(host, grant) <= budget));
}

struct gpu_set fit_usable(const struct host *host, const struct demand *demand, struct gpu_set gpus,
                          const struct slot_map *free, uint64_t budget)
{
    FOR_EACH_GPU(number, gpus) {
        const struct gpu *gpu = host->gpus[number];
        if (room_of(demand, gpu, free) < least_slots(demand, gpu) ||
            (demand->kind != REQUEST_SLOTS && cost_on(demand, gpu) > budget))
            gpu_set_remove(&gpus, number);
    }
    if (demand->kind == REQUEST_SLOTS) {
        /* Without a quota all policies agree on whether there is a way, and `fill` is fastest. */
        struct demand tried = *demand;
        tried.policy = budget == NO_QUOTA ? POLICY_FILL : demand->policy;
        struct slot_map unused;
        return divide_within(host, &tried, gpus, free, budget, &unused) ? gpus
                                                                        : (struct gpu_set){0};
    }
    if (demand->kind == REQUEST_WHOLE && demand->amount > 1)
        FOR_EACH_GPU(number, gpus)
            if (gpu_set_count(gpu_set_and(gpus, host->gpus[number]->same_model)) < demand->amount)
                gpu_set_remove(&gpus, number);
    return gpus;
}

static uint64_t least_cost(const struct host *host, const struct demand *demand,
                           struct gpu_set gpus)
{
    uint64_t least = UINT64_MAX;
    struct slot_map grant;
    if (demand->kind != REQUEST_SLOTS) {
        FOR_EACH_GPU(number, gpus)
            least = MIN(least, cost_on(demand, host->gpus[number]));
        return least;
    }
    if (divide_cheaply(host, demand, gpus, EMPTY_HOST, &grant))
        least = cost_of(host, &grant);
    /* With memory=, a GPU gives several slots or none. Taking the cheapest first can then miss a
     * division that exists. */
    if (demand->memory && divide_slots(host, demand, gpus, EMPTY_HOST, &grant))
        least = MIN(least, cost_of(host, &grant));
    return least;
}

/* Whether the demand fits only under a larger slot count, which applies once its GPU is empty. */
static bool has_slots_to_come(const struct host *host, const struct demand *demand,
                              struct gpu_set gpus)
{
    uint64_t now = 0, to_come = 0;
    FOR_EACH_GPU(number, gpus) {
        now += host->gpus[number]->slot_count;
        to_come += host->gpus[number]->configured_slots;
    }
    return demand->kind == REQUEST_SLOTS && now < demand->amount && demand->amount <= to_come;
}

struct plan fit_plan(const struct host *host, const struct demand *demand,
                     const struct identity *who)
{
    struct gpu_set matching = fit_matching(host, demand, who);
    struct plan plan = {.generation = host->generation, .possible = matching};
    if (has_slots_to_come(host, demand, matching))
        return plan;
    plan.possible = fit_usable(host, demand, matching, EMPTY_HOST, NO_QUOTA);
    plan.serviceable = fit_usable(host, demand, gpu_set_minus(plan.possible, host->suspended),
                                  EMPTY_HOST, NO_QUOTA);
    plan.least_cost = least_cost(host, demand, plan.possible);
    return plan;
}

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
    size_t count = list_gpus(host, gpu_set_and(gpus, host->cluttered), true, numbers);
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
        uint64_t size = least_slots(demand, gpu) * WHOLE_GPU / gpu->slot_count;
        uint64_t room = room_of(demand, gpu, free) * WHOLE_GPU / gpu->slot_count;
        /* First the GPU that rounds the share up least: a quarter should not cost a whole GPU. */
        uint64_t rank = size << 32 | (demand->policy == POLICY_PACK ? room : WHOLE_GPU - room);
        if (rank < best_rank || (rank == best_rank && gpu->clutter < host->gpus[best]->clutter)) {
            best = number;
            best_rank = rank;
        }
    }
    if (best < GPU_MAX)
        grant->slots[best] = (unsigned)least_slots(demand, host->gpus[best]);
}

static bool choose_among(const struct host *host, const struct demand *demand, struct gpu_set gpus,
                         const struct slot_map *free, uint64_t budget, struct slot_map *grant)
{
    if (demand->kind == REQUEST_SLOTS)
        return divide_within(host, demand, gpus, free, budget, grant);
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
        if (gpu_free_memory(gpu, free->slots[number]) <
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

/* An integrated GPU is far slower than a card, and a process can use only one MIG instance. */
static bool is_last_resort(const struct demand *demand, const struct device *device)
{
    return device->integrated ||
           (demand->kind == REQUEST_WHOLE && demand->amount > 1 && is_mig_instance(device));
}

bool fit_choose(const struct host *host, const struct demand *demand, struct gpu_set gpus,
                const struct slot_map *free, uint64_t budget, struct slot_map *grant)
{
    struct gpu_set preferred = gpus;
    FOR_EACH_GPU(number, gpus)
        if (is_last_resort(demand, &host->gpus[number]->device))
            gpu_set_remove(&preferred, number);
    return choose_by_memory(host, demand, preferred, free, budget, grant) ||
           (!gpu_set_empty(gpu_set_minus(gpus, preferred)) &&
            choose_by_memory(host, demand, gpus, free, budget, grant));
}
