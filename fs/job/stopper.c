#include "stopper.h"

#include "array.h"
#include "fs/util/log.h"
#include "members.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define SCAN_PAUSE (200 * MILLISECOND)
/* After a signal, most processes are gone in this time. */
#define SHORT_PAUSE (20 * MILLISECOND)
/* For what outlasts SIGKILL, or may not be signalled. */
#define LONG_PAUSE (2 * SECOND)

enum { SIGNALS_PER_TURN = 256, PSEUDO_TERMINALS = 136 };

struct stopping_job {
    LIST_ENTRY(stopping_job) link;
    uint64_t key;
    struct members members;
    const struct cgroup_scan *cgroups; /* in the scan under way, if it was here when that began */
    int64_t kill_at;    /* NEVER before SIGTERM; a failing disk may keep it from its session */
    bool has_terms_due; /* some member is still to get SIGTERM */
    unsigned empty_scans;
};

struct process_scan {
    struct task task;
    struct stopper *stopper;
    uint64_t since;
    int error;
    struct census census;
    size_t count;
    struct cgroup_scan cgroups[];
};

static const struct host *host_of(const struct stopper *stopper)
{
    return alloc_host(stopper->runner->alloc);
}

static void scan_after(struct stopper *stopper, int64_t pause)
{
    stopper->must_scan_again |= pause == 0;
    wake_after(stopper->timer, pause);
}

/* The reader of a terminal may be slow, so the line is dropped rather than waited for. */
static void tell_terminal(const struct session *session, dev_t terminal, int64_t grace)
{
    static const char *const causes[END_REASON_COUNT] = {
        [END_OVERRUN] = "its lease has run out",
        [END_IDLE] = "its GPUs have been idle for too long, and others wait for them",
        [END_PREEMPTED] = "it is filler, and somebody wants its GPUs",
        [END_OVER_MEMORY] = "it uses more than its share of the GPU's memory",
    };
    char path[32], time[QUANTITY_TEXT_SIZE];
    struct stat status;
    (void)snprintf(path, sizeof(path), "/dev/pts/%u", minor(terminal));
    if (!causes[session->stop_reason] || major(terminal) != PSEUDO_TERMINALS)
        return;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC);
    if (fstat(fd, &status) == 0 && status.st_rdev == terminal &&
        status.st_uid == session->owner.uid)
        (void)dprintf(fd, "\r\ngpufs: stopping session %s, since %s; it has %s to exit\r\n",
                      session->id, causes[session->stop_reason], format_duration(grace, time));
}

static void announce(const struct stopper *stopper, const struct stopping_job *job,
                     const struct session *session)
{
    const struct member *member = job->members.list;
    while (member + 1 < job->members.list + job->members.count && !member->terminal)
        member++;
    tell_terminal(session, member->terminal, host_of(stopper)->config->grace);
    log_line(LOG_NOTICE, "stopping session %s of uid %u: %s", session->id, session->owner.uid,
             end_reason_name(session->stop_reason));
}

/* Gives the signal to the members that have not had it, as far as this turn's `signals` last.
 * Returns whether some are still without it. */
static bool signal_members(struct stopping_job *job, uid_t owner, int signal, unsigned *signals)
{
    bool has_failed = false;
    for (size_t i = 0; *signals > 0 && i < job->members.count; i++) {
        struct member *member = &job->members.list[i];
        if (member->is_spared || member->last_signal == signal)
            continue;
        int error = process_signal(member->id, owner, signal);
        /* A job that Ctrl-Z has stopped could not act on it. */
        if (!error && signal == SIGTERM)
            (void)process_signal(member->id, owner, SIGCONT);
        if (!error || error == -ESRCH || error == -EPERM)
            member->last_signal = signal;
        has_failed |= member->last_signal != signal;
        --*signals;
    }
    return has_failed || *signals == 0;
}

/* Before they are signalled, since that makes orphans. After a failure the next scan tries again.
 */
static void store_members(const struct stopper *stopper, struct stopping_job *job)
{
    struct members *members = &job->members;
    AUTO_FREE struct process_id *ids = malloc(members->count * sizeof(*ids));
    struct refusal unused;
    size_t count = 0;
    for (size_t i = 0; ids && i < members->count; i++)
        if (!members->list[i].is_traceable)
            ids[count++] = members->list[i].id;
    if (count > 0 && alloc_note_members(stopper->runner->alloc, job->key, ids, count, moment_now(),
                                        &unused) == 0)
        for (size_t i = 0; i < members->count; i++)
            members->list[i].is_traceable = true;
}

/* Returns when it is to be looked at again, as a pause. */
static int64_t go_on_stopping(struct stopper *stopper, struct stopping_job *job, unsigned *signals)
{
    const struct session *session = host_session(host_of(stopper), job->key);
    struct moment now = moment_now();
    struct refusal unused;
    /* A scan misses a process that is forked behind it by one that exits before it gets there. */
    job->empty_scans = job->members.count > 0 ? 0 : job->empty_scans + 1;
    if (job->empty_scans > 1)
        alloc_job_ended(stopper->runner->alloc, job->key);
    if (job->empty_scans > 0)
        return job->empty_scans > 1 ? LONG_PAUSE : 0;

    store_members(stopper, job);
    if (job->kill_at == NEVER) {
        announce(stopper, job, session);
        job->kill_at = now.boot + host_of(stopper)->config->grace;
        job->has_terms_due = true;
    }
    /* What the job starts after its SIGTERM is its tidying up, and is left alone until the end. */
    int signal = now.boot >= job->kill_at ? SIGKILL : SIGTERM;
    unsigned before = *signals;
    if (signal == SIGKILL || job->has_terms_due)
        job->has_terms_due &= signal_members(job, session->owner.uid, signal, signals);
    if (!job->has_terms_due && !session->has_had_sigterm)
        (void)alloc_note_sigterm(stopper->runner->alloc, job->key, job->kill_at, now, &unused);
    if (*signals < before || *signals == 0)
        return SHORT_PAUSE;
    return signal == SIGKILL ? LONG_PAUSE : MIN(SCAN_PAUSE, job->kill_at - now.boot);
}

/* Returns when the job is to be looked at again, as a pause. */
static int64_t follow_job(struct stopper *stopper, struct stopping_job *job,
                          const struct process_scan *scan, unsigned *signals)
{
    const struct host *host = host_of(stopper);
    const struct session *session = host_session(host, job->key);
    const struct members *members = &job->members;
    if (members_update(&job->members, host, session, &job->cgroups->processes, &scan->census) < 0)
        return SCAN_PAUSE;
    /* A job of which no process was ever found may be any of its neighbours. */
    bool may_hide = job->cgroups->error || members->has_unseen ||
                    (members->has_neighbours && job->kill_at == NEVER);
    return members->count == 0 && may_hide ? SCAN_PAUSE : go_on_stopping(stopper, job, signals);
}

static void take_scan(struct stopper *stopper, struct process_scan *scan)
{
    unsigned signals = SIGNALS_PER_TURN;
    int64_t pause = LONG_PAUSE;
    int error = scan->error ? scan->error : census_name_sessions(&scan->census, host_of(stopper));
    for (struct stopping_job *job = LIST_FIRST(&stopper->jobs); job; job = LIST_NEXT(job, link)) {
        int64_t next =
            job->cgroups && !error ? follow_job(stopper, job, scan, &signals) : SCAN_PAUSE;
        pause = MIN(pause, next);
    }
    if (!LIST_EMPTY(&stopper->jobs))
        scan_after(stopper, stopper->must_scan_again ? 0 : pause);
    runner_catch_up_soon(stopper->runner);
}

static void read_processes(struct task *task)
{
    struct process_scan *scan = (struct process_scan *)task;
    scan->error = process_table_read(scan->since, &scan->census.rows, &scan->census.count);
    for (size_t i = 0; i < scan->count; i++)
        cgroup_scan_take(&scan->cgroups[i]);
}

static void finish_scan(struct task *task, bool is_wanted)
{
    AUTO_FREE struct process_scan *scan = (struct process_scan *)task;
    scan->stopper->scan = NULL;
    if (is_wanted)
        take_scan(scan->stopper, scan);
    for (size_t i = 0; i < scan->count; i++)
        cgroup_scan_done(&scan->cgroups[i]);
    free(scan->census.rows);
    free(scan->census.sessions);
}

static struct process_scan *scan_new(struct stopper *stopper)
{
    size_t count = 0;
    for (struct stopping_job *job = LIST_FIRST(&stopper->jobs); job; job = LIST_NEXT(job, link))
        count++;
    struct process_scan *scan = malloc(sizeof(*scan) + count * sizeof(*scan->cgroups));
    if (!scan)
        return NULL;
    *scan = (struct process_scan){
        {.work = read_processes, .finish = finish_scan}, stopper, .since = UINT64_MAX};
    for (struct stopping_job *job = LIST_FIRST(&stopper->jobs); job; job = LIST_NEXT(job, link)) {
        const struct session *session = host_session(host_of(stopper), job->key);
        /* What is in a job's own cgroups may be older than the process that it is bound to now. */
        uint64_t since = session->enclosure.is_contained ? 0 : session->terms.process.start_time;
        scan->since = MIN(scan->since, since);
        job->cgroups = &scan->cgroups[scan->count];
        cgroup_scan_init(&scan->cgroups[scan->count++], stopper->enclosures, session);
    }
    return scan;
}

static int start_scan(sd_event_source *source, uint64_t time, void *context)
{
    struct stopper *stopper = context;
    if (stopper->scan || LIST_EMPTY(&stopper->jobs))
        return 0;
    stopper->must_scan_again = false;
    stopper->scan = scan_new(stopper);
    if (stopper->scan && task_start(stopper->runner->workers, &stopper->scan->task) < 0)
        finish_scan(&stopper->scan->task, false);
    if (!stopper->scan)
        scan_after(stopper, SCAN_PAUSE);
    return 0;
}

static struct stopping_job *job_of(const struct stopper *stopper, uint64_t key)
{
    struct stopping_job *job = LIST_FIRST(&stopper->jobs);
    while (job && job->key != key)
        job = LIST_NEXT(job, link);
    return job;
}

static int take_up(struct stopper *stopper, const struct session *session)
{
    struct stopping_job *job = malloc(sizeof(*job));
    if (!job)
        return -ENOMEM;
    *job = (struct stopping_job){.key = session->key,
                                 .kill_at = session->has_had_sigterm ? session->kill_at : NEVER};
    LIST_INSERT_HEAD(&stopper->jobs, job, link);
    scan_after(stopper, 0);
    return 0;
}

static void let_go(struct stopping_job *job)
{
    if (!job)
        return;
    LIST_REMOVE(job, link);
    free(job->members.list);
    free(job);
}

/* One without a job is only waiting for the sessions inside it. */
static bool begins_to_stop(const struct session *before, const struct session *after)
{
    return after->state == SESSION_STOPPING && before->state != SESSION_STOPPING &&
           session_has_job(after);
}

static int prepare(void *stopper, const struct session *before, struct session *after,
                   struct refusal *why)
{
    return begins_to_stop(before, after) && take_up(stopper, after) < 0 ? REFUSE_NO_MEMORY(why) : 0;
}

static void abandon(void *stopper, const struct session *before, const struct session *after)
{
    if (begins_to_stop(before, after))
        let_go(job_of(stopper, after->key));
}

static void follow(void *stopper, const struct session *before, const struct session *after,
                   enum change_kind kind)
{
    if (kind == CHANGE_ENDED && after->state == SESSION_STOPPING)
        let_go(job_of(stopper, after->key));
}

struct effect stopper_effect(struct stopper *stopper)
{
    return (struct effect){stopper, prepare, abandon, follow};
}

bool stopper_takes_exit(struct stopper *stopper, uint64_t key)
{
    const struct session *session = host_session(host_of(stopper), key);
    if (!session || !session->stop_reason)
        return false;
    scan_after(stopper, 0);
    return true;
}

static int recall_member(void *context, void *id)
{
    struct members *members = context;
    struct member *member = APPEND(members->list, members->count);
    if (member)
        *member = (struct member){*(struct process_id *)id, .is_traceable = true};
    return member ? 0 : -ENOMEM;
}

static int resume(struct stopper *stopper, const struct session *session)
{
    int error = take_up(stopper, session);
    return error ? error
                 : alloc_recall_members(stopper->runner->alloc, session->key, recall_member,
                                        &job_of(stopper, session->key)->members);
}

int stopper_start(struct stopper *stopper)
{
    int error =
        timer_new(stopper->runner->loop, &stopper->timer, 0, MILLISECOND, start_scan, stopper);
    FOR_EACH_SESSION(session, host_of(stopper))
        if (!error && session->state == SESSION_STOPPING && session_has_job(session))
            error = resume(stopper, session);
    return error;
}

void stopper_done(struct stopper *stopper)
{
    while (!LIST_EMPTY(&stopper->jobs))
        let_go(LIST_FIRST(&stopper->jobs));
    sd_event_source_unref(stopper->timer);
}
