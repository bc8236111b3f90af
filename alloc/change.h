/* The only ways that a session changes: hook, commit, memory, hook. Each returns 0, or a negative
 * errno with nothing changed. */
#pragma once

#include "alloc/schedule/fit.h"

/* Takes `session`, from session_new(), and frees it on failure. One with a waiter joins the queue.
 */
int change_create(struct alloc *alloc, struct session *session, struct moment now,
                  struct refusal *why);

/* `next` is a copy of `session` with other terms, or with a new array of claims, which is taken. */
int change_update(struct alloc *alloc, struct session *session, struct session *next,
                  struct moment now, struct refusal *why);

/* Frees the session on success. */
int change_end(struct alloc *alloc, struct session *session, enum end_reason reason,
               struct moment now, struct refusal *why);

/* The halves of change_end(), database and memory, for a transaction of the caller's. */
void change_write_end(struct alloc *alloc, const struct session *session, enum end_reason reason,
                      struct moment now);
void change_discard(struct alloc *alloc, struct session *session, enum end_reason reason);

/* Expiry follows from the deadline and the clock, so it is not written. */
void change_expire(struct alloc *alloc, struct session *session);

/* Gives a session that is not yet committed so its first slots, and starts its lease. */
int session_take_grant(const struct alloc *alloc, struct session *session,
                       const struct grant *grant, struct moment now, struct refusal *why);
/* Starts a lease of that length, or of max_lease or none for 0. */
void terms_start_lease(const struct alloc *alloc, struct terms *terms, int64_t lease,
                       struct moment now);
