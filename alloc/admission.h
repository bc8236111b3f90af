/* Checks that requests of all kinds share. Each returns 0 or a refusal. */
#pragma once

#include "state.h"

/* Whether the asker may change this session. */
int admit_change(const struct session *session, const struct asker *asker, struct refusal *why);

/* The same for a change that goes on with the session, which must then not be over already. */
int admit_continuation(const struct session *session, const struct asker *asker,
                       struct refusal *why);

/* Whether the request may be made at all; `session` is the one that has its id, or NULL. */
int admit_request(const struct alloc *alloc, const struct session *session,
                  const struct asker *asker, const struct request *request, struct refusal *why);

/* Always a refusal: `cost` is more than the user's quota still allows. */
int refuse_over_quota(const struct alloc *alloc, uid_t uid, uint64_t cost, struct refusal *why);

/* Whether this GPU could ever be granted to someone who names it. */
int admit_named_gpu(const struct alloc *alloc, unsigned number, const struct identity *who,
                    struct refusal *why);

/* Whether something other than its holders keeps the GPU from a newcomer now. `claimant` is
 * the user who names one of its slots, or NULL. */
int admit_gpu_now(const struct alloc *alloc, const struct gpu *gpu, const struct identity *claimant,
                  struct refusal *why);
