/* Cancelling sessions, and what the daemon learns of their jobs. */
#include "internal.h"

#include <fnmatch.h>

struct selection {
    const char *pattern;
    uid_t uid;
    enum end_reason reason; /* END_NONE while they are only counted */
    size_t count, unbound;
};

static void consider(struct host *host, struct session *session, struct selection *selection)
{
    if (!session || session->stop_reason || session->end_reason ||
        (selection->uid != ANY_USER && session->owner.uid != selection->uid) ||
        fnmatch(selection->pattern, session->id, 0) != 0)
        return;
    selection->count++;
    selection->unbound += !session_has_job(session);
    if (selection->reason)
        session_mark_cancelled(host, session, selection->reason);
}

/* Through the lists, which is quicker than by key. */
static void go_through(struct host *host, struct selection *selection)
{
    if (!strpbrk(selection->pattern, "*?")) {
        consider(host, host_session_named(host, selection->pattern), selection);
        return;
    }
    FOR_EACH_WAITER(waiter, host)
        consider(host, waiter->session, selection);
    FOR_EACH_HOLDER(holder, host)
        consider(host, holder, selection);
    FOR_EACH_RESERVATION(reservation, host)
        if (reservation->state == SESSION_RESERVED)
            consider(host, reservation, selection);
}

/* Only the reason is written now, by one statement. The ends follow from it, in short passes. */
int alloc_cancel(struct alloc *alloc, const char *pattern, uid_t uid, enum end_reason reason,
                 struct moment now, struct refusal *why)
{
    struct selection selection = {pattern, uid, .reason = END_NONE};
    go_through(&alloc->host, &selection);
    if (selection.count == 0)
        return apply_nothing(alloc, pattern, why);
    int error = disk_admit(&alloc->store, selection.unbound > 0, why);
    if (error)
        return error;
    const struct session *only = host_session_named(&alloc->host, pattern);
    store_begin(&alloc->store);
    store_cancel(&alloc->store, only, pattern, uid, reason);
    error = store_commit(&alloc->store, now, why);
    if (error)
        return error;
    if (selection.unbound > 0)
        apply_note_owed(alloc, pattern, disk_owe(&alloc->store));
    selection.reason = reason;
    go_through(&alloc->host, &selection);
    return 0;
}

int alloc_note_sigterm(struct alloc *alloc, uint64_t key, int64_t kill_at, struct moment now,
                       struct refusal *why)
{
    struct change change = change_of(host_session(&alloc->host, key), CHANGE_NOTE);
    change.next.kill_at = kill_at;
    change.next.has_had_sigterm = true;
    return apply_one(alloc, change, now, why);
}

int alloc_note_members(struct alloc *alloc, uint64_t key, const struct process_id *members,
                       size_t count, struct moment now, struct refusal *why)
{
    store_begin(&alloc->store);
    for (size_t i = 0; i < count; i++)
        store_put_member(&alloc->store, key, members[i]);
    return store_commit(&alloc->store, now, why);
}

int alloc_recall_members(struct alloc *alloc, uint64_t key,
                         int (*take)(void *context, void *process_id), void *context)
{
    return store_read_members(&alloc->store, key, take, context);
}

int alloc_note_move(struct alloc *alloc, uint64_t key, struct moment now, struct refusal *why)
{
    struct change change = change_of(host_session(&alloc->host, key), CHANGE_NOTE);
    change.next.enclosure.was_moved = true;
    return apply_one(alloc, change, now, why);
}

struct job_record *alloc_job_record(struct alloc *alloc, uint64_t key)
{
    struct session *session = host_session(&alloc->host, key);
    return session ? &session->job : NULL;
}

void alloc_job_ended(struct alloc *alloc, uint64_t key)
{
    struct session *session = host_session(&alloc->host, key);
    if (session && !session->end_reason && !session->closing)
        session_mark_over(&alloc->host, session,
                          session->stop_reason ? session->stop_reason : END_EXITED);
}

void alloc_job_failed(struct alloc *alloc, uint64_t key)
{
    struct session *session = host_session(&alloc->host, key);
    if (session && !session->end_reason)
        session_mark_over(&alloc->host, session, END_UNSATISFIABLE);
}
