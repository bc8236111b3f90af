/* Who is calling, as the kernel reports it. */
#pragma once

#include "config.h"
#include "process.h"
#include "request.h"
#include "wire.h"

/* Taken at open, so that a descriptor handed to a privileged writer gains nothing. */
struct caller {
    struct identity identity; /* `admin` is not set: the configuration may change */
    pid_t pid;                /* 0 unless the caller is a process's main thread */
};

/* Returns 0 or -ENOMEM. A caller that /proc does not show has its primary group alone. */
int caller_init(struct caller *caller, const struct fuse_ctx *context);
void caller_done(struct caller *caller);

/* Returns 0 if `pid` is the writer's process or one of its ancestors, else a refusal. */
int writer_check_ancestor(const struct fuse_ctx *writer, pid_t pid, struct refusal *why);

/* Turns the value of pid= into a process that the caller may bind. `writer` made the write.
 * Returns 0, -EINVAL, -EPERM, -ESRCH or -ENOMEM. */
int caller_find_process(const struct caller *caller, bool any_user, const struct fuse_ctx *writer,
                        pid_t pid, struct process_id *process, struct refusal *why);
