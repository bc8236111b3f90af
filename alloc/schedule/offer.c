/* Which slots a request may have now, when waiters and reservations have claims to them later. */
#include "alloc/model/model.h"
#include "pass.h"

/* A job passes if a guess from its user's past runs is at most this many times the waiter's
 * expected wait. The factor halves whenever the jobs that passed have become the ones in the way,
 * until not even the shortest guess passes. */
enum { FIRST_LENIENCY = 2 };

bool guesses_count_against(const struct pass *pass, const struct session *waiter)
{
    return session_tier(waiter) == TIER_NORMAL ||
           reservation_is_late(pass->host, waiter, pass->now);
}

static int find_times(const struct pass *pass, struct booking *booking)
{
    const struct host *host = pass->host;
    const struct session *waiter = host_session(host, booking->session);
    struct gpu_set gpus = gpu_set_minus(waiter->waiter->cohort->standing.wanted, host->busy);
    struct outlook leases, guesses;
    for (const struct booking *earlier = pass->calendar->bookings; earlier < booking; earlier++)
        gpus = gpu_set_minus(gpus, earlier->gpus);
    gpus = gpu_set_or(unreserved_for(host, waiter, gpus, pass->now), booking->gpus);
    if (outlook_of(host, waiter->waiter->cohort, gpus, BY_LEASES, pass->now, &leases) < 0 ||
        outlook_of(host, waiter->waiter->cohort, gpus, BY_GUESSES, pass->now, &guesses) < 0)
        return -ENOMEM;
    booking->has_times = true;
    booking->by_leases = leases.start == NEVER ? 0 : leases.start;
    booking->by_guesses =
        guesses.start != NEVER && guesses_count_against(pass, waiter) ? guesses.start : 0;
    return 0;
}

/* In a pass through the queue, every booking so far is of a waiter that goes before the bid. */
static bool goes_first(const struct pass *pass, const struct bid *bid, const struct session *waiter)
{
    enum tier own = session_tier(bid->session), other = session_tier(waiter);
    if (!pass->is_arrival || own != other)
        return own < other;
    return waiter->account != bid->session->account &&
           bid->rank < pass_rank(pass, waiter, &waiter->waiter->cohort->standing.plan);
}

static int64_t lease_end_if_granted(const struct pass *pass, const struct session *session)
{
    struct terms terms;
    rules_start_lease(pass->host->config, &terms, session_lease_wanted(session, pass->now),
                      pass->now.boot);
    return terms.lease_until;
}

/* The same, or NEVER if a job of this user has lately outlived the lease by which it went before
 * others. */
static int64_t promised_end(const struct pass *pass, const struct session *session)
{
    return account_is_trusted(pass->host, session->account, pass->now.boot)
               ? lease_end_if_granted(pass, session)
               : NEVER;
}

/* Until when the bid may use what is booked; 0 if it may not. Guesses count only between users. */
static int64_t time_to_pass(const struct pass *pass, const struct bid *bid,
                            const struct booking *booking)
{
    const struct session *session = bid->session;
    if (promised_end(pass, session) <= booking->by_leases)
        return booking->by_leases;
    const struct session *waiter = host_session(pass->host, booking->session);
    if (waiter->period.start)
        return promised_end(pass, session) <= booking->by_guesses ? booking->by_guesses : 0;
    /* Only a pass by rank counts turnovers, and a request that may wait will get one. */
    if (!pass->calendar->is_ranked &&
        (booking->turnovers > 0 || waiter->account == session->account))
        return 0;
    struct guess guess = session_guess(session, pass->now);
    int64_t duration = MAX(guess.duration, guess.source == GUESS_FROM_LEASE ? 1 : SHORTEST_GUESS);
    /* A start that rests on leases is not put off for a job that is likely to be in its way. */
    if (booking->by_leases && (!guess.source || pass->now.boot + duration > booking->by_leases))
        return 0;
    double leniency = ldexp(FIRST_LENIENCY, -(int)MIN(booking->turnovers, 64));
    if (guess.source != GUESS_FROM_RUNS)
        leniency = fmin(leniency, 1);
    bool is_short = (double)duration <= leniency * (double)(booking->by_guesses - pass->now.boot);
    return is_short ? booking->by_guesses : 0;
}

static void note_passing(struct offer *offer, const struct booking *booking, int64_t until)
{
    struct lease_limits *limits = &offer->limits;
    if (!gpu_set_empty(slot_map_gpus(&offer->chosen, booking->gpus)) &&
        (!limits->passed || until < limits->passed_until)) {
        limits->passed = booking->session;
        limits->passed_until = until;
    }
}

static bool choose_until(const struct pass *pass, const struct bid *bid, struct gpu_set gpus,
                         const struct slot_map *free, int64_t end, struct offer *offer)
{
    struct allowance left = {*free, bid->budget};
    (void)reserved_limit(pass->host, bid->session, end, pass->now, &left);
    const struct gpu_set preferred[] = {
        gpu_set_and(gpus, bid->session->period.gpus),
        gpu_set_minus(gpus, reserved_gpus(pass->host, bid->session)),
        gpus,
    };
    for (size_t i = 0; i < COUNT_OF(preferred); i++)
        if (fit_choose(pass->host, bid->demand, slot_map_gpus(&left.slots, preferred[i]),
                       &left.slots, left.budget, &offer->chosen))
            return true;
    return false;
}

/* A request without a lease gets the longest that the reservations leave. Filler needs none. */
static bool choose(const struct pass *pass, const struct bid *bid, struct gpu_set gpus,
                   const struct slot_map *free, struct offer *offer)
{
    const struct host *host = pass->host;
    const struct session *session = bid->session;
    offer->limits = (struct lease_limits){.cut_at = NEVER};
    offer->to_come = (struct gpu_set){0};
    if (gpu_set_empty(gpus))
        return false;
    if (host->reservation_count == 0 || session->outer)
        return fit_choose(host, bid->demand, gpus, free, bid->budget, &offer->chosen);
    int64_t end = session_is_filler(session) ? pass->now.boot : lease_end_if_granted(pass, session);
    if (choose_until(pass, bid, gpus, free, end, offer))
        return true;
    if (session_lease_wanted(session, pass->now) ||
        !fit_is_possible(host, bid->demand, gpus, free, bid->budget))
        return false;
    int64_t earliest = pass->now.boot + session_time_needed(session, pass->now);
    for (const struct session *other = TAILQ_LAST(&host->reservations, session_list); other;
         other = TAILQ_PREV(other, session_list, links.reservation)) {
        offer->limits.cut_at = boot_time_of(other->period.start, pass->now);
        if (offer->limits.cut_at < end && offer->limits.cut_at > earliest &&
            choose_until(pass, bid, gpus, free, offer->limits.cut_at, offer))
            return true;
    }
    return false;
}

/* Tries the booked GPUs too, as far as the bid goes before their waiters or cannot delay them. */
static int pass_others(struct pass *pass, const struct bid *bid, struct gpu_set gpus,
                       const struct slot_map *free, struct offer *offer)
{
    struct calendar *calendar = pass->calendar;
    bool may_pass = pass->host->config->order == ORDER_FAIR && !session_is_filler(bid->session);
    int64_t until[GPU_MAX] = {0};
    if (may_pass && pass->has_granted) {
        pass->looks_ahead = true;
        return 0;
    }
    bool passes_own = may_pass && promised_end(pass, bid->session) <= bid->own.by_leases;
    gpus = passes_own ? gpus : gpu_set_minus(gpus, bid->own.gpus);
    for (size_t i = 0; !bid->session->outer && i < calendar->count; i++) {
        struct booking *booking = &calendar->bookings[i];
        const struct session *waiter = host_session(pass->host, booking->session);
        if (!gpu_sets_meet(gpus, booking->gpus) || !waiter || goes_first(pass, bid, waiter))
            continue;
        bool is_open = may_pass && !booking->is_postponed && !booking->is_firm;
        if (is_open && !booking->has_times && find_times(pass, booking) < 0)
            return -ENOMEM;
        until[i] = is_open ? time_to_pass(pass, bid, booking) : 0;
        gpus = until[i] ? gpus : gpu_set_minus(gpus, booking->gpus);
    }
    if (!choose(pass, bid, gpus, free, offer))
        return 0;
    for (size_t i = 0; i < calendar->count; i++)
        if (until[i])
            note_passing(offer, &calendar->bookings[i], until[i]);
    note_passing(offer, &bid->own, bid->own.by_leases);
    return 1;
}

int find_offer(struct pass *pass, const struct bid *bid, const struct slot_map *free,
               struct offer *offer)
{
    const struct host *host = pass->host;
    struct gpu_set gpus =
        slot_map_gpus(free, gpu_set_minus(gpu_set_and(bid->gpus, host->offered), host->busy));
    struct gpu_set kept = bid->own.gpus;
    if (!bid->session->outer)
        kept = gpu_set_or(kept, pass->calendar->booked);
    if (choose(pass, bid, gpu_set_minus(gpus, kept), free, offer))
        return 1;
    if (!gpu_sets_meet(gpus, kept) || !fit_is_possible(host, bid->demand, gpus, free, bid->budget))
        return 0;
    return pass_others(pass, bid, gpus, free, offer);
}

void note_passing_by_rank(const struct pass *pass, const struct session *session,
                          const struct plan *plan, struct offer *offer)
{
    if (!session->terms.lease || offer->limits.passed || session_tier(session) != TIER_NORMAL ||
        pass->host->config->order != ORDER_FAIR)
        return;
    int64_t guess = session_guess(session, pass->now).duration;
    uint64_t oldest = session->key;
    FOR_EACH_LINE(line, pass->host) {
        const struct cohort *cohort = TAILQ_FIRST(&line->cohorts);
        const struct session *waiter = cohort_first(cohort);
        if (cohort->tier != TIER_NORMAL || cohort->account == session->account ||
            waiter->key > oldest ||
            gpu_set_empty(slot_map_gpus(&offer->chosen, cohort->standing.wanted)) ||
            session_guess(waiter, pass->now).duration <= guess)
            continue;
        double rank = pass_rank(pass, waiter, &cohort->standing.plan);
        if (rank < RANK_BEYOND_SHARE && pass_rank(pass, session, plan) < rank)
            offer->limits.passed = oldest = waiter->key;
    }
}

int find_offer_now(struct pass *pass, const struct bid *bid, struct offer *offer)
{
    if (!bid->session->outer)
        return gpu_set_empty(pass->open) ? 0 : find_offer(pass, bid, &pass->free, offer);
    struct slot_map free = free_slots_inside(pass->host, bid->session->outer);
    return find_offer(pass, bid, &free, offer);
}
