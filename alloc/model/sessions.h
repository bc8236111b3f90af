/* Sessions in memory: finding them, and what each user holds. */
#pragma once

#include "alloc/state.h"

struct session *session_by_key(const struct alloc *alloc, uint64_t key);
struct session *session_by_id(const struct alloc *alloc, const char *id);

/* Makes a session with its account and room in the indexes, so that session_insert() cannot fail.
 * It copies `request`, which may be NULL. Returns NULL when out of memory. */
struct session *session_new(struct alloc *alloc, const char *id, uid_t uid, const char *request);
/* For one that is not in the indexes. Accepts NULL. */
void session_free(struct alloc *alloc, struct session *session);

void session_insert(struct alloc *alloc, struct session *session);
void session_remove(struct alloc *alloc, struct session *session);

/* NULL for a user without sessions. */
struct account *account_find(const struct alloc *alloc, uid_t uid);
/* What the user's quota still allows, in billionths of a card, or NO_QUOTA. */
uint64_t account_budget(const struct alloc *alloc, uid_t uid, const struct account *account);
