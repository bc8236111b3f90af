/* Reads that wait for a session's grant: of its `wait`, and of the descriptor that asked for it. */
#include "fs/session/tracker.h"
#include "handlers.h"

void await_session(struct handle *handle, const struct session *session)
{
    if (session) {
        handle->progress.wait_key = session->key;
        listen_to(&handle->listener, &tracker_of(session)->listeners);
    } else if (!handle->progress.read_error) {
        handle->progress.read_error = -ENODEV;
    }
}

void open_wait(void *files, struct handle *handle, const struct node *node)
{
    await_session(handle, node_session(node));
}

void resume_wait(void *context, struct handle *handle)
{
    const struct files *files = context;
    await_session(handle, host_session(files->host, handle->progress.wait_key));
}

/* Whether its grant is as durable as it will be. If not, the listeners are woken when it is. */
static bool await_durable_grant(struct files *files, const struct session *session)
{
    if (session_is_pending(session))
        return false;
    files->awaits_sync |= session->owed > files->host->synced;
    return session->owed <= files->host->synced;
}

void files_note_sync(struct files *files)
{
    if (!files->awaits_sync)
        return;
    files->awaits_sync = false;
    FOR_EACH_HOLDER(holder, files->host)
        if (await_durable_grant(files, holder))
            listeners_wake(&tracker_of(holder)->listeners);
}

void files_note_arrival(void *files, const struct session *session, const struct refusal *failure)
{
    if (failure)
        errors_add(files, session->owner.uid, NULL, session->id, failure);
    listeners_wake(&tracker_of(session)->listeners);
}

int await_start(const struct view *view, const struct session *session, pid_t thread)
{
    int error =
        enclosure_await(files_of(view)->enclosures, session, thread, view->reader, view->why);
    if (error)
        return error == -EAGAIN ? -EINPROGRESS : error;
    return await_durable_grant(view->context, session) ? 0 : -EAGAIN;
}

bool has_containment(const struct view *view)
{
    const struct session *session = node_session(&view->node);
    struct refusal unused;
    bool is_moving = enclosure_await(files_of(view)->enclosures, session, 0, 0, &unused) == -EAGAIN;
    listen_to(&view->handle->listener, is_moving ? &tracker_of(session)->listeners : NULL);
    return !is_moving;
}

int show_wait(const struct view *view, FILE *out)
{
    int error = await_start(view, node_session(&view->node), 0);
    if (!error)
        (void)fputs("active\n", out);
    return error;
}

/* What its readers fail with. A waiter's owner also finds the reason in `errors`. */
static int report_end(struct files *files, const struct session *session)
{
    struct refusal why;
    int error = REFUSE(&why, ECANCELED, "the session was released while it was waiting");
    if (session->claim_count > 0)
        return -ENODEV;
    if (session->end_reason == END_WAIT_LIMIT &&
        (session->period.start || (session->outer && session->outer->closing)))
        error = REFUSE(&why, ETIMEDOUT, "the time for session %s was over before it could begin",
                       session_outermost(session)->id);
    else if (session->end_reason == END_WAIT_LIMIT)
        error =
            REFUSE(&why, ETIMEDOUT, "no GPU came free within the wait's limit; try again later");
    else if (session->end_reason == END_UNSATISFIABLE)
        error = REFUSE(&why, ENODEV,
                       "the GPUs or the rules changed, and this host can no longer give %.200s",
                       session->request);
    else if (session->outer && session->outer->closing)
        refusal_set(&why, "session %s, which it was waiting in, is over", session->outer->id);
    else if (session->end_reason == END_CANCELLED && !LIST_EMPTY(&tracker_of(session)->listeners))
        refusal_set(&why, "the session was cancelled while it was waiting");
    else if (session->end_reason != END_RELEASED || LIST_EMPTY(&tracker_of(session)->listeners))
        return error;
    errors_add(files, session->owner.uid, NULL, session->id, &why);
    return error;
}

void wake_awaiting(struct files *files, const struct session *session, enum change_kind kind)
{
    if (kind == CHANGE_GRANTED && await_durable_grant(files, session))
        listeners_wake(&tracker_of(session)->listeners);
    if (kind == CHANGE_ENDED)
        listeners_dismiss(&tracker_of(session)->listeners, report_end(files, session));
}
