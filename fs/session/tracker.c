#include "tracker.h"

#include "cdi.h"
#include "fence.h"
#include "fs/files/errors.h"
#include "fs/files/events.h"
#include "fs/util/log.h"
#include "fs/vfs/handle_store.h"
#include "fs/vfs/reading.h"
#include "fs/watch/monitor.h"

#include <sys/epoll.h>

struct tracker {
    struct daemon *daemon;
    uint64_t key;
    sd_event_source *exit;      /* of the bound process */
    sd_event_source *next_exit; /* of the one that a change would bind, until its commit */
    bool is_rebinding;
    struct gpu_set gpus; /* as of the last commit */
    struct handle_list watchers;
    struct session_use use;
};

static int on_exit_of_process(sd_event_source *source, int fd, uint32_t events, void *context)
{
    struct tracker *tracker = context;
    struct daemon *daemon = tracker->daemon;
    tracker->exit = sd_event_source_disable_unref(tracker->exit);
    alloc_process_exited(daemon->alloc, tracker->key, moment_now());
    daemon_catch_up_soon(daemon);
    return 0;
}

static int watch_process(struct tracker *tracker, struct process_id process,
                         sd_event_source **source, struct refusal *why)
{
    int fd = process_open(process);
    if (fd == -ESRCH)
        return REFUSE(why, ESRCH, "process %d has exited; name one that is running", process.pid);
    int error = fd < 0 ? fd
                       : sd_event_add_io(tracker->daemon->loop, source, fd, EPOLLIN,
                                         on_exit_of_process, tracker);
    if (error < 0) {
        close_descriptor(&fd);
        return REFUSE(why, -error, "cannot watch process %d: %s", process.pid, strerror(-error));
    }
    sd_event_source_set_io_fd_own(*source, true);
    sd_event_source_set_priority(*source, PRIORITY_EXITS);
    return 0;
}

static struct tracker *tracker_new(struct daemon *daemon, const struct session *session)
{
    struct tracker *tracker = calloc(1, sizeof(*tracker));
    if (tracker) {
        tracker->daemon = daemon;
        tracker->key = session->key;
        tracker->gpus = session_gpus(session);
        session_use_init(&tracker->use);
    }
    return tracker;
}

static void tracker_free(struct tracker *tracker)
{
    if (tracker)
        sd_event_source_disable_unref(tracker->exit);
    free(tracker);
}

static bool changes_slots(const struct session *current, const struct session *next)
{
    return next->claim_count != (current ? current->claim_count : 0);
}

static void drop_preparations(const struct session *current, struct tracker *tracker)
{
    tracker->next_exit = sd_event_source_disable_unref(tracker->next_exit);
    tracker->is_rebinding = false;
    if (!current)
        tracker_free(tracker);
}

static void abandon(void *daemon, const struct session *current, const struct session *next)
{
    struct refusal why;
    if (changes_slots(current, next)) {
        fence_close(daemon, next->owner.uid, session_gpus(next));
        cdi_withdraw(daemon, next->id);
        if (current && cdi_publish(daemon, current, &why) < 0)
            log_line(LOG_ERR, "session %s: %s", current->id, why.sentence);
    }
    drop_preparations(current, next->attachment);
}

static int publish(const struct daemon *daemon, const struct session *next, struct refusal *why)
{
    int error = fence_open(daemon, next->owner.uid, session_gpus(next), why);
    if (!error)
        error = cdi_publish(daemon, next, why);
    if (error)
        fence_close(daemon, next->owner.uid, session_gpus(next));
    return error;
}

static int prepare(void *daemon, const struct session *current, struct session *next,
                   struct refusal *why)
{
    if (!current && !(next->attachment = tracker_new(daemon, next)))
        return REFUSE_NO_MEMORY(why);
    struct tracker *tracker = next->attachment;
    struct process_id process = next->terms.process;
    tracker->is_rebinding = !current || !process_id_equal(current->terms.process, process);
    int error = 0;
    if (tracker->is_rebinding && process.pid)
        error = watch_process(tracker, process, &tracker->next_exit, why);
    if (!error && changes_slots(current, next))
        error = publish(daemon, next, why);
    if (error)
        drop_preparations(current, tracker);
    return error;
}

/* What its readers fail with. A waiter's owner also finds the reason in `errors`. */
static int report_end(const struct tracker *tracker, const struct session *session)
{
    struct refusal why;
    int error = REFUSE(&why, ECANCELED, "the session was released while it was waiting");
    if (session->claim_count > 0)
        return -ENODEV;
    if (session->end_reason == END_WAIT_LIMIT)
        error =
            REFUSE(&why, ETIMEDOUT, "no GPU came free within the wait's limit; try again later");
    else if (session->end_reason == END_UNSATISFIABLE)
        error = REFUSE(&why, ENODEV,
                       "the GPUs or the rules changed, and this host can no longer give %.200s",
                       session->request);
    else if (session->end_reason != END_RELEASED || LIST_EMPTY(&tracker->watchers))
        return error;
    refusals_add(tracker->daemon->refusals, session->owner.uid, session->id, why.sentence);
    return error;
}

static void finish(struct tracker *tracker, const struct session *session)
{
    int error = report_end(tracker, session);
    cdi_withdraw(tracker->daemon, session->id);
    for (struct handle *handle; (handle = LIST_FIRST(&tracker->watchers));) {
        handle_watch(handle, NULL);
        handle->progress.session_error = error;
        handle_store_save(tracker->daemon->handle_store, handle);
        reading_wake(handle);
    }
    tracker_free(tracker);
}

static void changed(void *daemon, const struct session *session, enum change change)
{
    struct tracker *tracker = session->attachment;
    struct handle *handle;
    if (tracker->is_rebinding) {
        sd_event_source_disable_unref(tracker->exit);
        tracker->exit = tracker->next_exit;
        tracker->next_exit = NULL;
        tracker->is_rebinding = false;
    }
    struct gpu_set kept = change == CHANGE_ENDED ? (struct gpu_set){0} : session_gpus(session);
    fence_close(daemon, session->owner.uid, gpu_set_minus(tracker->gpus, kept));
    tracker->gpus = kept;
    events_add_session(tracker->daemon->events, session, change);
    if (change == CHANGE_GRANTED)
        LIST_FOREACH(handle, &tracker->watchers, watch_link)
            reading_wake(handle);
    if (change == CHANGE_ENDED)
        finish(tracker, session);
}

static void look(void *context, struct gpu_set gpus)
{
    const struct daemon *daemon = context;
    monitor_look(daemon->monitor, gpus);
}

static int take_up(struct daemon *daemon, const struct session *session, struct refusal *why)
{
    struct tracker *tracker = tracker_new(daemon, session);
    if (!tracker)
        return REFUSE_NO_MEMORY(why);
    alloc_attach(daemon->alloc, session->key, tracker);
    if (!session->terms.process.pid)
        return 0;
    int error = watch_process(tracker, session->terms.process, &tracker->exit, why);
    if (error == -ESRCH)
        alloc_process_exited(daemon->alloc, session->key, moment_now());
    return error == -ESRCH ? 0 : error;
}

int trackers_start(struct daemon *daemon, struct refusal *why)
{
    alloc_set_hooks(daemon->alloc, &(struct alloc_hooks){daemon, prepare, abandon, changed, look});
    int error = 0;
    uint64_t key = 0;
    for (const struct session *session;
         !error && (session = alloc_session_after(daemon->alloc, key));) {
        key = session->key;
        error = take_up(daemon, session, why);
    }
    return error;
}

void trackers_stop(struct daemon *daemon)
{
    FOR_EACH_SESSION(session, daemon->alloc)
        tracker_free(session->attachment);
}

void tracker_watch(const struct session *session, struct handle *handle)
{
    struct tracker *tracker = session->attachment;
    handle->progress.session = session->key;
    handle_watch(handle, &tracker->watchers);
}

static bool is_first_claim_among(const struct session *session, struct gpu_set gpus, unsigned gpu,
                                 unsigned slot)
{
    const struct claim *claim = session->claims;
    while (!gpu_set_has(gpus, claim->gpu))
        claim++;
    return claim->gpu == gpu && claim->slot == slot;
}

void trackers_sample(const struct daemon *daemon, struct gpu_set gpus)
{
    FOR_EACH_GPU(number, gpus) {
        const struct gpu *gpu = alloc_gpu(daemon->alloc, number);
        for (unsigned slot = 0; slot < gpu->slot_count; slot++) {
            const struct session *session = gpu->holders[slot];
            if (session && is_first_claim_among(session, gpus, number, slot))
                session_use_sample(&((struct tracker *)session->attachment)->use, daemon, session);
        }
    }
}

const struct session_use *tracker_use(const struct session *session)
{
    const struct tracker *tracker = session->attachment;
    return &tracker->use;
}
