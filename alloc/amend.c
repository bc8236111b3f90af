/* What an owner does to a session without asking for more: renewing, rebinding, giving back. */
#include "internal.h"

struct outcome outcome_for(const struct session *session, enum outcome_effect effect)
{
    return (struct outcome){
        .session = session->key,
        .effect = effect,
        .former_revision = session->terms.revision,
        .former_lease = session->terms.lease,
        .former_lease_until = session_is_pending(session) ? 0 : session->terms.lease_until,
        .former_process = session->terms.process,
    };
}

int alloc_release(struct alloc *alloc, const struct asker *asker, const char *id,
                  struct refusal *why)
{
    struct session *session = host_session_named(&alloc->host, id);
    int error = session ? admit_change(session, asker, why) : 0;
    if (!error && (!session || session->closing))
        return apply_nothing(alloc, id, why);
    return error ? error : apply_one(alloc, change_to_end(session, END_RELEASED), asker->now, why);
}

static int set_terms(struct alloc *alloc, struct session *session, struct terms terms, bool is_undo,
                     struct moment now, struct refusal *why)
{
    struct change change = change_of(session, CHANGE_TERMS);
    change.is_automatic = is_undo;
    change_set_terms(&change, terms, now);
    return apply_one(alloc, change, now, why);
}

/* Frees a slot that the session holds, and sets its terms. It ends with its last slot. */
static int give_back(struct alloc *alloc, struct session *session, unsigned gpu, unsigned slot,
                     struct terms terms, enum end_reason reason, struct moment now,
                     struct refusal *why)
{
    if (session->claim_count == 1)
        return apply_one(alloc, change_to_end(session, reason), now, why);
    const struct session *inner = session_inner_holder(session, gpu, slot);
    if (inner)
        return REFUSE(why, EBUSY,
                      "slot %u/%u is in use by session %s, inside %s; release that first", gpu,
                      slot, inner->id, session->id);
    struct change change = change_of(session, CHANGE_SLOTS);
    struct session *next = &change.next;
    change.is_automatic = reason == END_UNDONE;
    if (change_copy_claims(&change, 0) < 0)
        return REFUSE_NO_MEMORY(why);
    struct claim *claim = session_claim(next, gpu, slot);
    *claim = next->claims[--next->claim_count];
    session_sort_claims(next);
    change_set_terms(&change, terms, now);
    return apply_one(alloc, change, now, why);
}

int alloc_release_slot(struct alloc *alloc, const struct asker *asker, const char *id, unsigned gpu,
                       unsigned slot, struct refusal *why)
{
    struct session *holder = alloc->host.gpus[gpu]->holders[slot];
    if (!holder)
        return apply_nothing(alloc, id, why);
    if (strcmp(holder->id, id) != 0)
        return REFUSE(why, EPERM, "slot %u/%u is held by session %s, not by %s", gpu, slot,
                      holder->id, id);
    int error = admit_change(holder, asker, why);
    return error
               ? error
               : give_back(alloc, holder, gpu, slot, holder->terms, END_RELEASED, asker->now, why);
}

static int find_own(const struct alloc *alloc, const struct asker *asker, uint64_t key,
                    struct session **session, struct refusal *why)
{
    *session = host_session(&alloc->host, key);
    if (!*session)
        return REFUSE(why, ENODEV, "the session has ended");
    return admit_continuation(*session, asker, why);
}

int alloc_renew(struct alloc *alloc, const struct asker *asker, uint64_t key, int64_t lease,
                struct outcome *outcome, struct refusal *why)
{
    struct session *session;
    int error = find_own(alloc, asker, key, &session, why);
    if (!error)
        error = admit_lease(alloc->host.config, lease ? lease : NEVER, why);
    if (error)
        return error;
    if (session_is_pending(session) && session->period.until)
        return REFUSE(why, EINVAL,
                      "session %s has a fixed end until it begins; release it and ask again",
                      session->id);
    struct session next = *session;
    if (session_is_pending(session))
        next.terms.lease = lease;
    else
        rules_start_lease(alloc->host.config, &next.terms, lease, asker->now.boot);
    error = admit_renewal(&alloc->host, session, &next, asker->now, why);
    *outcome = outcome_for(session, DID_SET_TERMS);
    return error ? error : set_terms(alloc, session, next.terms, false, asker->now, why);
}

/* Filler has started outside the quota and the queue, which its owner may not make permanent. */
int alloc_set_priority(struct alloc *alloc, const struct asker *asker, uint64_t key,
                       enum priority priority, struct refusal *why)
{
    struct session *session;
    int error = find_own(alloc, asker, key, &session, why);
    if (error || session->priority == priority)
        return error ? error : apply_nothing(alloc, session->id, why);
    if ((error = admit_priority(asker, priority, why)))
        return error;
    if (session->outer || session->period.start)
        return REFUSE(why, EINVAL,
                      "a reservation has no priority, nor has a session inside another");
    if (session_is_filler(session) && !session_is_pending(session) && !asker->who.admin)
        return REFUSE(why, EPERM, "session %s runs as filler, and only an admin may raise it now",
                      session->id);
    struct change change = change_of(session, CHANGE_TERMS);
    change.next.priority = priority;
    if (session_is_filler(session) && !session_is_pending(session) &&
        (error = admit_before_reservations(&alloc->host, session, &change.next, asker->now, why)))
        return error;
    if (session->waiter && !(change.next.waiter = waiter_new(&alloc->host, session, &change.next,
                                                             &session->waiter->cohort->demand)))
        return REFUSE_NO_MEMORY(why);
    error = apply_one(alloc, change, asker->now, why);
    if (error && session->waiter)
        waiter_free(&alloc->host, change.next.waiter);
    return error;
}

int alloc_rebind(struct alloc *alloc, const struct asker *asker, uint64_t key,
                 struct outcome *outcome, struct refusal *why)
{
    struct session *session;
    int error = find_own(alloc, asker, key, &session, why);
    if (error)
        return error;
    struct terms terms = session->terms;
    terms.process = asker->process;
    terms.binding = asker->binding;
    *outcome = outcome_for(session, DID_SET_TERMS);
    return set_terms(alloc, session, terms, false, asker->now, why);
}

/* If the session was granted since, its former lease counts from that grant. */
static struct terms former_terms(const struct host *host, const struct session *session,
                                 const struct outcome *outcome)
{
    struct terms terms = {outcome->former_lease, NEVER, .process = outcome->former_process};
    bool is_same_process = process_id_equal(terms.process, session->terms.process);
    terms.binding = is_same_process ? session->terms.binding : BOUND_UNTOLD;
    terms.passed = session->terms.passed;
    terms.passed_until = session->terms.passed_until;
    if (session_is_pending(session))
        return terms;
    terms.lease_until = outcome->former_lease_until;
    if (terms.lease_until == 0)
        rules_start_lease(host->config, &terms, terms.lease, session_held_since(session));
    return terms;
}

int alloc_undo(struct alloc *alloc, const struct outcome *outcome, struct moment now,
               struct refusal *why)
{
    struct session *session = host_session(&alloc->host, outcome->session);
    if (!session || outcome->effect == DID_NOTHING)
        return 0;
    bool is_claim = outcome->effect == DID_CLAIM;
    if (is_claim && !session_claim(session, outcome->gpu, outcome->slot))
        return 0;
    /* Marked rather than ended, so that it goes also if that cannot be written now. */
    if (outcome->effect == DID_CREATE || (is_claim && session->claim_count == 1)) {
        session_mark_over(&alloc->host, session, END_UNDONE);
        disk_owe(&alloc->store);
        return 0;
    }
    bool is_latest = session->terms.revision == outcome->former_revision + 1;
    struct terms terms = is_latest ? former_terms(&alloc->host, session, outcome) : session->terms;
    if (!is_claim && !is_latest)
        return REFUSE(why, EINVAL, "the session was changed again since");
    int error = is_claim ? give_back(alloc, session, outcome->gpu, outcome->slot, terms, END_UNDONE,
                                     now, why)
                         : set_terms(alloc, session, terms, true, now, why);
    /* So that the change before this one can be taken back too. */
    if (!error && is_latest)
        session->terms.revision = outcome->former_revision;
    return error;
}
