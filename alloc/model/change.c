#include "change.h"

#include "model.h"

struct change change_of(struct session *session, enum change_kind kind)
{
    return (struct change){kind, session, .next = *session};
}

/* The slots must stay held for the sessions inside, so one that has any only closes. */
struct change change_to_end(struct session *session, enum end_reason reason)
{
    struct change change = change_of(session, CHANGE_ENDED);
    struct session *next = &change.next;
    next->end_reason = reason;
    if (TAILQ_EMPTY(&session->links.inner))
        return change;
    change.kind = reason == END_RELEASED ? CHANGE_TERMS : CHANGE_EXPIRED;
    next->end_reason = END_NONE;
    next->closing = reason;
    next->state = session->state == SESSION_ACTIVE ? SESSION_EXPIRED : session->state;
    if (session->state != SESSION_STOPPING || reason == END_REBOOT)
        next->terms.process = (struct process_id){0};
    return change;
}

struct change change_to_stop(struct session *session, enum end_reason reason, int64_t kill_at)
{
    if (!session_takes_time_to_stop(session))
        return change_to_end(session, reason);
    struct change change = change_of(session, CHANGE_STOPPING);
    change.next.state = SESSION_STOPPING;
    change.next.stop_reason = reason;
    change.next.kill_at = kill_at;
    change.next.closing = session_has_job(session) ? session->closing : reason;
    return change;
}

int change_copy_claims(struct change *change, size_t more)
{
    struct session *next = &change->next;
    struct claim *claims = calloc(next->claim_count + more, sizeof(*claims));
    if (!claims)
        return -ENOMEM;
    for (size_t i = 0; i < next->claim_count; i++)
        claims[i] = next->claims[i];
    next->claims = change->claims_to_free = claims;
    return 0;
}

void change_set_terms(struct change *change, struct terms terms, struct moment now)
{
    struct session *next = &change->next;
    terms.revision = change->session->terms.revision + 1;
    next->terms = terms;
    if (next->state == SESSION_ACTIVE || next->state == SESSION_EXPIRED)
        next->state = session_has_job(next) && terms.lease_until <= now.boot ? SESSION_EXPIRED
                                                                             : SESSION_ACTIVE;
}

void change_grant(struct change *change, const struct config *config, struct moment now)
{
    struct session *next = &change->next;
    change->kind = CHANGE_GRANTED;
    next->state = SESSION_ACTIVE;
    next->granted = now.wall;
    next->wait_until = NEVER;
    next->waiter = NULL;
    rules_start_lease(config, &next->terms, session_lease_wanted(next, now), now.boot);
}

void change_limit_lease(struct change *change, const struct lease_limits *limits, struct moment now)
{
    struct terms *terms = &change->next.terms;
    if (limits->cut_at < terms->lease_until) {
        terms->lease = limits->cut_at - now.boot;
        terms->lease_until = limits->cut_at;
        terms->is_cut = true;
    }
    if (limits->passed && terms->lease) {
        terms->passed = limits->passed;
        terms->passed_until = MAX(limits->passed_until, terms->lease_until);
    }
}

int change_take_slot(struct change *change, const struct config *config, const struct asker *asker,
                     const struct request *request, const struct gpu *gpu, unsigned slot)
{
    struct session *next = &change->next;
    if (change_copy_claims(change, 1) < 0)
        return -ENOMEM;
    if (!next->is_registered)
        change_grant(change, config, asker->now);
    struct terms terms = next->terms;
    if (request->lease)
        rules_start_lease(config, &terms, request->lease, asker->now.boot);
    if (request->pid) {
        terms.process = asker->process;
        terms.binding = asker->binding;
    }
    change_set_terms(change, terms, asker->now);
    struct claim *claim = session_claim(next, gpu->number, slot);
    if (!claim) {
        claim = &next->claims[next->claim_count++];
        *claim = gpu_make_claim(gpu, slot, next, asker->now);
    }
    claim->asked_lease = request->lease;
    claim->asked_pid = asker->process.pid;
    session_sort_claims(next);
    return 0;
}
