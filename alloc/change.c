#include "change.h"

#include "alloc/model/gpus.h"
#include "alloc/model/sessions.h"
#include "alloc/store/ledger.h"
#include "alloc/store/store.h"
#include "queue.h"

static bool is_bound(const struct session *session)
{
    return session->terms.process.pid != 0;
}

static int compare_claims(const void *a, const void *b)
{
    const struct claim *first = a, *second = b;
    return (first->gpu * SLOTS_MAX + first->slot) - (second->gpu * SLOTS_MAX + second->slot);
}

static const struct claim *find_claim(const struct session *session, const struct claim *claim)
{
    if (!session || session->claim_count == 0)
        return NULL;
    return bsearch(claim, session->claims, session->claim_count, sizeof(*claim), compare_claims);
}

static void write_claims(struct alloc *alloc, const struct session *current, struct session *next,
                         struct moment now)
{
    for (size_t i = 0; current && i < current->claim_count; i++) {
        const struct claim *claim = &current->claims[i];
        if (!find_claim(next, claim)) {
            store_delete_claim(alloc, claim);
            next->gpu_seconds += ledger_book_claim(alloc, next->owner.uid, claim, now);
        }
    }
    for (size_t i = 0; i < next->claim_count; i++) {
        const struct claim *claim = &next->claims[i], *former = find_claim(current, claim);
        if (former && former->asked_lease == claim->asked_lease &&
            former->asked_pid == claim->asked_pid)
            continue;
        if (former)
            store_delete_claim(alloc, former);
        store_add_claim(alloc, next, claim);
    }
}

static int commit(struct alloc *alloc, const struct session *current, struct session *next,
                  struct moment now, struct refusal *why)
{
    const struct alloc_hooks *hooks = &alloc->hooks;
    if (next->claim_count > 1)
        qsort(next->claims, next->claim_count, sizeof(*next->claims), compare_claims);
    if (next->claim_count > 0)
        next->state =
            is_bound(next) && next->terms.deadline <= now.boot ? SESSION_EXPIRED : SESSION_ACTIVE;
    int error = hooks->prepare ? hooks->prepare(hooks->context, current, next, why) : 0;
    if (error)
        return error;

    /* A power cut ends a bound session anyway, so losing its last change loses nothing. */
    store_begin(alloc, !is_bound(next) || (current && !is_bound(current)));
    write_claims(alloc, current, next, now);
    store_put_session(alloc, next);
    error = store_commit(alloc, now, why);
    if (error && hooks->abandon)
        hooks->abandon(hooks->context, current, next);
    if (!error && next->state != SESSION_EXPIRED)
        alloc->sessions_due = MIN(alloc->sessions_due, next->terms.deadline);
    return error;
}

static void announce(const struct alloc *alloc, const struct session *session, enum change change)
{
    if (alloc->hooks.changed)
        alloc->hooks.changed(alloc->hooks.context, session, change);
}

int change_create(struct alloc *alloc, struct session *session, struct moment now,
                  struct refusal *why)
{
    session->key = ++alloc->host.last_key;
    session->created = now.wall;
    int error = commit(alloc, NULL, session, now, why);
    if (error) {
        session_free(alloc, session);
        return error;
    }
    session_insert(alloc, session);
    for (size_t i = 0; i < session->claim_count; i++)
        gpu_occupy(alloc, session, &session->claims[i]);
    if (session->waiter)
        queue_join(alloc, session->waiter);
    announce(alloc, session, session->waiter ? CHANGE_QUEUED : CHANGE_GRANTED);
    return 0;
}

int change_update(struct alloc *alloc, struct session *session, struct session *next,
                  struct moment now, struct refusal *why)
{
    bool has_new_claims = next->claims != session->claims;
    int error = commit(alloc, session, next, now, why);
    if (error) {
        if (has_new_claims)
            free(next->claims);
        return error;
    }
    const struct session former = *session;
    *session = *next;
    if (session->waiter && session->claim_count > 0)
        queue_leave(alloc, session);
    for (size_t i = 0; i < session->claim_count; i++)
        if (!find_claim(&former, &session->claims[i]))
            gpu_occupy(alloc, session, &session->claims[i]);
    for (size_t i = 0; i < former.claim_count; i++)
        if (!find_claim(session, &former.claims[i]))
            gpu_vacate(alloc, session, &former.claims[i]);
    if (has_new_claims)
        free(former.claims);

    if (former.claim_count == session->claim_count)
        announce(alloc, session, CHANGE_TERMS);
    else
        announce(alloc, session, former.claim_count == 0 ? CHANGE_GRANTED : CHANGE_SLOTS);
    return 0;
}

void change_write_end(struct alloc *alloc, const struct session *session, enum end_reason reason,
                      struct moment now)
{
    double gpu_seconds = session->gpu_seconds;
    for (size_t i = 0; i < session->claim_count; i++) {
        store_delete_claim(alloc, &session->claims[i]);
        gpu_seconds += ledger_book_claim(alloc, session->owner.uid, &session->claims[i], now);
    }
    store_delete_session(alloc, session);
    ledger_add_history(alloc, session, reason, gpu_seconds, now);
}

void change_discard(struct alloc *alloc, struct session *session, enum end_reason reason)
{
    session->end_reason = reason;
    session_remove(alloc, session);
    if (session->waiter) {
        queue_leave(alloc, session);
        alloc->must_serve = true;
    }
    for (size_t i = 0; i < session->claim_count; i++)
        gpu_vacate(alloc, session, &session->claims[i]);
    announce(alloc, session, CHANGE_ENDED);
    session_free(alloc, session);
}

int change_end(struct alloc *alloc, struct session *session, enum end_reason reason,
               struct moment now, struct refusal *why)
{
    /* An end that no write asked for would come about again after a power cut. */
    store_begin(alloc, !is_bound(session) && (reason == END_RELEASED || reason == END_UNDONE));
    change_write_end(alloc, session, reason, now);
    int error = store_commit(alloc, now, why);
    if (!error)
        change_discard(alloc, session, reason);
    return error;
}

void change_expire(struct alloc *alloc, struct session *session)
{
    session->state = SESSION_EXPIRED;
    announce(alloc, session, CHANGE_EXPIRED);
}

void terms_start_lease(const struct alloc *alloc, struct terms *terms, int64_t lease,
                       struct moment now)
{
    int64_t limit = alloc->config->max_lease;
    terms->lease = limit && (lease == 0 || lease > limit) ? limit : lease;
    terms->deadline = terms->lease ? now.boot + terms->lease : NEVER;
}

int session_take_grant(const struct alloc *alloc, struct session *session,
                       const struct grant *grant, struct moment now, struct refusal *why)
{
    size_t count = 0;
    FOR_EACH_GPU(number, alloc->known)
        count += grant->slots[number];
    session->claims = calloc(MAX(count, 1), sizeof(*session->claims));
    if (!session->claims)
        return REFUSE_NO_MEMORY(why);
    FOR_EACH_GPU(number, alloc->known) {
        const struct gpu *gpu = alloc->gpus[number];
        for (unsigned slot = 0, left = grant->slots[number]; left > 0; slot++) {
            if (!gpu->holders[slot]) {
                session->claims[session->claim_count++] = gpu_make_claim(gpu, slot, now);
                left--;
            }
        }
    }
    session->granted = now.wall;
    terms_start_lease(alloc, &session->terms, session->terms.lease, now);
    return 0;
}
