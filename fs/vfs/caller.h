/* Who is calling. */
#pragma once

#include "config.h"
#include "wire.h"

/* Sets all but `admin`, since the configuration may change; free who->groups afterwards. A thread
 * that /proc does not show has its primary group alone. Returns -ENOMEM, or whether /proc shows the
 * thread running as that user. */
int caller_identify(const struct fuse_ctx *context, struct identity *who);
/* By the name that it has given itself, so no right may depend on this. */
bool caller_is_named(const struct fuse_ctx *context, const char *name);
