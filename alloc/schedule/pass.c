#include "pass.h"

#include "alloc/model/model.h"
#include "array.h"

/* Either takes about a millisecond. */
enum { CHANGES_PER_PASS = 32, REVIEWS_PER_PASS = 256 };

void pass_start(struct pass *pass, const struct pass_input *view, struct moment now,
                struct decisions *decisions)
{
    const struct host *host = view->host;
    *pass = (struct pass){
        .host = host,
        .cannot_write = view->cannot_write,
        .is_arrival = view->arrival != NULL,
        .now = now,
        .decisions = decisions,
        .calendar = decisions->calendar,
        .free = free_slots(host),
        .last_serial = host->last_serial,
    };
    FOR_EACH_GPU(number, gpu_set_minus(host->offered, host->busy))
        if (pass->free.slots[number] > 0)
            gpu_set_add(&pass->open, number);
    for (size_t i = 0; i < pass->calendar->count; i++)
        pass->calendar->bookings[i].has_times = false;
}

void pass_done(struct pass *pass)
{
    free(pass->spenders);
    free(pass->coming_free);
}

bool pass_is_full(const struct pass *pass)
{
    return pass->decisions->change_count >= CHANGES_PER_PASS || pass->reviews >= REVIEWS_PER_PASS ||
           (pass->looks_ahead && pass->has_granted) || pass->is_cut_short;
}

int pass_decide(struct pass *pass, struct change change)
{
    struct change *added = APPEND(pass->decisions->changes, pass->decisions->change_count);
    if (added)
        *added = change;
    else
        free(change.claims_to_free);
    return added ? 0 : -ENOMEM;
}

static struct spending *spending_of(const struct pass *pass, const struct account *account)
{
    for (size_t i = 0; i < pass->spender_count; i++)
        if (pass->spenders[i].account == account)
            return &pass->spenders[i];
    return NULL;
}

uint64_t pass_budget(const struct pass *pass, const struct session *session)
{
    const struct account *account = session->account;
    const struct spending *spent = spending_of(pass, account);
    /* Room in the quota is kept for a reservation, but not once it is late or has begun. */
    bool has_room = session->period.start && session_is_pending(session) &&
                    !reservation_is_late(pass->host, session, pass->now);
    if (has_room || session->period.is_maintenance || session->outer || session_is_filler(session))
        return NO_QUOTA;
    return rules_budget(pass->host->config, account->uid,
                        account->used + (spent ? spent->cost : 0));
}

bool pass_must_postpone(struct pass *pass, const struct session *session)
{
    int64_t retry_at = pass->cannot_write ? pass->now.boot + RETRY_PAUSE : session->retry_at;
    if (retry_at <= pass->now.boot)
        return false;
    pass->calendar->queue_due = MIN(pass->calendar->queue_due, retry_at);
    pass->has_postponed = true;
    return true;
}

bool pass_has_changed(const struct pass *pass, const struct session *session)
{
    for (size_t i = 0; i < pass->decisions->change_count; i++)
        if (pass->decisions->changes[i].session == session)
            return true;
    return false;
}

int pass_stop(struct pass *pass, struct session *holder, enum end_reason reason)
{
    if (pass_has_changed(pass, holder) || pass_must_postpone(pass, holder))
        return 0;
    int64_t kill_at = pass->now.boot + pass->host->config->grace;
    return pass_decide(pass, change_to_stop(holder, reason, kill_at));
}

void pass_book(struct pass *pass, struct booking booking)
{
    struct calendar *calendar = pass->calendar;
    calendar->booked = gpu_set_or(calendar->booked, booking.gpus);
    calendar->bookings[calendar->count++] = booking;
}

/* Takes the lowest slots of the GPU that are free and that this pass has not given away. */
static void claim_slots(struct pass *pass, const struct gpu *gpu, unsigned count,
                        struct session *next)
{
    unsigned given_away = gpu->slot_count - gpu->used - pass->free.slots[gpu->number];
    for (unsigned slot = 0, free_seen = 0; free_seen < given_away + count; slot++)
        if (!gpu->holders[slot] && free_seen++ >= given_away)
            next->claims[next->claim_count++] = gpu_make_claim(gpu, slot, next, pass->now);
    pass->last_serial += count;
    pass->free.slots[gpu->number] -= count;
    if (pass->free.slots[gpu->number] == 0)
        gpu_set_remove(&pass->open, gpu->number);
}

static void claim_slots_inside(const struct pass *pass, const struct gpu *gpu, unsigned count,
                               struct session *next)
{
    for (unsigned slot = 0; count > 0; slot++) {
        if (session_claim(next->outer, gpu->number, slot) &&
            !session_inner_holder(next->outer, gpu->number, slot)) {
            next->claims[next->claim_count++] = gpu_make_claim(gpu, slot, next, pass->now);
            count--;
        }
    }
}

int pass_take_slots(struct pass *pass, struct change *change, const struct slot_map *chosen)
{
    const struct session *session = change->session;
    struct spending *spent = spending_of(pass, session->account);
    struct gpu_set gpus = slot_map_gpus(chosen, pass->host->offered);
    size_t count = 0;
    FOR_EACH_GPU(number, gpus)
        count += chosen->slots[number];
    if ((!spent && !(spent = APPEND(pass->spenders, pass->spender_count))) ||
        change_copy_claims(change, count) < 0)
        return -ENOMEM;
    FOR_EACH_GPU(number, gpus) {
        const struct gpu *gpu = pass->host->gpus[number];
        if (session->outer)
            claim_slots_inside(pass, gpu, chosen->slots[number], &change->next);
        else
            claim_slots(pass, gpu, chosen->slots[number], &change->next);
    }
    pass->decisions->gpus_to_scan = gpu_set_or(pass->decisions->gpus_to_scan, gpus);
    pass->has_granted = true;
    spent->account = session->account;
    spent->cost += session_cost(&change->next) - session_cost(session);
    return 0;
}

int pass_grant(struct pass *pass, struct session *session, const struct offer *offer)
{
    struct change change = change_of(session, CHANGE_GRANTED);
    if (pass_take_slots(pass, &change, &offer->chosen) < 0)
        return -ENOMEM;
    change_grant(&change, pass->host->config, pass->now);
    change_limit_lease(&change, &offer->limits, pass->now);
    change.next.period.gpus = offer->to_come;
    return pass_decide(pass, change);
}

double pass_rank(const struct pass *pass, const struct session *session, const struct plan *plan)
{
    const struct host *host = pass->host;
    if (host->config->order == ORDER_FIFO || session->period.start || session->outer ||
        session->priority == PRIORITY_HIGH)
        return 0;
    if (session_is_filler(session))
        return (double)session->account->filled / session->account->weight;
    double cards = as_cards(plan->least_cost);
    struct contender user = contender_of(host, session->account, pass->now.boot);
    user.is_modest = account_is_modest(host, &pass->contest, session->account,
                                       account_is_waiting(session->account) ? INFINITY : cards);
    return rank_for(&pass->contest, &user, session_guess(session, pass->now).duration, cards,
                    time_stuck(session, pass->now.wall));
}
