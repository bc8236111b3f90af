/* Who a request's user=NAME is, looked up on a worker. For the loop alone. */
#pragma once

#include "config.h"
#include "fs/loop/worker.h"
#include "refusal.h"

/* Finds a user by name or number. The caller frees who->groups. Returns 0, -EINVAL, -ENOMEM, or
 * -EAGAIN to be called again soon; and -ETIMEDOUT once that has gone on for too long. */
int identity_find(struct workers *workers, const char *name, struct identity *who,
                  struct refusal *why);

/* Drops the answers that are kept. */
void identities_forget(void);
