/* Making changes: prepare the outside world, commit, update memory, let the outside world follow.
 */
#include "hash.h"
#include "internal.h"

/* For how long a user's leases let no job pass, after one that did has outlived its lease. */
#define DISTRUST (7 * DAY)

/* Effects get NULL for a session that did not exist before the change. */
static const struct session *or_null_if_new(const struct session *session)
{
    return session->is_registered ? session : NULL;
}

static bool can_be_refused(const struct change *change)
{
    return change->kind < CHANGE_EXPIRED;
}

static void abandon(const struct alloc *alloc, const struct change *change, size_t effects)
{
    while (can_be_refused(change) && effects-- > 0) {
        const struct effect *effect = &alloc->hooks.effects[effects];
        if (effect->abandon)
            effect->abandon(effect->context, or_null_if_new(change->session), &change->next);
    }
}

/* A power cut ends a bound session anyway, and what is due by the clock would be due again, so
 * losing such a change loses nothing. */
static bool must_be_synced(const struct session *before, const struct session *after)
{
    if (after->closing && !before->closing)
        return after->closing == END_RELEASED;
    if (after->end_reason && after->end_reason != END_RELEASED && after->end_reason != END_UNDONE)
        return false;
    return !session_has_job(after) || (before->is_registered && !session_has_job(before));
}

/* No caller waits for an answer to these changes, so they are tried also while the disk fails. */
static bool is_automatic(const struct change *change)
{
    return change->is_automatic ||
           (!can_be_refused(change) && change->next.end_reason != END_RELEASED);
}

/* Does everything that can fail before the commit. After a failure nothing is left of it. */
static int prepare(struct alloc *alloc, struct change *change, struct refusal *why)
{
    size_t done = 0;
    int error =
        is_automatic(change)
            ? 0
            : disk_admit(&alloc->store, must_be_synced(change->session, &change->next), why);
    for (; !error && can_be_refused(change) && done < COUNT_OF(alloc->hooks.effects); done++) {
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

static uint64_t *owed_for(struct alloc *alloc, const char *id)
{
    return &alloc->owed_by_id[text_hash(id, strlen(id)) % COUNT_OF(alloc->owed_by_id)];
}

void apply_note_owed(struct alloc *alloc, const char *id, uint64_t owed)
{
    *owed_for(alloc, id) = owed;
}

int apply_nothing(struct alloc *alloc, const char *id, struct refusal *why)
{
    const struct session *session = host_session_named(&alloc->host, id);
    /* Commit number 1 stands for whatever a crashed daemon left unsynced; see start() in alloc.c.
     */
    if (MAX(*owed_for(alloc, id), 1) <= alloc->host.synced || (session && session_has_job(session)))
        return 0;
    int error = disk_admit(&alloc->store, true, why);
    if (!error)
        disk_owe(&alloc->store);
    return error;
}

static int commit(struct alloc *alloc, const struct decisions *decisions, struct moment now,
                  struct refusal *why)
{
    store_begin(&alloc->store);
    for (size_t i = 0; i < decisions->change_count; i++)
        store_write_change(&alloc->store, &decisions->changes[i], now);
    int error = store_commit(&alloc->store, now, why);
    if (error)
        return error;
    alloc->deadlines_retry_at = 0;
    for (size_t i = 0; i < decisions->change_count; i++) {
        struct change *change = &decisions->changes[i];
        uint64_t owed =
            must_be_synced(change->session, &change->next) ? disk_owe(&alloc->store) : 0;
        if (owed)
            apply_note_owed(alloc, change->next.id, owed);
        if (change->kind != CHANGE_TERMS)
            change->next.owed = owed;
    }
    return 0;
}

/* Cannot fail. */
static void install(struct host *host, struct change *change, struct moment now)
{
    struct session *session = change->session;
    const struct session former = change->before = *session;
    bool ends = change->kind == CHANGE_ENDED;
    account_settle(host, session->account, now.boot);
    *session = change->next;
    session->is_registered = true;
    session->links = former.links;
    change->claims_to_free = session->claims != former.claims ? former.claims : NULL;
    session_update_lists(host, &former, session, ends);
    if (ends && former.request && former.claim_count > 0 && !former.period.start &&
        is_whole_run(session->end_reason))
        account_note_run(session->account, session->kind, now.boot - session_held_since(session));
    if (change->kind == CHANGE_EXPIRED && (session->terms.passed || session->period.start) &&
        (!session->closing || session->closing == END_LEASE))
        session->account->distrusted_until = now.boot + DISTRUST;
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

static void give_up(struct alloc *alloc, struct change *change, struct moment now)
{
    if (change->was_refused)
        return;
    if (!change->session->is_registered)
        session_unregister(&alloc->host, change->session);
    abandon(alloc, change, COUNT_OF(alloc->hooks.effects));
    /* An expiry follows from the stored deadline, so it holds even if it cannot be written. */
    if (change->kind == CHANGE_EXPIRED) {
        install(&alloc->host, change, now);
        announce(alloc, change);
    }
}

/* A new waiter leaves the forecast valid if that stopped before the previous waiter of its cohort.
 * This keeps a large sweep cheap. */
static bool alters_forecast(const struct alloc *alloc, const struct change *change)
{
    if (change->kind != CHANGE_QUEUED || change->session->is_registered)
        return true;
    const struct waiter *last = TAILQ_LAST(&change->next.waiter->cohort->members, member_list);
    return !last || last->forecast == alloc->forecast.serial;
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
        give_up(alloc, &changes[i], now);
    if (error)
        return error;

    for (size_t i = 0; i < count; i++)
        if (alters_forecast(alloc, &changes[i]))
            alloc->forecast_expires = 0;
    if (decisions->calendar)
        calendar_copy(&alloc->host.calendar, decisions->calendar);
    for (size_t i = 0; i < decisions->standing_count; i++)
        decisions->standings[i].cohort->standing = decisions->standings[i].standing;
    for (size_t i = 0; i < decisions->hold_count; i++)
        decisions->holds[i].waiter->hold = decisions->holds[i].hold;
    for (size_t i = 0; i < count; i++)
        install(&alloc->host, &changes[i], now);
    accounts_find_contenders(&alloc->host, now.boot);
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
