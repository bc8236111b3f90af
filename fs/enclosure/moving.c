/* Moving a contained job's processes into their scopes.
 *
 * Only /proc/PID/cgroup decides whether a move is done. systemd's answers just say when to look, so
 * it does no harm if they are lost with a connection or with the last daemon. */
#include "fs/util/log.h"
#include "fs/util/text.h"
#include "internal.h"

#include <inttypes.h>

#define SCOPE_PREFIX "gpufs-"
#define LOOK_PAUSE (100 * MILLISECOND)
/* As long as systemd waits for a unit by default. */
#define MOVE_TIMEOUT (90 * SECOND)
/* systemd tells of every change to every unit through an open connection. */
#define HANG_UP_AFTER (5 * SECOND)

/* The hash tells it from the scope of an earlier session with this id, or of another daemon's. */
static const char *scope_name(const struct session *session, pid_t pid, char name[UNIT_NAME_SIZE])
{
    const uint64_t marks[] = {session->key, (uint64_t)session->created};
    (void)snprintf(name, UNIT_NAME_SIZE, SCOPE_PREFIX "%s-%d-%08" PRIx32 ".scope", session->id, pid,
                   (uint32_t)text_hash((const char *)marks, sizeof(marks)));
    return name;
}

const struct session *session_of_scope(const struct host *host, const char *cgroup, pid_t *pid)
{
    char text[UNIT_NAME_SIZE];
    const char *unit = basename(cgroup);
    if (!has_prefix(unit, SCOPE_PREFIX))
        return NULL;
    SET_TEXT(text, unit + strlen(SCOPE_PREFIX));
    char *end = NULL;
    for (int i = 0; i < 2 && (end = strrchr(text, '-')); i++)
        *end = '\0';
    const struct session *session = end ? host_session_named(host, text) : NULL;
    *pid = end ? (pid_t)strtol(end + 1, NULL, 10) : 0;
    return session && strcmp(scope_name(session, *pid, text), unit) == 0 ? session : NULL;
}

static const struct session *session_of(const struct job_cgroup *cgroup)
{
    return cgroup->job ? host_session(host_of(cgroup->enclosures), cgroup->job->key) : NULL;
}

static bool is_for_bound_process(const struct job_cgroup *cgroup, const struct session *session)
{
    return process_id_equal(cgroup->process, session->terms.process);
}

static void remember_failure(const struct job_cgroup *cgroup, const struct session *session)
{
    struct enclosures *enclosures = cgroup->enclosures;
    struct failed_move *kept = &enclosures->failures[enclosures->failure_count++ % FAILURES_KEPT];
    *kept = (struct failed_move){.error = cgroup->error, .why = cgroup->why};
    SET_TEXT(kept->id, session->id);
}

int enclosure_recall_failure(const struct enclosures *enclosures, const char *id,
                             struct refusal *why)
{
    for (size_t age = 1; age <= MIN(enclosures->failure_count, FAILURES_KEPT); age++) {
        const struct failed_move *kept =
            &enclosures->failures[(enclosures->failure_count - age) % FAILURES_KEPT];
        if (strcmp(kept->id, id) == 0) {
            *why = kept->why;
            return kept->error;
        }
    }
    return REFUSE(why, ECANCELED, "session %s ended before its job was contained", id);
}

/* Called from the loop, never from an effect. `cgroup->why` says what an error was. */
static void finish(struct job_cgroup *cgroup, int error)
{
    struct enclosures *enclosures = cgroup->enclosures;
    const struct session *session = session_of(cgroup);
    struct refusal unused;
    cgroup->call = sd_bus_slot_unref(cgroup->call);
    if (!session) {
        job_cgroup_free(cgroup);
        return;
    }
    if (error) {
        LIST_REMOVE(cgroup, link);
        cgroup->state = CGROUP_FAILED;
        cgroup->error = error;
        remember_failure(cgroup, session);
    }
    if (error && error != -ESRCH)
        log_line(LOG_WARNING, "session %s: %s", session->id, cgroup->why.sentence);
    bool is_bound = is_for_bound_process(cgroup, session); /* a woken reader may free it */
    enclosures->on_arrival(enclosures->context, session, error ? &cgroup->why : NULL);
    if (!is_bound || session->end_reason || error == -ESRCH)
        return;
    /* Without the note, the next daemon would at worst fetch back a process that has moved on. */
    if (error)
        alloc_job_failed(enclosures->runner->alloc, session->key);
    else
        (void)alloc_note_move(enclosures->runner->alloc, session->key, moment_now(), &unused);
    runner_catch_up_soon(enclosures->runner);
}

static int on_answer(sd_bus_message *answer, void *context, sd_bus_error *unused)
{
    struct job_cgroup *cgroup = context;
    const sd_bus_error *error = sd_bus_message_get_error(answer);
    if (!error)
        return 0;
    cgroup->is_asked = false;
    /* The timer deals with an exit, which is no failure of systemd's. */
    if (!systemd_is_worth_asking_again(&cgroup->enclosures->systemd, error) &&
        !job_cgroup_has_exited(cgroup))
        finish(cgroup,
               REFUSE(&cgroup->why, ENOTSUP, "cannot contain: systemd refused the scope: %.200s",
                      error->message ? error->message : error->name));
    return 0;
}

/* Returns 0, also if systemd is to be asked later, or a refusal. */
static int ask_systemd(struct job_cgroup *cgroup, const struct session *session)
{
    struct systemd *systemd = &cgroup->enclosures->systemd;
    char description[SESSION_ID_SIZE + 32];
    int error = check_is_owners(cgroup->process, &session->owner, &cgroup->why);
    if (!error)
        error = check_movable(cgroup->enclosures, cgroup->process, &cgroup->why);
    if (!error)
        error = systemd_connect(systemd, &cgroup->why);
    if (error)
        return error == -EAGAIN ? 0 : error;
    (void)snprintf(description, sizeof(description), "Job of the gpufs session %s", session->id);
    struct scope scope = {cgroup->name, cgroup->slice, description, cgroup->process.pid};
    cgroup->call = sd_bus_slot_unref(cgroup->call);
    cgroup->is_asked = systemd_start_scope(systemd, &scope, on_answer, cgroup, &cgroup->call) == 0;
    return 0;
}

static int settle_in(struct job_cgroup *cgroup, const char *path)
{
    return job_cgroup_place(cgroup, path) < 0 ? REFUSE_NO_MEMORY(&cgroup->why)
                                              : job_cgroup_fence(cgroup, &cgroup->why);
}

/* A process that was not waiting for its fence may have left children in the scope. */
static int follow_exited(struct job_cgroup *cgroup)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof(path), "/user.slice/%s/%s", cgroup->slice, cgroup->name);
    if (cgroup_is_populated(&cgroup->enclosures->tree, path) > 0)
        return settle_in(cgroup, path);
    return REFUSE(&cgroup->why, ESRCH, "process %d has exited", cgroup->process.pid);
}

/* Returns -EAGAIN while the move is under way. */
static int advance(struct job_cgroup *cgroup)
{
    char path[PATH_MAX];
    struct process_id now;
    const struct session *session = session_of(cgroup);
    int error = process_read_cgroup(cgroup->process.pid, path, sizeof(path));
    if (!error)
        error = process_identify(cgroup->process.pid, &now);
    if (error == -ESRCH || (!error && !process_id_equal(now, cgroup->process)))
        return follow_exited(cgroup);
    if (!error && strcmp(basename(path), cgroup->name) == 0)
        return settle_in(cgroup, path);
    if (moment_now().boot >= cgroup->deadline)
        return REFUSE(&cgroup->why, ETIMEDOUT, "cannot contain: systemd does not answer");
    if (!error && session && !cgroup->is_asked && (error = ask_systemd(cgroup, session)))
        return error;
    return -EAGAIN;
}

static void on_job(void *context, const char *unit, const char *result)
{
    struct enclosures *enclosures = context;
    struct job_cgroup *cgroup = LIST_FIRST(&enclosures->moving);
    while (cgroup && strcmp(cgroup->name, unit) != 0)
        cgroup = LIST_NEXT(cgroup, link);
    int error = cgroup ? advance(cgroup) : -EAGAIN;
    if (cgroup && error == -EAGAIN)
        error = REFUSE(&cgroup->why, ENOTSUP,
                       "cannot contain: systemd did not move process %d (%.40s); see journalctl -u "
                       "%s",
                       cgroup->process.pid, result, unit);
    if (cgroup)
        finish(cgroup, error);
    if (cgroup && LIST_EMPTY(&enclosures->moving))
        wake_after(enclosures->move_timer, HANG_UP_AFTER);
}

static int on_timer(sd_event_source *timer, uint64_t time, void *context)
{
    struct enclosures *enclosures = context;
    if (LIST_EMPTY(&enclosures->moving)) {
        systemd_disconnect(&enclosures->systemd);
        return 0;
    }
    bool has_lost_answers = !systemd_is_connected(&enclosures->systemd);
    for (struct job_cgroup *cgroup = LIST_FIRST(&enclosures->moving), *next; cgroup;
         cgroup = next) {
        next = LIST_NEXT(cgroup, link);
        cgroup->is_asked &= !has_lost_answers;
        int error = advance(cgroup);
        if (error != -EAGAIN)
            finish(cgroup, error);
    }
    int64_t pause = LIST_EMPTY(&enclosures->moving) ? HANG_UP_AFTER : LOOK_PAUSE;
    wake_after(timer, pause);
    return 0;
}

int moving_start(struct enclosures *enclosures)
{
    sd_event *loop = enclosures->runner->loop;
    enclosures->systemd = (struct systemd){loop, on_job, .context = enclosures};
    return timer_new(loop, &enclosures->move_timer, 0, MILLISECOND, on_timer, enclosures);
}

/* Whatever goes wrong here comes up again at the timer, which may end the session. */
static void begin(struct job_cgroup *cgroup, const struct session *session)
{
    struct enclosures *enclosures = cgroup->enclosures;
    int64_t now = moment_now().boot;
    bool is_first = LIST_EMPTY(&enclosures->moving);
    bool is_connected = is_first || systemd_is_connected(&enclosures->systemd);
    scope_name(session, cgroup->process.pid, cgroup->name);
    (void)snprintf(cgroup->slice, sizeof(cgroup->slice), "user-%u.slice", session->owner.uid);
    cgroup->state = CGROUP_MOVING;
    cgroup->deadline = now + MOVE_TIMEOUT;
    LIST_INSERT_HEAD(&enclosures->moving, cgroup, link);
    /* The timer must see that a connection broke, to ask again for the others. */
    if (!is_connected || ask_systemd(cgroup, session) < 0)
        wake_at(enclosures->move_timer, now);
    else if (is_first)
        wake_at(enclosures->move_timer, now + LOOK_PAUSE);
}

void moving_begin(struct enclosed_job *job, const struct session *session)
{
    for (struct job_cgroup *cgroup = SLIST_FIRST(&job->cgroups); cgroup;
         cgroup = SLIST_NEXT(cgroup, sibling))
        if (cgroup->state == CGROUP_WAITING)
            begin(cgroup, session);
}

static int find_member(pid_t thread, uid_t uid, struct process_id *process, struct refusal *why)
{
    struct thread_status status;
    int error = thread_status_read(thread, &status);
    if (!error) {
        bool is_theirs = status.real_uid == uid || status.effective_uid == uid;
        error = is_theirs ? process_identify(status.pid, process) : -ESRCH;
    }
    if (error)
        return REFUSE(why, -error, "cannot contain the process that opened the file: %s",
                      strerror(-error));
    return 0;
}

static int await_all(const struct enclosed_job *job, struct refusal *why)
{
    for (const struct job_cgroup *cgroup = SLIST_FIRST(&job->cgroups); cgroup;
         cgroup = SLIST_NEXT(cgroup, sibling)) {
        if (cgroup->state == CGROUP_MOVING)
            return -EAGAIN;
        if (cgroup->error && cgroup->error != -ESRCH) {
            *why = cgroup->why;
            return cgroup->error;
        }
    }
    return 0;
}

int enclosure_await(struct enclosures *enclosures, const struct session *session, pid_t thread,
                    uid_t uid, struct refusal *why)
{
    bool is_launched = session->terms.binding == BOUND_TO_LAUNCHER;
    if (!session->enclosure.is_contained || session->enclosure.cgroup ||
        (!is_launched && session->enclosure.was_moved))
        return 0;
    struct enclosed_job *job = enclosed_find(enclosures, session->key);
    if (is_launched && !thread)
        return await_all(job, why);
    struct process_id process = session->terms.process;
    int error = is_launched ? find_member(thread, uid, &process, why) : 0;
    if (error)
        return error;
    struct job_cgroup *cgroup = SLIST_FIRST(&job->cgroups);
    while (cgroup && !process_id_equal(cgroup->process, process))
        cgroup = SLIST_NEXT(cgroup, sibling);
    /* It was bound anew, which takes a process that is inside. */
    if (!cgroup && !is_launched)
        return 0;
    if (!cgroup && !(cgroup = rank_add(job, process)))
        return REFUSE_NO_MEMORY(why);
    if (session_is_pending(session))
        return 0;
    if (cgroup->state == CGROUP_WAITING)
        begin(cgroup, session);
    if (cgroup->error)
        *why = cgroup->why;
    return cgroup->state == CGROUP_MOVING ? -EAGAIN : cgroup->error;
}
