#include "exits.h"

#include <poll.h>
#include <search.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#define POLL_PAUSE (100 * MILLISECOND)
/* Processes often exit in crowds, so after a find the pause only lets callers have their turn. */
#define POLL_PAUSE_AFTER_FIND (10 * MILLISECOND)

enum {
    BATCH = 256,            /* processes that are polled at a time */
    OWN_DESCRIPTORS = 1024, /* left for the daemon's other work, or half of a low limit */
};

struct watched_process {
    struct process_id id;
    struct exits *exits;
    int pidfd; /* or -1 */
    bool has_exited;
    size_t watches, urgent_watches;
    TAILQ_HEAD(, exit_watch) unreported;
    struct watched_processes *list; /* NULL once its exit is reported to all */
    TAILQ_ENTRY(watched_process) link;
};

struct exit_watch {
    struct watched_process *process;
    uint64_t key;
    bool is_urgent, is_reported;
    TAILQ_ENTRY(exit_watch) link;
};

_Static_assert(offsetof(struct watched_process, id) == 0, "the tree compares first members");

static int compare_ids(const void *first, const void *second)
{
    const struct process_id *a = first, *b = second;
    return a->pid != b->pid ? COMPARE(a->pid, b->pid) : COMPARE(a->start_time, b->start_time);
}

static struct watched_processes *list_for(const struct watched_process *process)
{
    struct exits *exits = process->exits;
    if (TAILQ_EMPTY(&process->unreported))
        return NULL;
    if (process->has_exited)
        return &exits->exited;
    if (process->pidfd < 0)
        return &exits->polled;
    return process->urgent_watches > 0 ? &exits->urgent : &exits->ordinary;
}

/* After any change to a process: moves it to the end of its list, unless it is in that list. */
static void refile(struct watched_process *process)
{
    struct exits *exits = process->exits;
    struct watched_processes *list = list_for(process);
    if (list == process->list)
        return;
    if (process->list)
        TAILQ_REMOVE(process->list, process, link);
    if (list == &exits->polled && TAILQ_EMPTY(list))
        wake_after(exits->poll_timer, POLL_PAUSE);
    if (list)
        TAILQ_INSERT_TAIL(list, process, link);
    process->list = list;
}

static void report_soon(const struct exits *exits)
{
    if (!TAILQ_EMPTY(&exits->exited))
        sd_event_source_set_enabled(exits->reporter, SD_EVENT_ONESHOT);
}

static void drop_pidfd(struct watched_process *process)
{
    if (process->pidfd < 0)
        return;
    /* Closing is not enough while a child that a worker has just spawned has a copy. */
    (void)epoll_ctl(process->exits->epoll, EPOLL_CTL_DEL, process->pidfd, NULL);
    close(process->pidfd);
    process->pidfd = -1;
    process->exits->pidfds--;
}

/* Returns whether it took the descriptor. */
static bool keep_pidfd(struct watched_process *process, int pidfd)
{
    struct exits *exits = process->exits;
    struct watched_process *last = TAILQ_LAST(&exits->ordinary, watched_processes);
    if (exits->pidfds == exits->pidfds_max && process->urgent_watches > 0 && last) {
        drop_pidfd(last);
        refile(last);
    }
    struct epoll_event event = {EPOLLIN | EPOLLONESHOT, {.ptr = process}};
    if (exits->pidfds == exits->pidfds_max ||
        epoll_ctl(exits->epoll, EPOLL_CTL_ADD, pidfd, &event) < 0)
        return false;
    process->pidfd = pidfd;
    exits->pidfds++;
    return true;
}

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0;
}

/* For a process without a pidfd: sees whether it has exited, and else gives it one if it can.
 * Returns 0 or the error of process_open(). */
static int look_at(struct watched_process *process)
{
    int pidfd = process_open(process->id);
    process->has_exited = pidfd < 0 ? pidfd == -ESRCH : is_readable(pidfd);
    if (pidfd >= 0 && (process->has_exited || !keep_pidfd(process, pidfd)))
        close(pidfd);
    refile(process);
    return MIN(pidfd, 0);
}

static int on_poll_timer(sd_event_source *source, uint64_t time, void *context)
{
    struct exits *exits = context;
    const struct watched_process *last = TAILQ_LAST(&exits->polled, watched_processes);
    struct watched_process *process = NULL;
    bool has_found = false;
    for (unsigned i = 0; i < BATCH && process != last; i++) {
        process = TAILQ_FIRST(&exits->polled);
        TAILQ_REMOVE(&exits->polled, process, link);
        TAILQ_INSERT_TAIL(&exits->polled, process, link);
        (void)look_at(process);
        has_found |= process->has_exited;
    }
    exits->polled_at = moment_now().boot;
    if (!TAILQ_EMPTY(&exits->polled))
        wake_at(source, exits->polled_at + (has_found ? POLL_PAUSE_AFTER_FIND : POLL_PAUSE));
    report_soon(exits);
    return 0;
}

/* A waiter has run nothing yet, and a launcher's status is not its job's. */
static void record_status(const struct watched_process *process, uint64_t key)
{
    struct alloc *alloc = process->exits->runner->alloc;
    const struct session *session = host_session(alloc_host(alloc), key);
    if (session && !session_is_pending(session) && session->terms.binding == BOUND_TO_JOB &&
        process_id_equal(process->id, session->terms.process))
        alloc_job_record(alloc, key)->exit_status =
            process_exit_status(process->id, process->pidfd);
}

static int report_exits(sd_event_source *source, void *context)
{
    struct exits *exits = context;
    while (!TAILQ_EMPTY(&exits->exited)) {
        struct watched_process *process = TAILQ_FIRST(&exits->exited);
        struct exit_watch *watch = TAILQ_FIRST(&process->unreported);
        TAILQ_REMOVE(&process->unreported, watch, link);
        watch->is_reported = true;
        refile(process);
        record_status(process, watch->key);
        exits->on_exit(exits->context, watch->key);
    }
    runner_catch_up_soon(exits->runner);
    return 0;
}

/* The pidfds have an epoll of their own, since sd-event would collect all that are ready for each
 * one that it dispatches. All are taken before any grant, or it could go to a waiter that is gone.
 */
static int on_pidfds(sd_event_source *source, int fd, uint32_t unused, void *exits)
{
    struct epoll_event events[BATCH];
    for (int count = BATCH; count == BATCH;) {
        count = epoll_wait(fd, events, BATCH, 0);
        for (int i = 0; i < count; i++) {
            struct watched_process *process = events[i].data.ptr;
            process->has_exited = true;
            refile(process);
        }
    }
    return report_exits(source, exits);
}

static struct watched_process *find_or_add(struct exits *exits, struct process_id id)
{
    struct watched_process **found = tfind(&id, &exits->by_id, compare_ids);
    if (found)
        return *found;
    struct watched_process *process = malloc(sizeof(*process));
    if (!process)
        return NULL;
    *process = (struct watched_process){id, exits, .pidfd = -1};
    TAILQ_INIT(&process->unreported);
    if (tsearch(process, &exits->by_id, compare_ids))
        return process;
    free(process);
    return NULL;
}

int exit_watch_new(struct exits *exits, struct process_id id, uint64_t key, bool is_urgent,
                   struct exit_watch **watch)
{
    struct exit_watch *made = malloc(sizeof(*made));
    struct watched_process *process = made ? find_or_add(exits, id) : NULL;
    if (!process) {
        free(made);
        return -ENOMEM;
    }
    *made = (struct exit_watch){process, key, .is_urgent = is_urgent};
    TAILQ_INSERT_TAIL(&process->unreported, made, link);
    process->watches++;
    process->urgent_watches += is_urgent;
    bool was_polled = process->list == &exits->polled;
    int error = process->watches == 1 || (was_polled && is_urgent) ? look_at(process) : 0;
    refile(process);
    /* Leave the report to the next poll, which finds a whole batch. If many waiters have exited,
     * reporting this one now would try their grants one by one, while callers wait. */
    if (was_polled && process->has_exited)
        wake_at(exits->poll_timer, exits->polled_at + POLL_PAUSE_AFTER_FIND);
    else if (process->has_exited)
        report_soon(exits);
    *watch = error ? exit_watch_free(made) : made;
    return error;
}

bool exit_watch_is_over(const struct exit_watch *watch)
{
    return watch->process->has_exited;
}

struct exit_watch *exit_watch_free(struct exit_watch *watch)
{
    if (!watch)
        return NULL;
    struct watched_process *process = watch->process;
    if (!watch->is_reported)
        TAILQ_REMOVE(&process->unreported, watch, link);
    process->urgent_watches -= watch->is_urgent;
    free(watch);
    refile(process);
    if (--process->watches == 0) {
        drop_pidfd(process);
        tdelete(process, &process->exits->by_id, compare_ids);
        free(process);
    }
    return NULL;
}

static int add_epoll(struct exits *exits)
{
    exits->epoll = epoll_create1(EPOLL_CLOEXEC);
    int error = exits->epoll < 0 ? -errno
                                 : sd_event_add_io(exits->runner->loop, &exits->on_pidfds,
                                                   exits->epoll, EPOLLIN, on_pidfds, exits);
    if (error < 0)
        close_descriptor(&exits->epoll);
    return error < 0 ? error : sd_event_source_set_io_fd_own(exits->on_pidfds, true);
}

int exits_start(struct exits *exits)
{
    sd_event *loop = exits->runner->loop;
    TAILQ_INIT(&exits->urgent);
    TAILQ_INIT(&exits->ordinary);
    TAILQ_INIT(&exits->polled);
    TAILQ_INIT(&exits->exited);
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return -errno;
    exits->pidfds_max = limit.rlim_cur - MIN(limit.rlim_cur / 2, OWN_DESCRIPTORS);
    int error = add_epoll(exits);
    if (error >= 0)
        error = timer_new(loop, &exits->poll_timer, 0, MILLISECOND, on_poll_timer, exits);
    if (error >= 0)
        error = sd_event_add_defer(loop, &exits->reporter, report_exits, exits);
    sd_event_source *sources[] = {exits->on_pidfds, exits->poll_timer, exits->reporter};
    for (size_t i = 0; error >= 0 && i < COUNT_OF(sources); i++)
        error = sd_event_source_set_priority(sources[i], PRIORITY_EXITS);
    return MIN(error, 0);
}

void exits_done(struct exits *exits)
{
    sd_event_source_unref(exits->on_pidfds);
    sd_event_source_unref(exits->poll_timer);
    sd_event_source_unref(exits->reporter);
}
