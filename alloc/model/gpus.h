/* GPUs in memory: their slots, and the sets derived from them. */
#pragma once

#include "alloc/state.h"

/* Makes a missing GPU that is not yet known to the allocator. NULL when out of memory. */
struct gpu *gpu_new(unsigned number);
void gpu_free(struct gpu *gpu);
void gpu_insert(struct alloc *alloc, struct gpu *gpu);

/* Derives the sets anew, after hardware, rules or a drain changed. */
void gpus_refresh(struct alloc *alloc);

/* A claim of a slot of this GPU, from now on. */
struct claim gpu_make_claim(const struct gpu *gpu, unsigned slot, struct moment now);
/* What one slot counts towards a quota, in billionths of a card. */
uint32_t gpu_slot_weight(const struct gpu *gpu);

void gpu_occupy(struct alloc *alloc, struct session *session, const struct claim *claim);
void gpu_vacate(struct alloc *alloc, struct session *session, const struct claim *claim);

/* The held GPU that is missing from this one's card, or NULL. */
const struct gpu *gpu_missing_sibling(const struct alloc *alloc, const struct gpu *gpu);
