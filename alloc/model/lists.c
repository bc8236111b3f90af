/* What a change to a session means for the host's lists, slots and accounts. */
#include "model.h"

static void list_reservation(struct host *host, struct session *session)
{
    struct session *later = TAILQ_FIRST(&host->reservations);
    while (later && later->period.start <= session->period.start)
        later = TAILQ_NEXT(later, links.reservation);
    if (later)
        TAILQ_INSERT_BEFORE(later, session, links.reservation);
    else
        TAILQ_INSERT_TAIL(&host->reservations, session, links.reservation);
}

static void follow_reservation(struct host *host, const struct session *former,
                               struct session *session, bool ends)
{
    bool was_listed = former->is_registered && former->period.start && session_is_pending(former);
    bool is_listed = !ends && session->period.start && session_is_pending(session);
    if (was_listed == is_listed)
        return;
    if (is_listed)
        list_reservation(host, session);
    else
        TAILQ_REMOVE(&host->reservations, session, links.reservation);
    host->reservation_count += (size_t)(is_listed - was_listed);
    queue_reconsider(host);
}

static void follow_queue(struct host *host, const struct session *former, struct session *session,
                         bool ends)
{
    struct waiter *was =
        former->is_registered && former->state == SESSION_QUEUED ? former->waiter : NULL;
    struct waiter *is = !ends && session->state == SESSION_QUEUED ? session->waiter : NULL;
    if (was && was != is)
        queue_leave(host, was);
    if (is && was != is)
        queue_join(host, is);
    /* The scheduler has dealt with a newcomer, but not with one that changed. */
    if (is && former->is_registered)
        queue_reconsider(host);
    if (former->waiter != session->waiter)
        waiter_free(host, former->waiter);
}

static void count_holder(struct host *host, const struct session *session, int sign)
{
    struct account *account = session->account;
    uint64_t weight = (uint64_t)(sign * (int64_t)session_cost(session));
    if (session_is_filler(session)) {
        account->filled += weight;
        host->filler_count += session->claim_count > 0 ? (size_t)sign : 0;
    } else {
        account->used += weight;
        host->contending_use += account->contends ? weight : 0;
    }
}

static void follow_slots(struct host *host, const struct session *former, struct session *session,
                         bool ends)
{
    struct session_list *holders =
        session->outer ? &session->outer->links.inner_holders : &host->holders;
    uint64_t used = session->account->used;
    if (former->claim_count == 0 && session->claim_count > 0)
        TAILQ_INSERT_TAIL(holders, session, links.holder);
    if (ends && session->claim_count > 0)
        TAILQ_REMOVE(holders, session, links.holder);
    count_holder(host, former, -1);
    if (!ends)
        count_holder(host, session, 1);
    /* Under a quota, what a user holds decides what their waiters may have, and a reservation that
     * began in part. Its booking comes first. */
    bool lacks_part = host->calendar.count > 0 && host->calendar.bookings[0].is_firm;
    if (used != session->account->used && (session->account->waiters > 0 || lacks_part) &&
        host->config && rules_quota(host->config, session->owner.uid) != NO_QUOTA)
        host->calendar.queue_due = AT_ONCE;

    for (size_t i = 0; !session->outer && i < session->claim_count; i++)
        if (!session_claim(former, session->claims[i].gpu, session->claims[i].slot))
            gpu_occupy(host, session, &session->claims[i]);
    for (size_t i = 0; !session->outer && i < former->claim_count; i++)
        if (ends || !session_claim(session, former->claims[i].gpu, former->claims[i].slot))
            gpu_vacate(host, session, &former->claims[i]);
}

/* A stop applies to all inside. A mere end lets the holders inside finish. */
static void inherit_end(struct host *host, struct session *inner)
{
    const struct session *outer = inner->outer;
    if (outer->stop_reason && !inner->stop_reason)
        session_mark_cancelled(host, inner, outer->stop_reason);
    else if (outer->closing && session_is_pending(inner) && !inner->end_reason)
        session_mark_over(host, inner, outer->closing);
}

static void follow_nesting(struct host *host, const struct session *former, struct session *session,
                           bool ends)
{
    struct session *outer = session->outer;
    if (outer && !former->is_registered)
        TAILQ_INSERT_TAIL(&outer->links.inner, session, links.inside);
    /* Also after its own change, which may have been decided before the outer one's. */
    if (outer && !ends)
        inherit_end(host, session);
    if (outer && ends) {
        TAILQ_REMOVE(&outer->links.inner, session, links.inside);
        host->calendar.queue_due = AT_ONCE;
    }
    if (outer)
        session_note_deadline(host, outer);
    if (ends || TAILQ_EMPTY(&session->links.inner))
        return;
    for (struct session *inner = TAILQ_FIRST(&session->links.inner); inner;
         inner = TAILQ_NEXT(inner, links.inside))
        inherit_end(host, inner);
    host->calendar.queue_due = AT_ONCE;
}

/* Who may pass a waiter depends on the holders' leases, and on which of them are filler. */
static bool changes_outlook(const struct session *former, const struct session *session)
{
    return former->claim_count > 0 && (former->terms.lease_until != session->terms.lease_until ||
                                       former->priority != session->priority);
}

void session_update_lists(struct host *host, const struct session *former, struct session *session,
                          bool ends)
{
    follow_reservation(host, former, session, ends);
    follow_queue(host, former, session, ends);
    if (ends)
        session_unregister(host, session);
    else
        session_note_deadline(host, session);
    follow_slots(host, former, session, ends);
    follow_nesting(host, former, session, ends);
    /* A reservation that began in part has its other GPUs booked. */
    if (former->claim_count > 0 && !gpu_set_empty(former->period.gpus))
        host->calendar.queue_due = AT_ONCE;
    if (host->waiter_count > 0 && changes_outlook(former, session))
        host->calendar.queue_due = AT_ONCE;
}
