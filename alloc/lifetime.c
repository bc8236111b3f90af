/* How sessions end: by a release, a lease, the limit of a wait or the exit of their process. */
#include "admission.h"
#include "alloc/model/rules.h"
#include "alloc/model/sessions.h"
#include "alloc/store/database.h"
#include "alloc/store/store.h"
#include "change.h"
#include "queue.h"
#include "slots.h"

/* The last commit tells the next boot until when sessions ran, and how the clocks stood. */
#define HEARTBEAT (10 * MINUTE)

int alloc_release(struct alloc *alloc, const struct asker *asker, const char *id,
                  struct refusal *why)
{
    struct session *session = session_by_id(alloc, id);
    if (!session)
        return 0;
    int error = admit_change(session, asker, why);
    return error ? error : change_end(alloc, session, END_RELEASED, asker->now, why);
}

static int find_own(const struct alloc *alloc, const struct asker *asker, uint64_t key,
                    struct session **session, struct refusal *why)
{
    *session = session_by_key(alloc, key);
    if (!*session)
        return REFUSE(why, ENODEV, "the session has ended");
    return admit_continuation(*session, asker, why);
}

static int set_terms(struct alloc *alloc, struct session *session, struct terms terms,
                     struct moment now, struct outcome *outcome, struct refusal *why)
{
    struct outcome done = {
        .session = session->key, .effect = DID_SET_TERMS, .former_terms = session->terms};
    struct session next = *session;
    next.terms = terms;
    int error = change_update(alloc, session, &next, now, why);
    if (!error && outcome)
        *outcome = done;
    return error;
}

int alloc_renew(struct alloc *alloc, const struct asker *asker, uint64_t key, int64_t lease,
                struct outcome *outcome, struct refusal *why)
{
    struct session *session;
    int error = find_own(alloc, asker, key, &session, why);
    if (!error)
        error = rules_check_lease(alloc->config, lease ? lease : NEVER, why);
    if (error)
        return error;
    struct terms terms = session->terms;
    if (session->state == SESSION_QUEUED)
        terms.lease = lease;
    else
        terms_start_lease(alloc, &terms, lease, asker->now);
    return set_terms(alloc, session, terms, asker->now, outcome, why);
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
    return set_terms(alloc, session, terms, asker->now, outcome, why);
}

int alloc_undo(struct alloc *alloc, const struct outcome *outcome, struct moment now,
               struct refusal *why)
{
    struct session *session = session_by_key(alloc, outcome->session);
    if (!session || outcome->effect == DID_NOTHING)
        return 0;
    if (outcome->effect == DID_CREATE)
        return change_end(alloc, session, END_UNDONE, now, why);
    if (outcome->effect == DID_SET_TERMS)
        return set_terms(alloc, session, outcome->former_terms, now, NULL, why);
    const struct gpu *gpu = alloc->gpus[outcome->gpu];
    if (!gpu || gpu->holders[outcome->slot] != session)
        return 0;
    return slot_give_back(alloc, session, outcome->gpu, outcome->slot, outcome->former_terms,
                          END_UNDONE, now, why);
}

void alloc_process_exited(struct alloc *alloc, uint64_t key, struct moment now)
{
    struct session *session = session_by_key(alloc, key);
    struct refusal unused;
    if (session && change_end(alloc, session, END_EXITED, now, &unused) < 0) {
        session->end_reason = END_EXITED;
        alloc->sessions_due = now.boot;
    }
}

static int end_if_due(struct alloc *alloc, struct session *session, struct moment now,
                      struct refusal *why)
{
    enum end_reason reason = session->end_reason;
    if (!reason && session->state == SESSION_EXPIRED)
        return 0;
    if (!reason && session->terms.deadline > now.boot) {
        alloc->sessions_due = MIN(alloc->sessions_due, session->terms.deadline);
        return 0;
    }
    if (!reason && session->state == SESSION_QUEUED)
        reason = session->end_reason = END_WAIT_LIMIT;
    if (!reason && session->terms.process.pid) {
        change_expire(alloc, session);
        return 0;
    }
    return change_end(alloc, session, reason ? reason : END_LEASE, now, why);
}

static int end_due_sessions(struct alloc *alloc, struct moment now, struct refusal *why)
{
    int first_error = 0;
    struct refusal later;
    alloc->sessions_due = NEVER;
    /* Backwards, since an ended session leaves the array. */
    for (size_t i = alloc->session_count; i-- > 0;) {
        int error = end_if_due(alloc, alloc->by_key[i], now, first_error ? &later : why);
        first_error = first_error ? first_error : error;
    }
    if (first_error)
        alloc->sessions_due = MIN(alloc->sessions_due, now.boot + RETRY_PAUSE);
    return first_error;
}

static int64_t heartbeat_due(const struct alloc *alloc)
{
    return alloc->session_count > 0 ? alloc->host.written.boot + HEARTBEAT : NEVER;
}

static int keep_durable(struct alloc *alloc, struct moment now, struct refusal *why)
{
    if (heartbeat_due(alloc) <= now.boot) {
        alloc->host.written = now; /* a failed beat is not worth repeating */
        store_begin(alloc, true);
        return store_commit(alloc, now, why);
    }
    if (alloc->sync_due > now.boot)
        return 0;
    int error = database_sync(alloc->database, why);
    alloc->sync_due = error ? now.boot + RETRY_PAUSE : NEVER;
    return error;
}

int alloc_run(struct alloc *alloc, struct moment now, struct refusal *why)
{
    struct refusal later;
    int error = alloc->sessions_due <= now.boot ? end_due_sessions(alloc, now, why) : 0;
    if (alloc->must_serve || alloc->queue_due <= now.boot) {
        int queue_error = queue_serve(alloc, now, error ? &later : why);
        error = error ? error : queue_error;
    }
    int sync_error = keep_durable(alloc, now, error ? &later : why);
    return error ? error : sync_error;
}

int64_t alloc_next_due(const struct alloc *alloc)
{
    if (alloc->must_serve)
        return 0;
    return MIN(MIN(alloc->sessions_due, alloc->queue_due),
               MIN(alloc->sync_due, heartbeat_due(alloc)));
}
