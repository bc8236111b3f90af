/* GPUs and sessions as rows. The writers run between store_begin() and store_commit(). */
#pragma once

#include "alloc/state.h"

void store_begin(struct alloc *alloc, bool durable);
/* Returns 0, -ENOSPC, -ENOMEM or -EIO. */
int store_commit(struct alloc *alloc, struct moment now, struct refusal *why);

void store_put_gpu(struct alloc *alloc, unsigned number, const struct device *device,
                   const char *drain_reason);
void store_delete_gpu(struct alloc *alloc, unsigned number);

void store_put_session(struct alloc *alloc, const struct session *session);
void store_delete_session(struct alloc *alloc, const struct session *session);
void store_add_claim(struct alloc *alloc, const struct session *session, const struct claim *claim);
void store_delete_claim(struct alloc *alloc, const struct claim *claim);
