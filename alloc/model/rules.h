/* Applying the configuration. */
#pragma once

#include "alloc.h"

/* Fills in the fields of `gpu` that come from the configuration; they point into both. */
void rules_apply(const struct config *config, struct gpu *gpu);

/* In billionths of a card, or NO_QUOTA. */
uint64_t rules_quota(const struct config *config, uid_t uid);

/* These return 0, or a refusal. */
int rules_check_user(const struct config *config, const struct identity *who, struct refusal *why);
int rules_check_lease(const struct config *config, int64_t lease, struct refusal *why);

/* An admin may take a reserved GPU by naming it, but is not placed on one. */
bool rules_allow_gpu(const struct gpu *gpu, const struct identity *who, bool named);

/* Whether membership of this group decides who may allocate, on the host or on any GPU. */
bool rules_name_group(const struct config *config, gid_t group);
