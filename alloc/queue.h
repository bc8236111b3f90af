/* First come, first served, with GPUs held back so that wide requests get their turn. */
#pragma once

#include "alloc/schedule/fit.h"

/* Gives a session that is not yet committed a waiter, which is freed with it. Returns 0 or -ENOMEM.
 */
int waiter_attach(struct session *session, const struct demand *demand);

void queue_join(struct alloc *alloc, struct waiter *waiter);
/* Frees the session's waiter. */
void queue_leave(struct alloc *alloc, struct session *session);

/* Plans for the newest waiter, which could not be granted, without going through the others. */
void queue_place_last(struct alloc *alloc, struct waiter *waiter, struct moment now);

/* Grants what can be granted and ends what never can. Returns the first error in writing that. */
int queue_serve(struct alloc *alloc, struct moment now, struct refusal *why);

/* The first session that holds back one of these GPUs, or NULL. */
const struct session *queue_holder(const struct alloc *alloc, struct gpu_set gpus);
