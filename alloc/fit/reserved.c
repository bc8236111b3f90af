/* What the reservations leave to others. Use can only rise when one begins, so those are the only
 * times to look at. */
#include "ahead.h"
#include "alloc/model/model.h"

/* The two clocks are not read at the same instant, so a lease that was cut to end with the start of
 * a reservation may later seem to end just after it. */
#define CLOCK_PLAY (100 * MILLISECOND)

bool reservation_is_late(const struct host *host, const struct session *session, struct moment now)
{
    return session->period.start && !session->period.is_maintenance &&
           session->state == SESSION_QUEUED &&
           now.wall >= session->period.start + host->config->hold_back;
}

struct gpu_set reserved_gpus(const struct host *host, const struct session *session)
{
    struct gpu_set gpus = {0};
    FOR_EACH_RESERVATION(other, host)
        if (other != session)
            gpus = gpu_set_or(gpus, other->period.gpus);
    return gpus;
}

static void take_away(struct allowance *left, unsigned number, unsigned slots)
{
    left->slots.slots[number] -= MIN(left->slots.slots[number], slots);
}

static void charge(struct allowance *left, const struct session *session,
                   const struct session *other, uint64_t cost)
{
    if (left->budget != NO_QUOTA && other->account == session->account &&
        !other->period.is_maintenance)
        left->budget -= MIN(left->budget, cost);
}

/* A holder without a lease may well be gone by then, so it keeps nobody from reserving. But a
 * reservation must not need the slots of such a holder because another job is let in now. */
static struct allowance left_at(const struct host *host, const struct session *session, int64_t at,
                                bool is_for_holder, struct moment now)
{
    struct allowance left = {.budget = session->period.is_maintenance
                                           ? NO_QUOTA
                                           : rules_quota(host->config, session->owner.uid)};
    FOR_EACH_GPU(number, host->known)
        left.slots.slots[number] = host->gpus[number]->slot_count;
    FOR_EACH_RESERVATION(other, host) {
        if (other == session || (is_for_holder && reservation_is_late(host, other, now)) ||
            boot_time_of(other->period.start, now) > at ||
            boot_time_of(other->period.until, now) <= at)
            continue;
        const struct cohort *cohort = other->waiter->cohort;
        FOR_EACH_GPU(number, gpu_set_and(other->period.gpus, host->known))
            take_away(&left, number, fit_most_slots(&cohort->demand, host->gpus[number]));
        charge(&left, session, other, fit_plan(host, &cohort->demand, &cohort->who).least_cost);
    }
    FOR_EACH_HOLDER_IN(holder, host, NULL) {
        int64_t until = holder->terms.lease_until;
        bool is_gone = until - CLOCK_PLAY <= at;
        if (holder == session || session_is_filler(holder))
            continue;
        /* The owner's own jobs are theirs to end, so they count for as long as they may run. */
        if (!is_gone || until <= now.boot)
            charge(&left, session, holder, session_cost(holder));
        /* A reservation that began in part will still take the rest. */
        if (!is_gone && holder->state == SESSION_ACTIVE) {
            FOR_EACH_GPU(number, holder->period.gpus)
                take_away(&left, number, SLOTS_MAX);
        }
        if (is_gone || (until == NEVER && !is_for_holder))
            continue;
        for (size_t i = 0; i < holder->claim_count; i++)
            take_away(&left, holder->claims[i].gpu, 1);
    }
    return left;
}

/* Returns whether that made it smaller. */
static bool reduce(struct allowance *allowance, const struct allowance *left, struct gpu_set gpus,
                   bool with_budget)
{
    bool is_reduced = with_budget && left->budget < allowance->budget;
    allowance->budget = is_reduced ? left->budget : allowance->budget;
    FOR_EACH_GPU(number, gpus) {
        is_reduced |= left->slots.slots[number] < allowance->slots.slots[number];
        allowance->slots.slots[number] =
            MIN(allowance->slots.slots[number], left->slots.slots[number]);
    }
    return is_reduced;
}

const struct session *reserved_limit(const struct host *host, const struct session *session,
                                     int64_t end, struct moment now, struct allowance *allowance)
{
    const struct session *first = NULL;
    FOR_EACH_RESERVATION(other, host) {
        int64_t start = MAX(boot_time_of(other->period.start, now), now.boot);
        if (start > now.boot && start >= end - CLOCK_PLAY)
            break;
        bool is_own = other->account == session->account && allowance->budget != NO_QUOTA;
        if (other == session || reservation_is_late(host, other, now) ||
            (gpu_set_empty(slot_map_gpus(&allowance->slots, other->period.gpus)) && !is_own))
            continue;
        struct allowance left = left_at(host, session, start, true, now);
        if (reduce(allowance, &left, other->period.gpus, is_own) && !first)
            first = other;
    }
    return first;
}

/* Fills in the slots, and returns as reserved_limit(). */
static const struct session *left_of_empty_host(const struct host *host,
                                                const struct session *waiter, struct gpu_set gpus,
                                                struct moment now, struct allowance *left)
{
    FOR_EACH_GPU(number, gpus)
        left->slots.slots[number] = host->gpus[number]->slot_count;
    int64_t end = now.boot + session_time_needed(waiter, now);
    return reserved_limit(host, waiter, end, now, left);
}

struct gpu_set unreserved_for(const struct host *host, const struct session *waiter,
                              struct gpu_set gpus, struct moment now)
{
    if (host->reservation_count == 0)
        return gpus;
    const struct demand *demand = &waiter->waiter->cohort->demand;
    struct allowance left = {.budget = NO_QUOTA};
    (void)left_of_empty_host(host, waiter, gpus, now, &left);
    FOR_EACH_GPU(number, gpus)
        if (left.slots.slots[number] < fit_least_slots(demand, host->gpus[number]))
            gpu_set_remove(&gpus, number);
    return gpus;
}

const struct session *shut_out_by(const struct host *host, const struct session *waiter,
                                  struct gpu_set gpus, uint64_t budget, struct moment now)
{
    enum tier tier = session_tier(waiter);
    if (host->reservation_count == 0 || (tier != TIER_HIGH && tier != TIER_NORMAL))
        return NULL;
    struct allowance left = {.budget = budget};
    const struct session *first = left_of_empty_host(host, waiter, gpus, now, &left);
    const struct demand *demand = &waiter->waiter->cohort->demand;
    return fit_is_possible(host, demand, gpus, &left.slots, left.budget) ? NULL : first;
}

const struct session *reserved_conflict(const struct host *host, const struct session *session,
                                        const struct session *next, struct moment now)
{
    if (host->reservation_count == 0 || next->outer || session_is_filler(next))
        return NULL;
    struct allowance needed = {slots_of(host, next), session_cost(next)};
    return reserved_limit(host, session, next->terms.lease_until, now, &needed);
}

struct allowance reserved_allowance(const struct host *host, const struct session *session,
                                    int64_t from, int64_t end, struct moment now)
{
    struct allowance allowance = left_at(host, session, from, false, now);
    FOR_EACH_RESERVATION(other, host) {
        int64_t start = boot_time_of(other->period.start, now);
        if (start <= from || start >= end ||
            gpu_set_empty(slot_map_gpus(&allowance.slots, host->known)))
            continue;
        struct allowance left = left_at(host, session, start, false, now);
        (void)reduce(&allowance, &left, other->period.gpus, true);
    }
    return allowance;
}

int64_t reserved_next_end(const struct host *host, int64_t after, struct moment now)
{
    int64_t next = NEVER;
    FOR_EACH_RESERVATION(other, host)
        if (boot_time_of(other->period.until, now) > after)
            next = MIN(next, boot_time_of(other->period.until, now));
    FOR_EACH_HOLDER_IN(holder, host, NULL)
        if (holder->terms.lease_until > after)
            next = MIN(next, holder->terms.lease_until);
    return next;
}
