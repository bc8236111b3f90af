/* Who is calling. */
#pragma once

#include "config.h"
#include "wire.h"

/* Sets all but `admin`, since the configuration may change; free who->groups afterwards. Returns 1,
 * -ENOMEM, or 0 with the primary group alone if /proc does not show the thread. Without `any_user`,
 * one that runs as another user by now counts as not shown. */
int caller_identify(const struct fuse_ctx *context, bool any_user, struct identity *who);
/* By the name that it has given itself, so no right may depend on this. */
bool caller_is_named(const struct fuse_ctx *context, const char *name);
