#include "timeline.h"

#include "alloc/model/model.h"

/* When a GPU has as many slots free as one request takes of it. */
struct opening {
    struct estimate ready;
    unsigned gpu, slots;
};

static int earliest_first(const void *a, const void *b)
{
    return COMPARE(((const struct estimate *)a)->at, ((const struct estimate *)b)->at);
}

static struct estimate later_of(struct estimate a, struct estimate b)
{
    return (struct estimate){MAX(a.at, b.at), a.is_founded && b.is_founded};
}

struct estimate holder_estimate(const struct session *holder, struct moment now)
{
    if (session_is_filler(holder) || holder->stop_reason)
        return (struct estimate){now.boot, true};
    struct guess guess = session_guess(holder, now);
    int64_t lease_until = holder->terms.lease_until,
            usual = session_held_since(holder) + guess.duration;
    if (guess.source == GUESS_FROM_RUNS && usual > now.boot)
        return (struct estimate){lease_until > now.boot ? MIN(usual, lease_until) : usual, true};
    bool has_lease = lease_until > now.boot && lease_until != NEVER;
    if (has_lease && guess.source != GUESS_FROM_RUNS)
        return (struct estimate){lease_until, true};
    return (struct estimate){holder_expected_end(holder, guess, now),
                             guess.source == GUESS_FROM_RUNS};
}

int timeline_start(struct timeline *timeline, const struct host *host, const struct session *outer,
                   struct moment now)
{
    *timeline = (struct timeline){.host = host, .outer = outer, .now = now};
    if (outer)
        timeline->counts = slots_of(host, outer);
    size_t total = 0;
    FOR_EACH_GPU(number, host->known) {
        if (!outer)
            timeline->counts.slots[number] = host->gpus[number]->slot_count;
        total += timeline->counts.slots[number];
    }
    timeline->gpus = slot_map_gpus(&timeline->counts, host->known);
    struct estimate *next = timeline->memory = malloc((total + 1) * sizeof(*next));
    if (!next)
        return -ENOMEM;
    /* What keeps a queued outer session from beginning is not played. */
    bool is_founded = !outer || outer->state != SESSION_QUEUED;
    int64_t first = outer && session_is_pending(outer)
                        ? MAX(boot_time_of(outer->period.start, now), now.boot)
                        : now.boot;
    FOR_EACH_GPU(number, timeline->gpus) {
        /* Nothing tells when a foreign process will end, or a reservation get what it lacks. */
        bool is_busy = gpu_set_has(host->busy, number) ||
                       (outer && outer->granted && gpu_set_has(outer->period.gpus, number));
        timeline->slots[number] = next;
        for (unsigned slot = 0; slot < timeline->counts.slots[number]; slot++)
            *next++ =
                (struct estimate){is_busy ? first + 365 * DAY : first, is_founded && !is_busy};
    }
    struct slot_map held = {0};
    FOR_EACH_HOLDER_IN(holder, host, outer) {
        struct estimate end = holder_estimate(holder, now);
        for (const struct claim *claim = holder->claims;
             claim < holder->claims + holder->claim_count; claim++) {
            struct estimate *slot = &timeline->slots[claim->gpu][held.slots[claim->gpu]++];
            *slot = later_of(*slot, end);
        }
    }
    FOR_EACH_GPU(number, timeline->gpus)
        qsort(timeline->slots[number], timeline->counts.slots[number], sizeof(*next),
              earliest_first);
    return 0;
}

void timeline_done(struct timeline *timeline)
{
    free(timeline->memory);
}

int64_t timeline_first(const struct timeline *timeline, struct gpu_set gpus)
{
    int64_t first = NEVER;
    FOR_EACH_GPU(number, gpu_set_and(gpus, timeline->gpus))
        first = MIN(first, timeline->slots[number]->at);
    return first;
}

double timeline_idle_cards(const struct timeline *timeline, int64_t time)
{
    uint64_t idle = 0;
    struct gpu_set wanted = gpu_set_and(timeline->gpus, timeline->host->calendar.wanted);
    FOR_EACH_GPU(number, gpu_set_minus(wanted, timeline->host->suspended))
        for (unsigned slot = 0;
             slot < timeline->counts.slots[number] && timeline->slots[number][slot].at <= time;
             slot++)
            idle += gpu_slot_cost(timeline->host->gpus[number]);
    return as_cards(idle);
}

/* The first time from `at` on at which a lease of that length on the GPU meets no reservation. */
static int64_t after_reservations(const struct timeline *timeline, unsigned gpu, int64_t at,
                                  int64_t lease)
{
    FOR_EACH_RESERVATION(other, timeline->host) {
        int64_t until = boot_time_of(other->period.until, timeline->now);
        if (!timeline->outer && other->state == SESSION_RESERVED &&
            gpu_set_has(other->period.gpus, gpu) && at < until &&
            at + MAX(lease, 1) > boot_time_of(other->period.start, timeline->now))
            at = until;
    }
    return at;
}

/* Lists the openings of these GPUs, the earliest first, and returns how many there are. */
static size_t find_openings(const struct timeline *timeline, const struct session *waiter,
                            struct gpu_set gpus, int64_t from, struct opening *openings)
{
    size_t count = 0;
    FOR_EACH_GPU(number, gpus) {
        unsigned slots =
            MIN(fit_most_slots(&waiter->waiter->cohort->demand, timeline->host->gpus[number]),
                timeline->counts.slots[number]);
        struct opening opening = {timeline->slots[number][slots - 1], number, slots};
        int64_t start = MAX(opening.ready.at, from);
        int64_t allowed =
            after_reservations(timeline, number, start, session_time_needed(waiter, timeline->now));
        opening.ready.at = allowed > start ? allowed : opening.ready.at;
        size_t at = count++;
        for (; at > 0 && openings[at - 1].ready.at > opening.ready.at; at--)
            openings[at] = openings[at - 1];
        openings[at] = opening;
    }
    return count;
}

/* How many of the openings the demand needs; more than there are if they will not do. */
static size_t openings_needed(const struct demand *demand, const struct opening *openings,
                              size_t count)
{
    if (demand->kind != REQUEST_SLOTS)
        return demand->kind == REQUEST_WHOLE ? demand->amount : 1;
    size_t needed = 0;
    for (uint64_t slots = 0; slots < demand->amount && needed <= count; needed++)
        slots += needed < count ? openings[needed].slots : 0;
    return needed;
}

static void occupy(struct timeline *timeline, const struct opening *opening, struct estimate end)
{
    struct estimate *slots = timeline->slots[opening->gpu];
    unsigned count = timeline->counts.slots[opening->gpu], at = 0;
    for (; at + opening->slots < count && slots[at + opening->slots].at < end.at; at++)
        slots[at] = slots[at + opening->slots];
    for (unsigned i = 0; i < opening->slots; i++)
        slots[at + i] = end;
}

bool timeline_place(struct timeline *timeline, const struct session *waiter, struct estimate *start,
                    struct estimate *end)
{
    const struct cohort *cohort = waiter->waiter->cohort;
    const struct demand *demand = &cohort->demand;
    struct gpu_set rest = gpu_set_and(cohort->standing.plan.serviceable, timeline->gpus),
                   best = {0};
    struct opening openings[GPU_MAX];
    int64_t earliest = NEVER;
    size_t count = 0, needed = 0;
    bool is_listed = false;
    FOR_EACH_GPU(first, rest) {
        bool needs_one_model = demand->kind == REQUEST_WHOLE && demand->amount > 1;
        struct gpu_set group =
            needs_one_model ? gpu_set_and(rest, timeline->host->gpus[first]->same_model) : rest;
        rest = gpu_set_minus(rest, group);
        count = find_openings(timeline, waiter, group, start->at, openings);
        needed = openings_needed(demand, openings, count);
        is_listed = needed > 0 && needed <= count && openings[needed - 1].ready.at < earliest;
        earliest = is_listed ? openings[needed - 1].ready.at : earliest;
        best = is_listed ? group : best;
    }
    if (!is_listed) {
        count = find_openings(timeline, waiter, best, start->at, openings);
        needed = openings_needed(demand, openings, count);
    }
    if (needed == 0 || needed > count)
        return false;
    start->at = MAX(start->at, openings[needed - 1].ready.at);
    size_t last = 0, founded = 0;
    for (; last < count && openings[last].ready.at <= start->at; last++)
        founded += openings[last].ready.is_founded;
    start->is_founded &= founded >= needed;

    struct guess guess = session_guess(waiter, timeline->now);
    int64_t lease = session_lease_wanted(waiter, timeline->now);
    *end = (struct estimate){start->at + MIN(guess.duration, lease ? lease : NEVER),
                             start->is_founded && guess.source};
    /* Of those that are free by then it takes the last, so that the earlier ones serve others. */
    for (size_t i = last - needed; i < last; i++)
        occupy(timeline, &openings[i], *end);
    return true;
}
