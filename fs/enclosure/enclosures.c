/* Keeping each session's cgroups and their fences in step with it. */
#include "internal.h"
#include "job_fence.h"

#include <search.h>

static int on_timer(sd_event_source *timer, uint64_t time, void *job)
{
    enclosed_look(job);
    return 0;
}

/* A move that is under way goes on, so that the process is fenced when it arrives. */
static void enclosed_free(struct enclosed_job *job)
{
    if (!job)
        return;
    for (struct job_cgroup *cgroup = SLIST_FIRST(&job->cgroups), *next; cgroup; cgroup = next) {
        next = SLIST_NEXT(cgroup, sibling);
        cgroup->job = NULL;
        if (cgroup->state != CGROUP_MOVING)
            job_cgroup_free(cgroup);
    }
    tdelete(job, &job->enclosures->by_key, compare_leading_u64);
    LIST_REMOVE(job, link);
    exit_watch_free(job->member);
    sd_event_source_unref(job->timer);
    free(job);
}

static struct enclosed_job *enclosed_new(struct enclosures *enclosures,
                                         const struct session *session)
{
    struct enclosed_job *job = malloc(sizeof(*job));
    if (!job)
        return NULL;
    *job = (struct enclosed_job){session->key, .enclosures = enclosures,
                                 .owner = session->owner.uid, .inode = session->enclosure.cgroup};
    LIST_INSERT_HEAD(&enclosures->all, job, link);
    if (tsearch(job, &enclosures->by_key, compare_leading_u64) &&
        timer_new(enclosures->runner->loop, &job->timer, 0, MILLISECOND, on_timer, job) >= 0 &&
        sd_event_source_set_priority(job->timer, PRIORITY_EXITS) >= 0)
        return job;
    enclosed_free(job);
    return NULL;
}

void enclosures_follow_hardware(struct enclosures *enclosures)
{
    for (struct enclosed_job *job = LIST_FIRST(&enclosures->all); job; job = LIST_NEXT(job, link)) {
        const struct session *session = host_session(host_of(enclosures), job->key);
        if (session->enclosure.is_contained && !session->waiter)
            enclosed_renew_fences(job);
    }
}

/* The effect */

static bool has_enclosure(const struct session *session)
{
    return session->enclosure.cgroup || session->enclosure.is_contained;
}

static bool is_to_be_moved(const struct session *session)
{
    const struct enclosure *enclosure = &session->enclosure;
    return enclosure->is_contained && !enclosure->cgroup && !enclosure->was_moved &&
           session->terms.binding == BOUND_TO_JOB && session_has_job(session);
}

/* The cgroup that holds a new session is its process's, or above that. */
static int find_holder(struct enclosed_job *job, const struct session *session, struct refusal *why)
{
    char name[PATH_MAX];
    uint64_t inode = 0;
    pid_t pid = session->terms.process.pid;
    int error = process_read_cgroup(pid, name, sizeof(name));
    while (!error && !(error = cgroup_inode(&job->enclosures->tree, name, &inode)) &&
           inode != session->enclosure.cgroup)
        error = cgroup_go_up(name) ? 0 : -ENOENT;
    if (error)
        return REFUSE(why, error == -ENOMEM ? ENOMEM : ESRCH,
                      "cannot find the cgroup of process %d again: %s", pid, strerror(-error));
    struct job_cgroup *cgroup = job_cgroup_new(job, session->terms.process);
    return !cgroup || job_cgroup_place(cgroup, name) < 0 ? REFUSE_NO_MEMORY(why) : 0;
}

static bool is_grant(const struct session *before, const struct session *after)
{
    return after->claim_count > 0 && (!before || before->claim_count == 0);
}

static void abandon(void *enclosures, const struct session *before, const struct session *after)
{
    struct enclosed_job *job = enclosed_find(enclosures, after->key);
    struct job_cgroup *cgroup = job ? SLIST_FIRST(&job->cgroups) : NULL;
    if (cgroup && after->enclosure.cgroup && after->enclosure.is_contained &&
        is_grant(before, after))
        job_cgroup_renew_fence(cgroup);
    if (!before)
        enclosed_free(job);
}

static int prepare(void *context, const struct session *before, struct session *after,
                   struct refusal *why)
{
    struct enclosures *enclosures = context;
    if (!has_enclosure(after))
        return 0;
    struct enclosed_job *job =
        before ? enclosed_find(enclosures, after->key) : enclosed_new(enclosures, after);
    int error = 0;
    if (!job || (!before && is_to_be_moved(after) && !job_cgroup_new(job, after->terms.process)))
        error = REFUSE_NO_MEMORY(why);
    else if (!before && after->enclosure.cgroup)
        error = find_holder(job, after, why);
    const struct job_cgroup *cgroup = error ? NULL : SLIST_FIRST(&job->cgroups);
    if (cgroup && after->enclosure.cgroup && after->enclosure.is_contained &&
        is_grant(before, after))
        error = job_fence_set(host_of(enclosures), &enclosures->tree, cgroup->name,
                              session_gpus(after), why);
    if (error && !before)
        enclosed_free(job);
    return error;
}

/* After the session's end: whatever is left can open no GPU. systemd removes an empty scope, but a
 * service's cgroup may stay for its next command. */
static void shut(const struct enclosed_job *job)
{
    const struct cgroups *tree = &job->enclosures->tree;
    for (struct job_cgroup *cgroup = SLIST_FIRST(&job->cgroups); cgroup;
         cgroup = SLIST_NEXT(cgroup, sibling)) {
        if (cgroup->state != CGROUP_PLACED || cgroup_is_replaced(tree, cgroup->name, job->inode))
            continue;
        if (cgroup_is_populated(tree, cgroup->name) != 0)
            job_cgroup_renew_fence(cgroup);
        else if (job->inode)
            job_fence_remove(tree, cgroup->name);
    }
}

static void follow(void *enclosures, const struct session *before, const struct session *after,
                   enum change_kind kind)
{
    struct enclosed_job *job = enclosed_find(enclosures, after->key);
    bool is_fenced = after->enclosure.is_contained && after->claim_count > 0;
    if (!job)
        return;
    if (kind == CHANGE_ENDED) {
        if (is_fenced && !job->is_sealed)
            shut(job);
        enclosed_free(job);
    } else if (is_grant(before, after)) {
        moving_begin(job, after);
        if (after->enclosure.cgroup)
            wake_at(job->timer, 0);
    } else if (is_fenced && (changes_slots(before, after) || after->closing != before->closing)) {
        enclosed_renew_fences(job);
    }
}

struct effect enclosures_effect(struct enclosures *enclosures)
{
    return (struct effect){enclosures, prepare, abandon, follow};
}

/* The start */

static int adopt_scope(struct enclosed_job *job, const char *name, pid_t pid)
{
    char path[PATH_MAX];
    struct process_id process = {0};
    for (struct job_cgroup *cgroup = SLIST_FIRST(&job->cgroups); cgroup;
         cgroup = SLIST_NEXT(cgroup, sibling))
        if (cgroup->state == CGROUP_WAITING && cgroup->process.pid == pid)
            return job_cgroup_place(cgroup, name);
    if (process_read_cgroup(pid, path, sizeof(path)) == 0 && strcmp(path, name) == 0)
        (void)process_identify(pid, &process);
    struct job_cgroup *cgroup = job_cgroup_new(job, process);
    return cgroup ? job_cgroup_place(cgroup, name) : -ENOMEM;
}

static int adopt_cgroup(void *context, const struct cgroups *tree, const char *name)
{
    struct enclosures *enclosures = context;
    const struct host *host = host_of(enclosures);
    pid_t pid;
    uint64_t inode;
    const struct session *session = session_of_scope(host, name, &pid);
    int error = cgroup_inode(tree, name, &inode);
    /* A user can give a cgroup of their own the name of somebody's scope. */
    int is_scope = session && session->enclosure.is_contained ? cgroup_is_roots(tree, name) : 0;
    if (!error && is_scope)
        error = is_scope < 0 ? is_scope
                             : adopt_scope(enclosed_find(enclosures, session->key), name, pid);
    for (struct enclosed_job *job = LIST_FIRST(&enclosures->all); job && !error;
         job = LIST_NEXT(job, link)) {
        if (job->inode != inode)
            continue;
        struct job_cgroup *cgroup = job_cgroup_new(job, (struct process_id){0});
        error = cgroup ? job_cgroup_place(cgroup, name) : -ENOMEM;
    }
    return error;
}

static int take_up_sessions(struct enclosures *enclosures)
{
    FOR_EACH_SESSION(session, host_of(enclosures)) {
        if (!has_enclosure(session))
            continue;
        struct enclosed_job *job = enclosed_new(enclosures, session);
        if (!job || (is_to_be_moved(session) && !job_cgroup_new(job, session->terms.process)))
            return -ENOMEM;
    }
    if (LIST_EMPTY(&enclosures->all) || !cgroups_find(&enclosures->tree))
        return 0;
    return cgroups_walk(&enclosures->tree, "/", adopt_cgroup, enclosures);
}

int enclosures_start(struct enclosures *enclosures, struct refusal *why)
{
    int error = moving_start(enclosures);
    if (!error)
        error = take_up_sessions(enclosures);
    if (error)
        return REFUSE(why, -error, "cannot find the cgroups of the jobs: %s", strerror(-error));
    enclosures_follow_hardware(enclosures);
    for (struct enclosed_job *job = LIST_FIRST(&enclosures->all); job; job = LIST_NEXT(job, link)) {
        const struct session *session = host_session(host_of(enclosures), job->key);
        if (!session->waiter)
            moving_begin(job, session);
    }
    return 0;
}

void enclosures_done(struct enclosures *enclosures)
{
    while (!LIST_EMPTY(&enclosures->all))
        enclosed_free(LIST_FIRST(&enclosures->all));
    while (!LIST_EMPTY(&enclosures->moving))
        job_cgroup_free(LIST_FIRST(&enclosures->moving));
    systemd_disconnect(&enclosures->systemd);
    sd_event_source_unref(enclosures->move_timer);
}
