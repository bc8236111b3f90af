/* Making changes: prepare the outside world, commit, update memory, let the outside world follow.
 */
#include "internal.h"

/* Effects get NULL for a session that did not exist before the change. */
static const struct session *or_null_if_new(const struct session *session)
{
    return session->is_registered ? session : NULL;
}

static bool can_be_refused(const struct change *change)
{
    return change->kind != CHANGE_EXPIRED && change->kind != CHANGE_ENDED;
}

static void abandon(const struct alloc *alloc, const struct change *change, size_t effects)
{
    while (can_be_refused(change) && effects-- > 0) {
        const struct effect *effect = &alloc->hooks.effects[effects];
        if (effect->abandon)
            effect->abandon(effect->context, or_null_if_new(change->session), &change->next);
    }
}

/* Does everything that can fail before the commit. After a failure nothing is left of it. */
static int prepare(struct alloc *alloc, struct change *change, struct refusal *why)
{
    size_t done = 0;
    int error = 0;
    for (; can_be_refused(change) && done < COUNT_OF(alloc->hooks.effects); done++) {
        const struct effect *effect = &alloc->hooks.effects[done];
        if (effect->prepare &&
            (error = effect->prepare(effect->context, or_null_if_new(change->session),
                                     &change->next, why)))
            break;
    }
    if (!error && !change->session->is_registered &&
        session_register(&alloc->host, change->session) < 0)
        error = REFUSE_NO_MEMORY(why);
    if (error)
        abandon(alloc, change, done);
    change->was_refused = error != 0;
    return error;
}

/* A power cut ends a bound session anyway, and what is due by the clock would be due again, so
 * losing such a change loses nothing. */
static bool must_be_synced(const struct change *change)
{
    const struct session *session = change->session, *next = &change->next;
    if (change->kind == CHANGE_ENDED && next->end_reason != END_RELEASED &&
        next->end_reason != END_UNDONE)
        return false;
    return !next->terms.process.pid || (session->is_registered && !session->terms.process.pid);
}

static int commit(struct alloc *alloc, const struct decisions *decisions, struct moment now,
                  struct refusal *why)
{
    bool durable = false;
    for (size_t i = 0; i < decisions->change_count; i++)
        durable |= must_be_synced(&decisions->changes[i]);
    store_begin(&alloc->store, durable);
    for (size_t i = 0; i < decisions->change_count; i++)
        store_write_change(&alloc->store, &decisions->changes[i], now);
    return store_commit(&alloc->store, now, why);
}

/* Cannot fail. */
static void install(struct host *host, struct change *change)
{
    struct session *session = change->session;
    const struct session former = change->before = *session;
    bool ends = change->kind == CHANGE_ENDED;
    *session = change->next;
    session->is_registered = true;
    change->claims_to_free = session->claims != former.claims ? former.claims : NULL;

    if (change->kind == CHANGE_QUEUED)
        queue_join(host, session->waiter);
    else if (former.is_registered && former.waiter && (ends || !session->waiter))
        queue_leave(host, former.waiter);
    if (former.waiter != session->waiter)
        free(former.waiter);
    if (ends)
        session_unregister(host, session);
    if (ends && former.waiter)
        host->calendar.queue_due = 0; /* its bookings are free now */
    if (!ends)
        host->calendar.deadlines_due = MIN(host->calendar.deadlines_due, session_deadline(session));

    for (size_t i = 0; i < session->claim_count; i++)
        if (!session_claim(&former, session->claims[i].gpu, session->claims[i].slot))
            gpu_occupy(host, session, &session->claims[i]);
    for (size_t i = 0; i < former.claim_count; i++)
        if (ends || !session_claim(session, former.claims[i].gpu, former.claims[i].slot))
            gpu_vacate(host, session, &former.claims[i]);
}

static void announce(struct alloc *alloc, const struct change *change)
{
    for (size_t i = COUNT_OF(alloc->hooks.effects); i-- > 0;) {
        const struct effect *effect = &alloc->hooks.effects[i];
        if (effect->follow)
            effect->follow(effect->context, or_null_if_new(&change->before), change->session,
                           change->kind);
    }
    if (change->kind == CHANGE_ENDED)
        session_free(&alloc->host, change->session);
}

static void give_up(struct alloc *alloc, struct change *change)
{
    if (change->was_refused)
        return;
    if (!change->session->is_registered)
        session_unregister(&alloc->host, change->session);
    abandon(alloc, change, COUNT_OF(alloc->hooks.effects));
    /* An expiry follows from the stored deadline, so it holds even if it cannot be written. */
    if (change->kind == CHANGE_EXPIRED) {
        install(&alloc->host, change);
        announce(alloc, change);
    }
}

int apply(struct alloc *alloc, struct decisions *decisions, struct moment now, struct refusal *why)
{
    struct change *changes = decisions->changes;
    size_t count = decisions->change_count;
    struct refusal later;
    int error = 0;
    /* It goes on after a refusal, so that the caller learns of every one. */
    for (size_t i = 0; i < count; i++) {
        int refusal = prepare(alloc, &changes[i], error ? &later : why);
        error = error ? error : refusal;
    }
    if (!error && count > 0)
        error = commit(alloc, decisions, now, why);
    for (size_t i = 0; error && i < count; i++)
        give_up(alloc, &changes[i]);
    if (error)
        return error;

    if (decisions->calendar)
        calendar_copy(&alloc->host.calendar, decisions->calendar);
    for (size_t i = 0; i < decisions->wait_state_count; i++)
        decisions->wait_states[i].waiter->wait = decisions->wait_states[i].wait;
    for (size_t i = 0; i < count; i++)
        install(&alloc->host, &changes[i]);
    for (size_t i = 0; i < count; i++)
        announce(alloc, &changes[i]);
    return 0;
}

int apply_one(struct alloc *alloc, struct change change, struct moment now, struct refusal *why)
{
    int error = apply(alloc, &(struct decisions){.change_count = 1, .changes = &change}, now, why);
    free(change.claims_to_free);
    return error;
}
