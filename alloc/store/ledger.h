/* The record of past use. The writers run inside a transaction. */
#pragma once

#include "alloc/state.h"

/* Books a claim that ends now to its user's months, and returns its GPU seconds. */
double ledger_book_claim(struct alloc *alloc, uid_t uid, const struct claim *claim,
                         struct moment now);

void ledger_add_history(struct alloc *alloc, const struct session *session, enum end_reason reason,
                        double gpu_seconds, struct moment now);
