/* Who is calling. Taken at open, so that a descriptor handed to a privileged writer gains nothing.
 */
#pragma once

#include "config.h"
#include "wire.h"

struct caller {
    struct identity identity; /* `admin` is not set: the configuration may change */
    pid_t pid;                /* 0 unless the caller is a process's main thread */
};

/* Returns 0 or -ENOMEM. A caller that /proc does not show has its primary group alone. */
int caller_init(struct caller *caller, const struct fuse_ctx *context);
void caller_done(struct caller *caller);
/* By the name that it has given itself, so no right may depend on this. */
bool caller_is_named(const struct fuse_ctx *context, const char *name);
