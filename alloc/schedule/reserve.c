/* Accepting a reservation, and keeping it as far as the GPUs and their holders allow. */
#include "alloc/model/model.h"
#include "pass.h"

/* A holder without a lease may still be there when the reservation begins. */
static struct gpu_set held_without_end(const struct host *host)
{
    struct gpu_set gpus = {0};
    FOR_EACH_HOLDER_IN(holder, host, NULL)
        if (holder->terms.lease_until == NEVER && !session_is_filler(holder))
            gpus = gpu_set_or(gpus, session_gpus(holder));
    return gpus;
}

struct gpu_set reservation_gpus(const struct host *host, const struct session *session,
                                int64_t from, bool with_quota, struct moment now)
{
    const struct cohort *cohort = session->waiter->cohort;
    int64_t end = from + (session->period.until - session->period.start);
    struct allowance left = reserved_allowance(host, session, from, end, now);
    struct gpu_set gpus =
        gpu_set_and(fit_plan(host, &cohort->demand, &cohort->who).possible, host->offered);
    /* Slots of several GPUs are placed anew at the start, so each GPU must have room for its most.
     */
    FOR_EACH_GPU(number, gpus)
        if (left.slots.slots[number] < fit_most_slots(&cohort->demand, host->gpus[number]))
            gpu_set_remove(&gpus, number);
    struct gpu_set working = gpu_set_minus(gpus, host->suspended);
    const struct gpu_set preferred[] = {
        gpu_set_minus(working, gpu_set_or(host->busy, held_without_end(host))), working, gpus};
    struct slot_map chosen;
    for (size_t i = 0; i < COUNT_OF(preferred); i++)
        if (fit_choose(host, &cohort->demand, preferred[i], &left.slots,
                       with_quota ? left.budget : NO_QUOTA, &chosen))
            return slot_map_gpus(&chosen, gpus);
    return (struct gpu_set){0};
}

int serve_reservation(struct pass *pass, const struct arrival *arrival)
{
    struct session *session = arrival->session;
    struct change change = change_of(session, CHANGE_RESERVED);
    change.next.state = SESSION_RESERVED;
    change.next.period.gpus = reservation_gpus(
        pass->host, session, boot_time_of(session->period.start, pass->now), true, pass->now);
    return gpu_set_empty(change.next.period.gpus) ? 0 : pass_decide(pass, change);
}

/* Before its start */

static int move_if_out_of_service(struct pass *pass, struct session *session)
{
    const struct host *host = pass->host;
    struct gpu_set in_service = gpu_set_minus(host->offered, host->suspended);
    if (!reservation_is_waiting_to_begin(session) || session->period.is_maintenance ||
        gpu_set_within(session->period.gpus, in_service))
        return 0;
    struct change change = change_of(session, CHANGE_TERMS);
    struct gpu_set gpus = change.next.period.gpus = reservation_gpus(
        host, session, boot_time_of(session->period.start, pass->now), false, pass->now);
    change.is_automatic = true;
    if (gpu_set_empty(gpus) || gpu_sets_meet(gpus, host->suspended) ||
        pass_must_postpone(pass, session))
        return 0;
    return pass_decide(pass, change);
}

/* With `overrun = cancel`, a maintenance window gives a lease to a holder that has none. A user's
 * reservation never does. */
static const struct session *window_in_the_way(const struct host *host,
                                               const struct session *holder)
{
    FOR_EACH_RESERVATION(window, host)
        if (window->period.is_maintenance && host->config->overrun == BREACH_CANCEL &&
            gpu_sets_meet(session_gpus(holder), window->period.gpus))
            return window;
    return NULL;
}

static int refit_lease(struct pass *pass, struct session *holder)
{
    const struct host *host = pass->host;
    const struct terms *terms = &holder->terms;
    if (holder->state != SESSION_ACTIVE || session_is_going(holder) || session_is_filler(holder) ||
        !(terms->is_cut || terms->lease_until == NEVER))
        return 0;
    struct change change = change_of(holder, CHANGE_TERMS);
    change.is_automatic = true;
    if (terms->is_cut)
        rules_start_lease(host->config, &change.next.terms, 0, session_held_since(holder));
    /* It may be older than max_lease. */
    if (change.next.terms.lease_until < terms->lease_until)
        change.next.terms = *terms;
    const struct session *first =
        terms->is_cut ? reserved_conflict(host, holder, &change.next, pass->now) : NULL;
    const struct session *window = window_in_the_way(host, holder);
    struct lease_limits limits = {.cut_at = NEVER};
    if (first)
        limits.cut_at = MAX(boot_time_of(first->period.start, pass->now), terms->lease_until);
    if (window)
        limits.cut_at = MIN(limits.cut_at,
                            MAX(boot_time_of(window->period.start, pass->now), pass->now.boot + 1));
    change_limit_lease(&change, &limits, pass->now);
    bool is_same = llabs(change.next.terms.lease_until - terms->lease_until) < SECOND;
    return is_same || pass_must_postpone(pass, holder) ? 0 : pass_decide(pass, change);
}

/* Makes at most one change, since each alters what the others may have. */
int refit_reservations(struct pass *pass)
{
    int error = 0;
    FOR_EACH_RESERVATION(session, pass->host)
        if (!error && pass->decisions->change_count == 0)
            error = move_if_out_of_service(pass, session);
    FOR_EACH_HOLDER_IN(holder, pass->host, NULL)
        if (!error && pass->decisions->change_count == 0)
            error = refit_lease(pass, holder);
    return error;
}

/* From its start */

/* Those of its GPUs that it could have whole now, and that its owner's quota has room for. */
static struct gpu_set empty_gpus_of(const struct pass *pass, const struct session *session,
                                    struct slot_map *slots)
{
    const struct host *host = pass->host;
    uint64_t budget = pass_budget(pass, session);
    struct gpu_set gpus =
        gpu_set_minus(session->period.gpus, gpu_set_or(host->suspended, pass->calendar->booked));
    *slots = (struct slot_map){0};
    FOR_EACH_GPU(number, gpu_set_and(gpus, pass->open)) {
        const struct gpu *gpu = host->gpus[number];
        uint64_t cost = (uint64_t)gpu->slot_count * gpu_slot_cost(gpu);
        if (pass->free.slots[number] == gpu->slot_count && cost <= budget) {
            slots->slots[number] = pass->free.slots[number];
            budget -= cost;
        }
    }
    return slot_map_gpus(slots, gpus);
}

/* A reservation whose GPUs are not all free begins with those that are, if a request that waits
 * inside it fits them. With nothing inside, it waits for all. */
static bool may_begin_with(const struct host *host, const struct bid *bid, struct gpu_set gpus)
{
    const struct cohort *inside = TAILQ_FIRST(&bid->session->links.inner_line.cohorts);
    return inside && bid->demand->kind == REQUEST_WHOLE && !session_has_job(bid->session) &&
           fit_is_possible(host, &inside->demand,
                           gpu_set_and(gpus, inside->standing.plan.serviceable), EMPTY_HOST,
                           NO_QUOTA);
}

int offer_part(const struct pass *pass, const struct bid *bid, struct offer *offer)
{
    struct gpu_set empty = empty_gpus_of(pass, bid->session, &offer->chosen);
    offer->limits = (struct lease_limits){.cut_at = NEVER};
    offer->to_come = gpu_set_minus(bid->session->period.gpus, empty);
    return may_begin_with(pass->host, bid, empty);
}

static int stop_filler_on(struct pass *pass, struct gpu_set gpus)
{
    FOR_EACH_HOLDER_IN(holder, pass->host, NULL)
        if (session_is_filler(holder) && !session_is_going(holder) &&
            gpu_sets_meet(session_gpus(holder), gpus) && pass_stop(pass, holder, END_PREEMPTED) < 0)
            return -ENOMEM;
    return 0;
}

int make_room_for_part(struct pass *pass, const struct bid *bid)
{
    const struct host *host = pass->host;
    struct gpu_set gpus =
        gpu_set_minus(bid->session->period.gpus, gpu_set_or(host->busy, pass->calendar->booked));
    FOR_EACH_HOLDER_IN(holder, host, NULL)
        if (!session_is_filler(holder))
            gpus = gpu_set_minus(gpus, session_gpus(holder));
    return may_begin_with(host, bid, gpus) ? stop_filler_on(pass, gpus) : 0;
}

static int complete(struct pass *pass, struct session *session)
{
    struct change change = change_of(session, CHANGE_SLOTS);
    struct gpu_set lacking = gpu_set_and(session->period.gpus, pass->host->offered);
    struct slot_map slots;
    struct gpu_set empty = empty_gpus_of(pass, session, &slots);
    pass->calendar->wanted = gpu_set_or(pass->calendar->wanted, lacking);
    if (!gpu_set_empty(empty) && !pass_must_postpone(pass, session)) {
        if (pass_take_slots(pass, &change, &slots) < 0)
            return -ENOMEM;
        session_sort_claims(&change.next);
        change.next.period.gpus = gpu_set_minus(session->period.gpus, empty);
        return pass_decide(pass, change);
    }
    if (stop_filler_on(pass, lacking) < 0)
        return -ENOMEM;
    lacking = gpu_set_minus(lacking, pass->calendar->booked);
    if (!gpu_set_empty(lacking))
        pass_book(pass, (struct booking){session->key, lacking, NEVER, .is_firm = true});
    return 0;
}

int complete_reservations(struct pass *pass)
{
    int error = 0;
    FOR_EACH_HOLDER_IN(holder, pass->host, NULL)
        if (!error && !gpu_set_empty(holder->period.gpus) && holder->state == SESSION_ACTIVE &&
            !session_is_going(holder) && pass->decisions->change_count == 0)
            error = complete(pass, holder);
    return error;
}
