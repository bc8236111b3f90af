/* Reads that wait for a session's grant: of its `wait`, and of the descriptor that asked for it. */
#include "fs/session/tracker.h"
#include "fs/util/text.h"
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

bool is_granted(struct files *files, const struct session *session)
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
        if (is_granted(files, holder))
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
    return is_granted(view->context, session) ? 0 : -EAGAIN;
}

bool is_enclosed(const struct view *view)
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

static void tell_of_cut_lease(struct files *files, const struct session *session, const char *news)
{
    struct refusal notice;
    char time[TIME_TEXT_SIZE];
    refusal_set(&notice, "%s a lease that ends at %s, when a reservation begins", news,
                format_time(session_lease_end(session, moment_now()), time));
    errors_add(files, session->owner.uid, NULL, session->id, &notice);
}

static void tell_of_endless_holder(struct files *files, const struct host *host,
                                   const struct session *session)
{
    struct refusal notice;
    if (session->period.is_maintenance && host->config->overrun == BREACH_CANCEL)
        return;
    FOR_EACH_HOLDER_IN(holder, host, NULL) {
        if (holder->terms.lease_until != NEVER || session_is_filler(holder) ||
            gpu_set_empty(gpu_set_and(session_gpus(holder), session->period.gpus)))
            continue;
        refusal_set(
            &notice,
            "reserved, but session %s is on its GPUs without a lease, and will be waited for",
            holder->id);
        errors_add(files, session->owner.uid, NULL, session->id, &notice);
        return;
    }
}

/* gpufs-run, which always names its command, tells its user itself. */
static void tell_if_share_is_whole(struct files *files, const struct session *session)
{
    const struct claim *claim = session->claims;
    struct refusal notice;
    if (!session->request || !has_prefix(session->request, "gpus=0.") || *session->job.command ||
        session->claim_count < claim->slot_count)
        return;
    int length = (int)strcspn(session->request, " ");
    if (claim->slot_count == 1)
        refusal_set(&notice,
                    "granted, but %.*s takes all of GPU %u, which has only one slot; an admin can "
                    "give it more",
                    length, session->request, claim->gpu);
    else
        refusal_set(&notice,
                    "granted, but %.*s takes all of GPU %u, since a share is rounded up to its %u "
                    "slots",
                    length, session->request, claim->gpu, claim->slot_count);
    errors_add(files, session->owner.uid, NULL, session->id, &notice);
}

void wake_awaiting(struct files *files, const struct session *before, const struct session *session,
                   enum change_kind kind)
{
    if (kind == CHANGE_RESERVED)
        tell_of_endless_holder(files, files->host, session);
    if (kind == CHANGE_TERMS && session->terms.is_cut &&
        session->terms.lease_until < before->terms.lease_until)
        tell_of_cut_lease(files, session, "for maintenance, it now has");
    if (kind == CHANGE_GRANTED && session->terms.is_cut)
        tell_of_cut_lease(files, session, "granted, but with");
    if (kind == CHANGE_GRANTED)
        tell_if_share_is_whole(files, session);
    if (kind == CHANGE_GRANTED && is_granted(files, session))
        listeners_wake(&tracker_of(session)->listeners);
    if (kind == CHANGE_ENDED)
        listeners_dismiss(&tracker_of(session)->listeners, report_end(files, session));
}
