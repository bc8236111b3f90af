/* Taking and giving back single slots. */
#pragma once

#include "state.h"

/* Frees a slot that the session holds and sets its terms. It ends with its last slot. */
int slot_give_back(struct alloc *alloc, struct session *session, unsigned gpu, unsigned slot,
                   struct terms terms, enum end_reason reason, struct moment now,
                   struct refusal *why);
