/* The processes that have asked to be contained in a launcher's session. One process can ask that
 * of each of its user's sessions, so they need a limit of their own. */
#include "internal.h"

enum { RANKS_PER_USER_MAX = 4096 };

static bool is_spent(const struct job_cgroup *cgroup)
{
    return cgroup->state != CGROUP_MOVING && job_cgroup_has_exited(cgroup) &&
           (cgroup->state != CGROUP_PLACED ||
            cgroup_is_populated(&cgroup->enclosures->tree, cgroup->name) == 0);
}

/* A launcher can start any number of ranks, so those that have left nothing behind make room. */
static void forget_spent(struct enclosed_job *job)
{
    for (struct job_cgroup **at = &SLIST_FIRST(&job->cgroups), *cgroup; (cgroup = *at);) {
        if (is_spent(cgroup)) {
            *at = SLIST_NEXT(cgroup, sibling);
            job_cgroup_free(cgroup);
        } else {
            at = &SLIST_NEXT(cgroup, sibling);
        }
    }
}

struct job_cgroup *rank_add(struct enclosed_job *job, struct process_id process)
{
    forget_spent(job);
    struct job_cgroup *rank = job_cgroup_new(job, process);
    if (rank)
        rank->is_rank = true;
    return rank;
}

static bool has_room(const struct enclosures *enclosures, uid_t uid)
{
    size_t count = 0;
    for (const struct enclosed_job *job = LIST_FIRST(&enclosures->all); job;
         job = LIST_NEXT(job, link))
        for (const struct job_cgroup *cgroup = SLIST_FIRST(&job->cgroups);
             cgroup && job->owner == uid; cgroup = SLIST_NEXT(cgroup, sibling))
            count += cgroup->is_rank;
    return count < RANKS_PER_USER_MAX;
}

int ranks_check_limit(struct enclosures *enclosures, const struct session *joined, uid_t uid,
                      struct refusal *why)
{
    if (has_room(enclosures, uid))
        return 0;
    if (joined && joined->owner.uid == uid)
        forget_spent(enclosed_find(enclosures, joined->key));
    if (has_room(enclosures, uid))
        return 0;
    return REFUSE(why, EDQUOT,
                  "a user's contained sessions can have at most %d ranks; end some of them",
                  RANKS_PER_USER_MAX);
}
