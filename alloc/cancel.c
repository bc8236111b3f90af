/* Cancelling sessions. */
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
    if (!session || session_is_going(session) ||
        (selection->uid != ANY_USER && session->owner.uid != selection->uid) ||
        fnmatch(selection->pattern, session->id, 0) != 0)
        return;
    selection->count++;
    selection->unbound += !session_has_job(session);
    if (selection->reason)
        session_mark_cancelled(host, session, selection->reason);
}

/* Walks the three lists of sessions, since FOR_EACH_SESSION searches a tree at each step. */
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
