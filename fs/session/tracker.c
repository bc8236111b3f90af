#include "tracker.h"

#include <math.h>
#include <sys/epoll.h>

static int on_exit_of_process(sd_event_source *source, int fd, uint32_t events, void *context)
{
    struct tracker *tracker = context;
    struct runner *runner = tracker->runner;
    tracker->exit = sd_event_source_disable_unref(tracker->exit);
    alloc_process_exited(runner->alloc, tracker->key, moment_now());
    runner_catch_up_soon(runner);
    return 0;
}

static int watch_process(struct tracker *tracker, struct process_id process,
                         sd_event_source **source, struct refusal *why)
{
    int fd = process_open(process);
    if (fd == -ESRCH)
        return REFUSE(why, ESRCH, "process %d has exited; name one that is running", process.pid);
    int error = fd < 0 ? fd
                       : sd_event_add_io(tracker->runner->loop, source, fd, EPOLLIN,
                                         on_exit_of_process, tracker);
    if (error < 0) {
        close_descriptor(&fd);
        return REFUSE(why, -error, "cannot watch process %d: %s", process.pid, strerror(-error));
    }
    sd_event_source_set_io_fd_own(*source, true);
    sd_event_source_set_priority(*source, PRIORITY_EXITS);
    return 0;
}

static struct tracker *tracker_new(struct runner *runner, const struct session *session)
{
    const struct series unknown = {NAN, NAN, NAN, 0};
    struct tracker *tracker = malloc(sizeof(*tracker));
    if (tracker)
        *tracker =
            (struct tracker){runner, session->key, .memory = unknown, .utilization = unknown};
    return tracker;
}

static void tracker_free(struct tracker *tracker)
{
    if (tracker)
        sd_event_source_disable_unref(tracker->exit);
    free(tracker);
}

static bool rebinds(const struct session *before, const struct session *after)
{
    return !before || !process_id_equal(before->terms.process, after->terms.process);
}

static void abandon(void *runner, const struct session *before, const struct session *after)
{
    struct tracker *tracker = tracker_of(after);
    tracker->next_exit = sd_event_source_disable_unref(tracker->next_exit);
    if (!before)
        tracker_free(tracker);
}

static int prepare(void *runner, const struct session *before, struct session *after,
                   struct refusal *why)
{
    if (!before && !(after->attachment = tracker_new(runner, after)))
        return REFUSE_NO_MEMORY(why);
    if (!rebinds(before, after) || !after->terms.process.pid)
        return 0;
    struct tracker *tracker = tracker_of(after);
    int error = watch_process(tracker, after->terms.process, &tracker->next_exit, why);
    if (error)
        abandon(runner, before, after);
    return error;
}

static void follow(void *runner, const struct session *before, const struct session *after,
                   enum change_kind kind)
{
    struct tracker *tracker = tracker_of(after);
    if (rebinds(before, after)) {
        sd_event_source_disable_unref(tracker->exit);
        tracker->exit = tracker->next_exit;
        tracker->next_exit = NULL;
    }
    if (kind == CHANGE_ENDED)
        tracker_free(tracker);
}

struct effect tracker_effect(struct runner *runner)
{
    return (struct effect){runner, prepare, abandon, follow};
}

int trackers_start(struct runner *runner, struct refusal *why)
{
    const struct host *host = alloc_host(runner->alloc);
    uint64_t key = 0;
    for (struct session *session; (session = host_session_after(host, key));) {
        struct process_id process = session->terms.process;
        struct tracker *tracker = session->attachment = tracker_new(runner, session);
        if (!tracker)
            return REFUSE_NO_MEMORY(why);
        key = session->key;
        int error = process.pid ? watch_process(tracker, process, &tracker->exit, why) : 0;
        if (error == -ESRCH)
            alloc_process_exited(runner->alloc, key, moment_now());
        else if (error)
            return error;
    }
    return 0;
}

void trackers_stop(const struct host *host)
{
    FOR_EACH_SESSION(session, host)
        tracker_free(tracker_of(session));
}
