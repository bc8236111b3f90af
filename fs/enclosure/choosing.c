/* What a request's `contain` or `cgroup=self` comes to, and whether it can be done. */
#include "fs/session/tracker.h"
#include "internal.h"
#include "job_fence.h"
#include "surroundings.h"

#include <systemd/sd-daemon.h>

int containment_check(struct refusal *why)
{
    if (geteuid() != 0)
        return REFUSE(why, ENOTSUP, "cannot contain: gpufs does not run as root");
    if (sd_booted() <= 0)
        return REFUSE(why, ENOTSUP, "cannot contain: this host does not run systemd");
    if (!cgroups_find(&(struct cgroups){0}))
        return REFUSE(why, ENOTSUP, "cannot contain: no cgroup v2 hierarchy is mounted");
    return job_fence_try(why);
}

static int refuse_to_move(const struct surroundings *found, pid_t pid, struct refusal *why)
{
    return REFUSE(why, ENOTSUP,
                  "cannot contain: process %d is kept by %s, and must stay in its cgroup", pid,
                  found->manager);
}

int check_movable(struct enclosures *enclosures, struct process_id process, struct refusal *why)
{
    struct surroundings found;
    int error = surroundings_find(&enclosures->tree, process, ASK_IF_MANAGED, &found, why);
    return !error && found.manager ? refuse_to_move(&found, process.pid, why) : error;
}

static int take_cgroup(const struct cgroups *tree, const char *name, struct enclosure *enclosure,
                       struct refusal *why)
{
    int error = cgroup_inode(tree, name, &enclosure->cgroup);
    if (error)
        return REFUSE(why, ENOTSUP, "cannot look at the cgroup %.200s: %s", name, strerror(-error));
    return 0;
}

static int choose_own_cgroup(struct enclosures *enclosures, struct asker *asker,
                             struct refusal *why)
{
    struct surroundings found;
    if (!*enclosures->tree.mount && !cgroups_find(&enclosures->tree))
        return REFUSE(why, ENOTSUP, "cgroup=self needs cgroup v2, which is not mounted; use pid=");
    int error = surroundings_find(&enclosures->tree, asker->process, ASK_IF_FIRST, &found, why);
    if (error)
        return error;
    if (strcmp(found.cgroup, "/") == 0)
        return REFUSE(why, EINVAL,
                      "the writer is in the root cgroup, which never becomes empty; use pid=");
    asker->enclosure.owns_cgroup = found.is_first;
    return take_cgroup(&enclosures->tree, found.cgroup, &asker->enclosure, why);
}

/* systemd starts a unit's next command in the same cgroup, often before that was seen to be empty.
 * Returns whether the session of an earlier command was still there. */
static bool end_earlier_commands(struct enclosures *enclosures, uint64_t inode)
{
    bool has_found = false;
    for (struct job_cgroup *cgroup = LIST_FIRST(&enclosures->placed); cgroup;
         cgroup = LIST_NEXT(cgroup, link)) {
        const struct session *session = host_session(host_of(enclosures), cgroup->job->key);
        if (session->enclosure.cgroup == inode && session->enclosure.is_contained &&
            !session->end_reason && tracker_has_seen_exit(session)) {
            alloc_job_ended(enclosures->runner->alloc, session->key);
            has_found = true;
        }
    }
    return has_found;
}

static int choose_service(struct enclosures *enclosures, const struct surroundings *found,
                          struct asker *asker, struct refusal *why)
{
    struct enclosure *enclosure = &asker->enclosure;
    char slice[PATH_MAX];
    SET_TEXT(slice, found->cgroup);
    bool shares_slice = cgroup_go_up(slice) && has_prefix(slice, SERVICES_SLICE "/");
    if (shares_slice && process_is_first_in(&enclosures->tree, slice, asker->process) <= 0)
        return REFUSE(why, EBUSY,
                      "cannot contain: other processes are in the slice %.200s already; stop them",
                      basename(slice));
    enclosure->owns_cgroup = true;
    int error =
        take_cgroup(&enclosures->tree, shares_slice ? slice : found->cgroup, enclosure, why);
    return !error && end_earlier_commands(enclosures, enclosure->cgroup) ? -EAGAIN : error;
}

/* A waiting rank must read its answer: that tells a restarted daemon which process to move, and
 * tells the rank that it is contained. */
static int refuse_write_only_rank(struct refusal *why)
{
    return REFUSE(why, EINVAL,
                  "to wait with ancestor= and contain, open allocate for reading too, as by 3<>, "
                  "and read the answer there");
}

static int choose_containment(struct enclosures *enclosures, const struct request *request,
                              const struct writer *writer, struct asker *asker, struct refusal *why)
{
    int error = enclosures->can_fence ? 0 : containment_check(why);
    if (error)
        return error;
    if (!enclosures->can_fence)
        enclosures->can_fence = cgroups_find(&enclosures->tree);

    struct surroundings found;
    bool is_rank = request->pid_is_ancestor;
    struct process_id process =
        is_rank ? (struct process_id){.pid = writer->thread} : asker->process;
    error = surroundings_find(&enclosures->tree, process, is_rank ? ASK_IF_MANAGED : ASK_IF_MAIN,
                              &found, why);
    if (error || (found.manager && request->contain == CONTAIN_AUTO))
        return error;
    if (found.manager)
        return refuse_to_move(&found, process.pid, why);
    if (process.pid == 1 || process.pid == getpid())
        return REFUSE(why, EPERM, "cannot contain: process %d is no job", process.pid);
    if (!is_rank && (error = check_is_owners(process, &asker->who, why)))
        return error;
    if (found.is_main_among_others)
        return REFUSE(why, EBUSY,
                      "cannot contain: process %d seems to be a command of %.100s, where other "
                      "processes are already; stop them",
                      process.pid, basename(found.cgroup));
    if (is_rank && (request->wait || *request->start) && !writer->can_read)
        return refuse_write_only_rank(why);
    if (is_rank && (error = ranks_check_limit(enclosures, NULL, asker->who.uid, why)))
        return error;
    asker->enclosure.is_contained = true;
    return found.is_main ? choose_service(enclosures, &found, asker, why) : 0;
}

int enclosure_choose(struct enclosures *enclosures, const struct request *request,
                     const struct writer *writer, struct asker *asker, struct refusal *why)
{
    const struct host *host = host_of(enclosures);
    if (request->binds_cgroup)
        return choose_own_cgroup(enclosures, asker, why);
    bool is_wanted = request->contain == CONTAIN_ALWAYS ||
                     (request->contain == CONTAIN_AUTO && host->config->contain);
    const struct session *joined = host_session_named(host, request->id);
    if (joined && joined->enclosure.is_contained && session_is_pending(joined) &&
        request->pid_is_ancestor && !writer->can_read)
        return refuse_write_only_rank(why);
    if (joined && joined->enclosure.is_contained && joined->terms.binding == BOUND_TO_LAUNCHER)
        return ranks_check_limit(enclosures, joined, asker->who.uid, why);
    if (!is_wanted || joined)
        return 0;
    return choose_containment(enclosures, request, writer, asker, why);
}

int enclosure_allows_rebinding(const struct enclosures *enclosures, const struct session *session,
                               struct process_id process, struct refusal *why)
{
    if (session && session->enclosure.cgroup)
        return REFUSE(why, EINVAL, "session %s ends with its cgroup, and cannot be bound anew",
                      session->id);
    if (!session || !session->enclosure.is_contained)
        return 0;
    if (process.pid ? enclosures_session_of(enclosures, process.pid) == session
                    : session->enclosure.was_moved)
        return 0;
    return REFUSE(why, EINVAL, "session %s is contained; bind it only to a process inside its job",
                  session->id);
}
