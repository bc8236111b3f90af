/* What the files of this folder share. */
#pragma once

#include "enclosures.h"

/* One cgroup of a job: the one that holds its session, or a scope for one of its processes. */
struct job_cgroup {
    LIST_ENTRY(job_cgroup) link;     /* in `placed` or `moving`, as its state says */
    SLIST_ENTRY(job_cgroup) sibling; /* of the same job */
    struct enclosures *enclosures;
    struct enclosed_job *job; /* NULL if its session has ended during the move */
    enum { CGROUP_WAITING, CGROUP_MOVING, CGROUP_PLACED, CGROUP_FAILED } state;
    char *name; /* of the cgroup; during the move, of its unit */

    /* For a scope. */
    struct process_id process;
    bool is_rank;
    char slice[sizeof("user-4294967295.slice")];
    int64_t deadline;
    sd_bus_slot *call;
    bool is_asked; /* systemd has the request, and will tell what came of it */
    int error;
    struct refusal why;
};

/* What is kept for a session with an enclosure. */
struct enclosed_job {
    uint64_t key; /* first, since the tree compares it */
    LIST_ENTRY(enclosed_job) link;
    struct enclosures *enclosures;
    uid_t owner;
    uint64_t inode; /* of the cgroup that holds its session, or 0 */
    SLIST_HEAD(, job_cgroup) cgroups;
    sd_event_source *timer;    /* for enclosed_look() */
    struct exit_watch *member; /* one of the processes of the cgroup that holds it */
    bool is_searched, is_sealed;
};

static inline const struct host *host_of(const struct enclosures *enclosures)
{
    return alloc_host(enclosures->runner->alloc);
}

/* job_cgroups.c */

struct enclosed_job *enclosed_find(const struct enclosures *enclosures, uint64_t key);
/* Puts the job's GPUs, or none while it is sealed, into the fences of all its cgroups. */
void enclosed_renew_fences(struct enclosed_job *job);

/* One that waits for its move, or NULL when out of memory. */
struct job_cgroup *job_cgroup_new(struct enclosed_job *job, struct process_id process);
void job_cgroup_free(struct job_cgroup *cgroup);
/* Returns 0 or -ENOMEM. */
int job_cgroup_place(struct job_cgroup *cgroup, const char *path);
/* Of the process that a scope is for. */
bool job_cgroup_has_exited(const struct job_cgroup *cgroup);
/* Returns 0 or a refusal. */
int job_cgroup_fence(const struct job_cgroup *cgroup, struct refusal *why);
/* The same for one that is placed, with the result in its `error` and the log. */
void job_cgroup_renew_fence(struct job_cgroup *cgroup);
/* Whether the cgroup that held a session has given way to another of its name. Never for inode 0.
 */
bool cgroup_is_replaced(const struct cgroups *tree, const char *name, uint64_t inode);

/* choosing.c */

/* Whether the process may be moved into a scope. Returns 0 or a refusal. */
int check_movable(struct enclosures *enclosures, struct process_id process, struct refusal *why);

/* moving.c */

enum { UNIT_NAME_SIZE = 256 };

int moving_start(struct enclosures *enclosures);
/* Begins to move those of the job's processes that wait for that. */
void moving_begin(struct enclosed_job *job, const struct session *session);
/* The session that a cgroup is a scope of, and the process that it was made for; or NULL. */
const struct session *session_of_scope(const struct host *host, const char *cgroup, pid_t *pid);

/* ranks.c */

/* One that waits for its move, or NULL when out of memory. */
struct job_cgroup *rank_add(struct enclosed_job *job, struct process_id process);
/* Whether the user may add a rank to the contained session `joined`, or with NULL to a new one.
 * Returns 0 or -EDQUOT. */
int ranks_check_limit(struct enclosures *enclosures, const struct session *joined, uid_t uid,
                      struct refusal *why);

/* ending.c */

/* Ends the session if its job is over, and else sees to it that this is called again. */
void enclosed_look(struct enclosed_job *job);

/* Whether this very process still runs, and is the owner's to have moved: by the rule for signals,
 * or because an admin asks. Returns 0 or a refusal. */
static inline int check_is_owners(struct process_id process, const struct identity *owner,
                                  struct refusal *why)
{
    int error = process_signal(process, owner->uid, 0);
    if (error == -EPERM && !owner->admin)
        return REFUSE(why, EPERM, "cannot contain: process %d is another user's", process.pid);
    if (error && error != -EPERM)
        return REFUSE(why, -error, "cannot contain process %d: %s", process.pid, strerror(-error));
    return 0;
}
