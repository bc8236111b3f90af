#include "fit.h"

#include "alloc/model/model.h"
#include "alloc/place/placement.h"

#include <ctype.h>

struct slot_map free_slots(const struct host *host)
{
    struct slot_map free = {.last_serial = UINT64_MAX};
    FOR_EACH_GPU(number, host->offered)
        free.slots[number] = host->gpus[number]->slot_count - host->gpus[number]->used;
    return free;
}

struct slot_map free_slots_ignoring_grants_after(const struct host *host, struct gpu_set gpus,
                                                 uint64_t serial)
{
    struct slot_map free = {.last_serial = serial};
    FOR_EACH_GPU(number, gpus) {
        const struct gpu *gpu = host->gpus[number];
        for (unsigned slot = 0; slot < gpu->slot_count; slot++)
            free.slots[number] += !gpu->holders[slot] || gpu->serials[slot] > serial;
    }
    return free;
}

void slot_map_add(struct slot_map *map, const struct session *holder, int sign)
{
    for (size_t i = 0; i < holder->claim_count; i++)
        map->slots[holder->claims[i].gpu] += sign;
}

struct gpu_set slot_map_gpus(const struct slot_map *map, struct gpu_set gpus)
{
    FOR_EACH_GPU(number, gpus)
        if (map->slots[number] == 0)
            gpu_set_remove(&gpus, number);
    return gpus;
}

struct slot_map slots_of(const struct host *host, const struct session *session)
{
    struct slot_map map = {0};
    slot_map_add(&map, session, 1);
    FOR_EACH_GPU(number, gpu_set_and(session->period.gpus, host->known))
        map.slots[number] =
            session->waiter ? fit_most_slots(&session->waiter->cohort->demand, host->gpus[number])
                            : host->gpus[number]->slot_count;
    return map;
}

struct slot_map free_slots_inside(const struct host *host, const struct session *outer)
{
    if (!outer)
        return free_slots(host);
    struct slot_map free = {0};
    slot_map_add(&free, outer, 1);
    FOR_EACH_HOLDER_IN(inner, host, outer)
        slot_map_add(&free, inner, -1);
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

uint64_t fit_least_slots(const struct demand *demand, const struct gpu *gpu)
{
    if (demand->kind == REQUEST_WHOLE)
        return gpu->slot_count;
    if (demand->kind == REQUEST_SHARE)
        return howmany(demand->amount * gpu->slot_count, WHOLE_GPU);
    uint64_t least = slots_for_memory(demand, gpu);
    return must_serve_alone(demand, &gpu->device) ? MAX(least, demand->amount) : least;
}

unsigned fit_most_slots(const struct demand *demand, const struct gpu *gpu)
{
    uint64_t most = demand->kind == REQUEST_SLOTS ? demand->amount : fit_least_slots(demand, gpu);
    return (unsigned)MIN(most, gpu->slot_count);
}

static bool passes_filters(const struct demand *demand, const struct gpu *gpu)
{
    const struct device *device = &gpu->device;
    bool needs_others = demand->kind != REQUEST_SHARE &&
                        demand->amount > (demand->kind == REQUEST_SLOTS ? gpu->slot_count : 1);
    return (demand->vendor < 0 || demand->vendor == (int)device->vendor) &&
           (demand->numa < 0 || demand->numa == device->numa) &&
           (!*demand->arch || strcasecmp(demand->arch, device->arch) == 0) &&
           (!*demand->model || model_matches(demand, device->model)) &&
           !(needs_others && must_serve_alone(demand, device));
}

static bool has_the_memory(const struct demand *demand, const struct gpu *gpu)
{
    return slots_for_memory(demand, gpu) <= fit_most_slots(demand, gpu);
}

/* Small integrated graphics can borrow more memory than a card has. That is not what memory= asks
 * for, unless the other words leave nothing better. */
struct gpu_set fit_matching(const struct host *host, const struct demand *demand,
                            const struct identity *who)
{
    bool named = !gpu_set_empty(demand->on), has_accelerator = false;
    struct gpu_set matching = {0}, borrowing = {0};
    FOR_EACH_GPU(number, named ? gpu_set_and(demand->on, host->expected) : host->expected) {
        const struct gpu *gpu = host->gpus[number];
        if (!rules_allow_gpu(gpu, who, named) || !passes_filters(demand, gpu))
            continue;
        if (has_the_memory(demand, gpu))
            gpu_set_add(&matching, number);
        if (demand->memory && is_accelerator(&gpu->device))
            has_accelerator = true;
        else if (gpu->device.integrated)
            gpu_set_add(&borrowing, number);
    }
    return has_accelerator ? gpu_set_minus(matching, borrowing) : matching;
}

/* Only a part of a GPU with memory= is measured closely: there a desktop's few hundred megabytes
 * may be all that is missing. */
uint64_t fit_free_memory(const struct demand *demand, const struct gpu *gpu,
                         const struct slot_map *free)
{
    bool roughly = !demand->memory || fit_least_slots(demand, gpu) == gpu->slot_count;
    return gpu_free_memory(gpu, free->slots[gpu->number], free->last_serial, roughly);
}

/* Without memory=, half of a slot's memory will do. A whole GPU is taken as it is, and so are slots
 * of named GPUs: Slurm's hook asks for what Slurm has already given away. */
unsigned fit_room(const struct demand *demand, const struct gpu *gpu, const struct slot_map *free)
{
    if (free == EMPTY_HOST)
        return gpu->slot_count;
    unsigned room = free->slots[gpu->number];
    if (!gpu->lost_memory)
        return room;
    uint64_t bytes = fit_free_memory(demand, gpu, free);
    if (demand->memory) /* the full size matches a little more than it is */
        return bytes >= MIN(demand->memory, gpu->device.memory * room / gpu->slot_count) ? room : 0;
    uint64_t most = demand->kind == REQUEST_SLOTS ? demand->amount : fit_least_slots(demand, gpu);
    if ((room == gpu->slot_count && most >= room) ||
        (demand->kind == REQUEST_SLOTS && !gpu_set_empty(demand->on)))
        return room;
    return (unsigned)MIN(room, 2 * bytes * gpu->slot_count / gpu->device.memory);
}

bool fit_lacks_memory(const struct demand *demand, const struct gpu *gpu,
                      const struct slot_map *free)
{
    uint64_t slots = free->slots[gpu->number], least = fit_least_slots(demand, gpu);
    uint64_t wanted = demand->kind == REQUEST_SLOTS ? MIN(slots, demand->amount) : least;
    return slots >= least && fit_room(demand, gpu, free) < wanted;
}

static int least_clutter_first(const void *left, const void *right, void *host)
{
    const struct gpu *a = ((const struct host *)host)->gpus[*(const uint8_t *)left];
    const struct gpu *b = ((const struct host *)host)->gpus[*(const uint8_t *)right];
    return a->clutter != b->clutter ? COMPARE(a->clutter, b->clutter)
                                    : COMPARE(a->number, b->number);
}

size_t fit_list_gpus(const struct host *host, struct gpu_set gpus, bool by_clutter,
                     uint8_t numbers[GPU_MAX])
{
    size_t count = 0;
    FOR_EACH_GPU(number, gpus)
        numbers[count++] = (uint8_t)number;
    if (by_clutter && gpu_sets_meet(gpus, host->cluttered))
        qsort_r(numbers, count, sizeof(*numbers), least_clutter_first, (void *)host);
    return count;
}

static bool divide_slots(const struct host *host, const struct demand *demand, struct gpu_set gpus,
                         const struct slot_map *free, struct slot_map *grant)
{
    struct slot_offer offers[GPU_MAX];
    unsigned taken[GPU_MAX];
    uint8_t numbers[GPU_MAX];
    size_t count = fit_list_gpus(host, gpus, free != EMPTY_HOST, numbers);
    for (size_t i = 0; i < count; i++) {
        const struct gpu *gpu = host->gpus[numbers[i]];
        offers[i] = (struct slot_offer){.room = fit_room(demand, gpu, free),
                                        .total = gpu->slot_count,
                                        .least = (unsigned)fit_least_slots(demand, gpu)};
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
    return gpus * fit_least_slots(demand, gpu) * gpu_slot_cost(gpu);
}

static uint64_t cost_of(const struct host *host, const struct slot_map *grant)
{
    uint64_t cost = 0;
    FOR_EACH_GPU(number, host->expected)
        cost += (uint64_t)grant->slots[number] * gpu_slot_cost(host->gpus[number]);
    return cost;
}

static const struct gpu *with_lightest_slots(const struct host *host, struct gpu_set gpus)
{
    const struct gpu *best = host->gpus[gpu_set_next(gpus, 0)];
    FOR_EACH_GPU(number, gpus)
        if (gpu_slot_cost(host->gpus[number]) < gpu_slot_cost(best))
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
        uint64_t taken = MIN(left, fit_room(demand, gpu, free));
        grant->slots[gpu->number] = taken >= fit_least_slots(demand, gpu) ? (unsigned)taken : 0;
        left -= grant->slots[gpu->number];
        gpu_set_remove(&gpus, gpu->number);
    }
    return left == 0;
}

bool fit_divide(const struct host *host, const struct demand *demand, struct gpu_set gpus,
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
        if (fit_room(demand, gpu, free) < fit_least_slots(demand, gpu) ||
            (demand->kind != REQUEST_SLOTS && cost_on(demand, gpu) > budget))
            gpu_set_remove(&gpus, number);
    }
    if (demand->kind == REQUEST_SLOTS) {
        /* Without a quota all policies agree on whether there is a way, and `fill` is fastest. */
        struct demand tried = *demand;
        tried.policy = budget == NO_QUOTA ? POLICY_FILL : demand->policy;
        struct slot_map unused;
        return fit_divide(host, &tried, gpus, free, budget, &unused) ? gpus : (struct gpu_set){0};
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

/* The outer session has its GPUs already, so the rules on who may use them no longer apply. */
struct plan fit_plan_inside(const struct host *host, const struct demand *demand,
                            const struct session *outer)
{
    struct slot_map slots = slots_of(host, outer);
    struct demand named = *demand;
    struct plan plan = {.generation = host->generation};
    named.on = slot_map_gpus(&slots, gpu_set_empty(demand->on) ? host->known : demand->on);
    if (gpu_set_empty(named.on))
        return plan;
    struct gpu_set matching = fit_matching(host, &named, &(struct identity){.admin = true});
    plan.possible = fit_usable(host, demand, matching, &slots, NO_QUOTA);
    plan.serviceable =
        fit_usable(host, demand, gpu_set_minus(plan.possible, host->suspended), &slots, NO_QUOTA);
    return plan;
}
