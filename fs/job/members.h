/* Which processes make up a job. */
#pragma once

#include "fs/session/cgroups.h"
#include "host.h"

/* The processes that run now, by pid. Its holder frees both arrays. */
struct census {
    size_t count;
    struct process_row *rows;
    const struct session **sessions; /* for each row: the one that is bound to it, or marked it */
};

/* Fills in `sessions`, which are valid until the next change. Returns 0 or -ENOMEM. */
int census_name_sessions(struct census *census, const struct host *host);

struct member {
    struct process_id id;
    bool is_spared;    /* it counts as part of the job, but is never signalled */
    bool is_traceable; /* a restart would find it again: it has the mark, or is stored */
    int last_signal;
    dev_t terminal;
};

struct members {
    size_t count;
    struct member *list; /* by pid; its holder frees it */
    /* Others share the job's cgroup, or are children of its launcher. Nothing shows them to be the
     * job's, but they may be. */
    bool has_neighbours;
    bool has_unseen; /* its own cgroups list a process that the census lacks */
};

/* Replaces `members` with those that run now: the earlier ones, the bound process unless it is a
 * launcher, those `in_cgroups` if these are its own, the owner's processes that bear the session's
 * mark or came from it to one of its GPUs, and all their descendants. Another session's job is left
 * out. Returns 0, or -ENOMEM with nothing changed. */
int members_update(struct members *members, const struct host *host, const struct session *session,
                   const struct pid_list *in_cgroups, const struct census *census);
