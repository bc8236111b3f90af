/* One cohort in a pass through the queue, whatever the order. */
#include "alloc/model/model.h"
#include "array.h"
#include "pass.h"

struct cursor cursor_at(struct waiter *waiter)
{
    return (struct cursor){waiter->cohort, waiter, .next_lapse = NEVER, .oldest_lapse = NO_SERIAL};
}

const struct standing *standing_of(const struct pass *pass, const struct cursor *cursor)
{
    return cursor->is_revised ? &pass->decisions->standings[cursor->revision].standing
                              : &cursor->cohort->standing;
}

struct standing *revise(struct pass *pass, struct cursor *cursor)
{
    struct decisions *decisions = pass->decisions;
    if (!cursor->is_revised) {
        struct new_standing *added = APPEND(decisions->standings, decisions->standing_count);
        if (!added)
            return NULL;
        *added = (struct new_standing){cursor->cohort, cursor->cohort->standing};
        cursor->is_revised = true;
        cursor->revision = decisions->standing_count - 1;
    }
    return &decisions->standings[cursor->revision].standing;
}

/* Which GPUs a queued session will get is not known yet, so what is inside it waits for that. */
static int review_inside(struct pass *pass, struct cursor *cursor)
{
    const struct session *outer = cursor->cohort->scope;
    struct standing *standing = revise(pass, cursor);
    if (!standing)
        return -ENOMEM;
    standing->plan = fit_plan_inside(pass->host, &cursor->cohort->demand, outer);
    standing->is_impossible =
        gpu_set_empty(standing->plan.possible) && (outer->claim_count > 0 || outer->period.start);
    standing->budget = NO_QUOTA;
    standing->wanted = session_is_pending(outer) ? (struct gpu_set){0} : standing->plan.serviceable;
    return 0;
}

static bool can_ever_start(const struct host *host, const struct cohort *cohort,
                           const struct plan *plan)
{
    bool has_quota = cohort->tier == TIER_NORMAL || cohort->tier == TIER_HIGH;
    return !gpu_set_empty(plan->possible) && rules_allow_user(host->config, &cohort->who) &&
           (!has_quota || plan->least_cost <= rules_quota(host->config, cohort->who.uid));
}

/* A maintenance window may well be for the GPU that was drained. */
static struct plan plan_for(const struct host *host, const struct cohort *cohort)
{
    struct plan plan = fit_plan(host, &cohort->demand, &cohort->who);
    if (cohort->tier != TIER_RESERVED || !cohort->scope->period.is_maintenance)
        return plan;
    struct gpu_set gpus = gpu_set_minus(plan.possible, host->suspended);
    FOR_EACH_GPU(number, gpu_set_and(cohort->scope->period.gpus, host->offered))
        if (host->gpus[number]->drained && !gpu_has_failed(host->gpus[number]))
            gpu_set_add(&gpus, number);
    plan.serviceable = fit_usable(host, &cohort->demand, gpus, EMPTY_HOST, NO_QUOTA);
    return plan;
}

int review(struct pass *pass, struct cursor *cursor)
{
    const struct host *host = pass->host;
    const struct cohort *cohort = cursor->cohort;
    if (cohort->tier == TIER_INSIDE)
        return review_inside(pass, cursor);
    const struct standing *known = standing_of(pass, cursor);
    uint64_t budget = pass_budget(pass, cursor->next->session);
    bool is_planned = known->plan.generation == host->generation;
    if (is_planned && known->budget == budget)
        return 0;
    struct standing *standing = revise(pass, cursor);
    if (!standing)
        return -ENOMEM;
    if (!is_planned)
        standing->plan = plan_for(host, cohort);
    struct gpu_set wanted =
        standing->plan.least_cost <= budget ? standing->plan.serviceable : (struct gpu_set){0};
    pass->reviews += !is_planned || !gpu_set_empty(wanted);
    if (budget != NO_QUOTA && !gpu_set_empty(wanted))
        wanted = fit_usable(host, &cohort->demand, wanted, EMPTY_HOST, budget);
    if (gpu_set_empty(standing->wanted) && !gpu_set_empty(wanted)) {
        standing->spell++;
        standing->spell_start = pass->now.boot;
        standing->hold_back = host->config->hold_back;
        standing->next_lapse = pass->now.boot + standing->hold_back;
        standing->oldest_lapse = NO_SERIAL;
    }
    standing->is_impossible = !can_ever_start(host, cohort, &standing->plan);
    standing->budget = budget;
    standing->wanted = wanted;
    return 0;
}

/* It need not outlast them all: one endless job, on a GPU that it can do without, would starve it.
 */
bool has_outlasted_blockers(const struct pass *pass, const struct cursor *cursor, uint64_t serial)
{
    const struct host *host = pass->host;
    const struct standing *standing = standing_of(pass, cursor);
    struct gpu_set gpus = unreserved_for(host, cursor->next->session,
                                         gpu_set_minus(standing->wanted, host->busy), pass->now);
    /* This pass's grants are not in `host` yet. If the serial is from after them, they are in the
     * way too, and only the pass's own map shows that. */
    struct slot_map free = serial > host->last_serial
                               ? pass->free
                               : free_slots_ignoring_grants_after(host, gpus, serial);
    return fit_is_possible(host, &cursor->cohort->demand, gpus, &free, standing->budget);
}

static int note_held_up(struct pass *pass, struct cursor *cursor, enum held_up held_up,
                        const struct session *reservation)
{
    const struct standing *known = standing_of(pass, cursor);
    uint64_t key = reservation ? reservation->key : 0;
    if ((known->held_up == held_up && known->reservation == key) ||
        cursor->next != TAILQ_FIRST(&cursor->cohort->members))
        return 0;
    struct standing *standing = revise(pass, cursor);
    if (!standing)
        return -ENOMEM;
    standing->held_up = held_up;
    standing->reservation = key;
    return 0;
}

static int serve_bid(struct pass *pass, struct cursor *cursor, const struct bid *bid)
{
    struct offer offer;
    int result = find_offer_now(pass, bid, &offer);
    if (result == 0 && bid->session->period.start)
        result = offer_part(pass, bid, &offer);
    if (result > 0 && pass_must_postpone(pass, bid->session))
        return MEMBER_POSTPONED;
    if (result > 0) {
        note_passing_by_rank(pass, bid->session, &standing_of(pass, cursor)->plan, &offer);
        return pass_grant(pass, bid->session, &offer) < 0 ? -ENOMEM : MEMBER_SERVED;
    }
    if (result == 0 && !pass->cannot_write)
        result = make_room(pass, bid, false);
    if (result == 0 && bid->session->period.start)
        result = make_room_for_part(pass, bid);
    if (result < 0)
        return result;
    const struct session *reservation =
        result > 0 ? NULL
                   : shut_out_by(pass->host, bid->session, bid->gpus, bid->budget, pass->now);
    enum held_up held_up = HELD_UP_BY_NOTHING;
    if (result > 0)
        held_up = HELD_UP_BY_FILLER;
    else if (reservation)
        held_up = HELD_UP_BY_RESERVATION;
    else if (gpu_set_within(bid->gpus, bid->own.gpus))
        held_up = HELD_UP_BY_OWN;
    if (note_held_up(pass, cursor, held_up, reservation) < 0)
        return -ENOMEM;
    if (reservation)
        return MEMBER_SHUT_OUT;
    return result > 0 ? MEMBER_SERVED : MEMBER_STAYS;
}

/* It lacks quota or GPUs in service. Its line waits for it only if no reservation is in its way. */
static int stay_shut_out(struct pass *pass, struct cursor *cursor)
{
    const struct session *waiter = cursor->next->session;
    const struct session *reservation =
        shut_out_by(pass->host, waiter, standing_of(pass, cursor)->plan.serviceable,
                    rules_quota(pass->host->config, waiter->owner.uid), pass->now);
    enum held_up held_up = reservation ? HELD_UP_BY_RESERVATION : HELD_UP_BY_NOTHING;
    return note_held_up(pass, cursor, held_up, reservation) < 0 ? -ENOMEM : MEMBER_SHUT_OUT;
}

int serve_next(struct pass *pass, struct cursor *cursor, const struct booking *own)
{
    int result = review(pass, cursor);
    const struct standing *standing = standing_of(pass, cursor);
    struct session *session = cursor->next->session;
    /* A reservation may begin with those of its own that are in service. */
    struct gpu_set serviceable = gpu_set_or(standing->plan.serviceable, session->period.gpus);
    if (result < 0)
        return result;
    if (session->end_reason || session->closing || session->wait_until <= pass->now.boot) {
        result = MEMBER_SERVED; /* its end could not be written yet */
    } else if (standing->is_impossible) {
        bool ends = !pass_must_postpone(pass, session);
        if (ends && pass_decide(pass, change_to_end(session, END_UNSATISFIABLE)) < 0)
            return -ENOMEM;
        result = MEMBER_SERVED;
    } else if (session->period.start ? lacks_quota(standing) : gpu_set_empty(standing->wanted)) {
        result = stay_shut_out(pass, cursor);
    } else {
        struct bid bid = {session, &cursor->cohort->demand, standing->wanted, standing->budget,
                          .own = *own};
        result = serve_bid(pass, cursor, &bid);
    }
    if (result != MEMBER_SERVED || standing_of(pass, cursor)->held_up == HELD_UP_BY_FILLER)
        pass->calendar->wanted = gpu_set_or(pass->calendar->wanted, serviceable);
    if (result == MEMBER_SERVED)
        cursor->next = TAILQ_NEXT(cursor->next, cohort_link);
    return result;
}
