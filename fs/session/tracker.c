#include "tracker.h"

/* A holder's exit is urgent, since others may be waiting for its GPUs. */
static int watch_process(struct exits *exits, const struct session *session,
                         struct exit_watch **watch, struct refusal *why)
{
    struct process_id process = session->terms.process;
    bool holds = !session_is_pending(session);
    int error = process.pid ? exit_watch_new(exits, process, session->key, holds, watch) : 0;
    if (error == -ESRCH)
        return REFUSE(why, ESRCH, "process %d has exited; name one that is running", process.pid);
    if (error)
        return REFUSE(why, -error, "cannot watch process %d: %s", process.pid, strerror(-error));
    return 0;
}

static struct tracker *tracker_new(void)
{
    return calloc(1, sizeof(struct tracker));
}

static void tracker_free(struct tracker *tracker)
{
    if (tracker)
        exit_watch_free(tracker->exit);
    free(tracker);
}

static bool leaves_queue(const struct session *before, const struct session *after)
{
    return before && session_is_pending(before) && !session_is_pending(after);
}

static bool needs_new_watch(const struct session *before, const struct session *after)
{
    return !before || !process_id_equal(before->terms.process, after->terms.process) ||
           leaves_queue(before, after);
}

static void abandon(void *exits, const struct session *before, const struct session *after)
{
    struct tracker *tracker = tracker_of(after);
    tracker->next_exit = exit_watch_free(tracker->next_exit);
    if (!before)
        tracker_free(tracker);
}

static int prepare(void *exits, const struct session *before, struct session *after,
                   struct refusal *why)
{
    if (!before && !(after->attachment = tracker_new()))
        return REFUSE_NO_MEMORY(why);
    if (!needs_new_watch(before, after))
        return 0;
    struct tracker *tracker = tracker_of(after);
    int error = watch_process(exits, after, &tracker->next_exit, why);
    /* A cgroup holds its session without the process that asked. */
    if (after->enclosure.cgroup && before && (!error || error == -ESRCH))
        return 0;
    /* The exit of a waiter without a pidfd may come to light only now. */
    if (leaves_queue(before, after) && tracker->exit && exit_watch_is_over(tracker->exit))
        error = REFUSE(why, ESRCH, "session %s is not granted: its process has exited", after->id);
    if (error)
        abandon(exits, before, after);
    return error;
}

static void follow(void *exits, const struct session *before, const struct session *after,
                   enum change_kind kind)
{
    struct tracker *tracker = tracker_of(after);
    if (needs_new_watch(before, after)) {
        exit_watch_free(tracker->exit);
        tracker->exit = tracker->next_exit;
        tracker->next_exit = NULL;
    }
    if (kind == CHANGE_ENDED)
        tracker_free(tracker);
}

struct effect tracker_effect(struct exits *exits)
{
    return (struct effect){exits, prepare, abandon, follow};
}

int trackers_start(struct exits *exits, struct refusal *why)
{
    struct alloc *alloc = exits->runner->alloc;
    int error = exits_start(exits);
    if (error)
        return REFUSE(why, -error, "cannot watch processes: %s", strerror(-error));
    uint64_t key = 0;
    for (struct session *session; (session = host_session_after(alloc_host(alloc), key));) {
        struct tracker *tracker = session->attachment = tracker_new();
        if (!tracker)
            return REFUSE_NO_MEMORY(why);
        key = session->key;
        error = watch_process(exits, session, &tracker->exit, why);
        if (error == -ESRCH)
            exits->on_exit(exits->context, key);
        else if (error)
            return error;
    }
    return 0;
}

void trackers_stop(struct exits *exits)
{
    FOR_EACH_SESSION(session, alloc_host(exits->runner->alloc))
        tracker_free(tracker_of(session));
    exits_done(exits);
}
