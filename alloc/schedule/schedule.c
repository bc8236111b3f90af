/* The three kinds of pass: for deadlines, for an arrival, and through the queue. */
#include "alloc/model/model.h"
#include "pass.h"

/* Deadlines */

/* A session that is over keeps only the slots that those inside it use. */
static int give_back_unused(struct pass *pass, struct session *session)
{
    struct change change = change_of(session, CHANGE_SLOTS);
    change.is_automatic = true;
    if (change_copy_claims(&change, 0) < 0)
        return -ENOMEM;
    change.next.claim_count = 0;
    for (const struct claim *claim = session->claims;
         claim < session->claims + session->claim_count; claim++)
        if (session_inner_holder(session, claim->gpu, claim->slot))
            change.next.claims[change.next.claim_count++] = *claim;
    return pass_decide(pass, change);
}

/* Nothing takes the slots from under a running job, so its session only expires or is stopping. */
static struct change change_at_deadline(const struct config *config, struct session *session,
                                        int64_t now)
{
    bool has_inner = !TAILQ_EMPTY(&session->links.inner);
    if (session->end_reason || (session->closing && !has_inner))
        return change_to_end(session, session->end_reason ? session->end_reason : session->closing);
    if (session_is_pending(session))
        return change_to_end(session, END_WAIT_LIMIT);
    if (session->stop_reason ||
        (config->overrun == BREACH_CANCEL && session_takes_time_to_stop(session)))
        return change_to_stop(session, session->stop_reason ? session->stop_reason : END_OVERRUN,
                              now + config->grace);
    if (!session_has_job(session))
        return change_to_end(session, END_LEASE);
    struct change change = change_of(session, CHANGE_EXPIRED);
    change.next.state = SESSION_EXPIRED;
    return change;
}

/* A reservation that begins joins the queue, first in line, and waits there until its end. */
static int begin_reservations(struct pass *pass)
{
    FOR_EACH_RESERVATION(session, pass->host) {
        if (!reservation_is_waiting_to_begin(session) || session->period.start > pass->now.wall)
            continue;
        struct change change = change_of(session, CHANGE_QUEUED);
        change.next.state = SESSION_QUEUED;
        change.next.wait_until = boot_time_of(session->period.until, pass->now);
        if (pass_decide(pass, change) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int compare_by_age(const void *a, const void *b)
{
    return COMPARE(((const struct change *)a)->next.key, ((const struct change *)b)->next.key);
}

/* The deadlines that have passed are at the top of the heap, so the search goes no deeper. */
static int meet_deadlines(struct pass *pass)
{
    const struct heap *deadlines = &pass->host->deadlines;
    struct decisions *decisions = pass->decisions;
    for (size_t place = 1; place > 0 && !pass_is_full(pass);) {
        if (place <= deadlines->count && deadlines->entries[place]->rank <= pass->now.boot) {
            struct session *session =
                OWNER_OF(deadlines->entries[place], struct session, links.due);
            int error = session_has_slots_to_spare(session)
                            ? give_back_unused(pass, session)
                            : pass_decide(pass, change_at_deadline(pass->host->config, session,
                                                                   pass->now.boot));
            if (error)
                return error;
            place *= 2;
            continue;
        }
        while (place % 2 == 1)
            place /= 2;
        place += place > 0;
    }
    if (decisions->change_count > 1)
        qsort(decisions->changes, decisions->change_count, sizeof(struct change), compare_by_age);
    return begin_reservations(pass);
}

/* Arrivals. The calendar already holds what the waiters before them have booked. */

/* Also keeps it from the GPUs on which filler is making room for a waiter. */
static int place_bid(struct pass *pass, struct bid *bid, const struct plan *plan)
{
    const struct calendar *calendar = pass->calendar;
    bid->budget = pass_budget(pass, bid->session);
    bid->gpus = bid->session->outer ? bid->gpus : gpu_set_minus(bid->gpus, calendar->clearing);
    bool could_start = bid->session->outer || gpu_sets_meet(bid->gpus, pass->open) ||
                       (pass->host->filler_count > 0 && !bid->session->waiter);
    if (pass->host->waiter_count == 0 || !could_start)
        return 0;
    pass->contest = contest_of(pass->host, bid->session->account, as_cards(plan->least_cost));
    return look_at_own_line(pass, bid, plan);
}

static int serve_request(struct pass *pass, const struct arrival *arrival)
{
    const struct host *host = pass->host;
    const struct demand *demand = &arrival->request->demand;
    struct session *session = arrival->session;
    struct plan plan = session->outer ? fit_plan_inside(host, demand, session->outer)
                                      : fit_plan(host, demand, &arrival->asker->who);
    /* A foreign process may have left since the last scan, or memory have come free. */
    struct gpu_set in_use = gpu_set_or(host->busy, host->cluttered);
    pass->decisions->gpus_to_scan =
        gpu_set_minus(gpu_set_and(plan.serviceable, in_use), pass->calendar->booked);
    /* Whatever the plan's cost says: that is an estimate, which a real choice can beat. */
    struct bid bid = {session, demand, .gpus = plan.serviceable};
    struct offer offer;
    int result = place_bid(pass, &bid, &plan);
    if (result == 0)
        result = find_offer_now(pass, &bid, &offer);
    if (result > 0)
        note_passing_by_rank(pass, session, &plan, &offer);
    if (result != 0)
        return result < 0 ? result : pass_grant(pass, session, &offer);
    if (session->waiter)
        return join_queue(pass, session);
    result = make_room(pass, &bid, true);
    pass->decisions->makes_room = result > 0;
    return MIN(result, 0);
}

enum obstacle gpu_obstacle(const struct host *host, const struct gpu *gpu,
                           const struct identity *claimant)
{
    if (gpu_set_has(host->suspended, gpu->number))
        return OBSTACLE_SUSPENDED;
    /* A user may claim the GPU that their own process makes busy. No waiter could have it. */
    for (size_t i = 0; claimant && i < gpu->seen.count; i++)
        if (gpu->seen.processes[i].uid == claimant->uid &&
            host_is_foreign(host, gpu, &gpu->seen.processes[i]))
            return OBSTACLE_NONE;
    if (gpu_set_has(host->busy, gpu->number))
        return OBSTACLE_BUSY;
    return gpu_set_has(gpu_set_or(host->calendar.booked, host->calendar.clearing), gpu->number)
               ? OBSTACLE_BOOKED
               : OBSTACLE_NONE;
}

/* Whether the session, as it is to be, may have its slots for as long as its lease. One that has
 * asked for no lease is given the longest that it may have. */
static bool fit_before_reservations(const struct pass *pass, struct change *change, bool has_asked)
{
    struct lease_limits limits = {.cut_at = NEVER};
    const struct session *first =
        reserved_conflict(pass->host, change->session, &change->next, pass->now);
    if (first && (has_asked || first->period.start <= pass->now.wall))
        return false;
    limits.cut_at = first ? boot_time_of(first->period.start, pass->now) : NEVER;
    change_limit_lease(change, &limits, pass->now);
    return true;
}

static int serve_slot_write(struct pass *pass, const struct arrival *arrival)
{
    const struct host *host = pass->host;
    const struct gpu *gpu = arrival->gpu;
    struct session *session = arrival->session, *holder = gpu->holders[arrival->slot];
    struct change change = change_of(session, CHANGE_SLOTS);
    pass->decisions->gpus_to_scan = holder ? (struct gpu_set){0} : gpu_set_of(gpu->number);
    if (gpu_obstacle(host, gpu, &session->owner) != OBSTACLE_NONE ||
        gpu_slot_cost(gpu) >
            (session_is_filler(session)
                 ? NO_QUOTA
                 : rules_budget(host->config, session->owner.uid, session->account->used)))
        return 0;
    if (holder) {
        pass->decisions->makes_room = session_is_filler(holder) && !session_is_filler(session) &&
                                      !session_takes_time_to_stop(holder);
        return pass->decisions->makes_room ? pass_stop(pass, holder, END_PREEMPTED) : 0;
    }
    int error = change_take_slot(&change, host->config, arrival->asker, arrival->request, gpu,
                                 arrival->slot);
    bool has_asked = arrival->request->lease || (session->terms.lease && !session->terms.is_cut);
    if (!error && fit_before_reservations(pass, &change, has_asked))
        return pass_decide(pass, change);
    free(change.claims_to_free);
    return error;
}

static int serve_arrival(struct pass *pass, const struct arrival *arrival)
{
    if (arrival->gpu)
        return serve_slot_write(pass, arrival);
    return (arrival->session->period.start ? serve_reservation : serve_request)(pass, arrival);
}

int schedule(const struct pass_input *view, struct moment now, struct decisions *decisions)
{
    const struct host *host = view->host;
    *decisions = (struct decisions){.calendar = malloc(sizeof(struct calendar))};
    if (!decisions->calendar)
        return -ENOMEM;
    calendar_copy(decisions->calendar, &host->calendar);
    struct pass pass;
    pass_start(&pass, view, now, decisions);
    int error;
    if (view->arrival)
        error = serve_arrival(&pass, view->arrival);
    else
        error = view->meets_deadlines ? meet_deadlines(&pass) : serve_queue(&pass);
    decisions->is_partial = pass_is_full(&pass);
    pass_done(&pass);
    return error;
}

void decisions_done(struct decisions *decisions)
{
    for (size_t i = 0; i < decisions->change_count; i++)
        free(decisions->changes[i].claims_to_free);
    free(decisions->changes);
    free(decisions->standings);
    free(decisions->holds);
    free(decisions->calendar);
}
