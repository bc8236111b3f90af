/* Which processes make up a job. */
#pragma once

#include "fs/session/cgroups.h"
#include "host.h"

struct member {
    struct process_id id;
    bool is_spared; /* it counts as part of the job, but is never signalled */
    int last_signal;
    dev_t terminal;
};

struct members {
    size_t count;
    struct member *list; /* by pid; its holder frees it */
};

/* Replaces `members` with those that run now: the earlier ones, the bound process unless it is a
 * launcher, those `inside` its own cgroups, the owner's processes that bear the session's tag, as a
 * mark or as their origin on one of its GPUs, and all their descendants. `rows` is by pid. Returns
 * 0, or -ENOMEM with nothing changed. */
int members_update(struct members *members, const struct host *host, const struct session *session,
                   const struct pid_list *inside, const struct process_row *rows, size_t count);
