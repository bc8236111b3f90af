/* Which GPUs can serve a demand, and which of them to take. These only read the host. */
#pragma once

#include "host.h"

/* A number of slots for each GPU: those that are free, or those that a grant takes. */
struct slot_map {
    uint16_t slots[GPU_MAX];
};

/* In place of a map of free slots: every slot is free, and no reading of memory counts. */
#define EMPTY_HOST NULL

struct slot_map free_slots(const struct host *host);
/* The same for `gpus` alone, if every slot granted after `serial` were free again. */
struct slot_map free_slots_ignoring_grants_after(const struct host *host, struct gpu_set gpus,
                                                 uint64_t serial);

/* The GPUs that the demand's filters and the rules allow, however many there are. */
struct gpu_set fit_matching(const struct host *host, const struct demand *demand,
                            const struct identity *who);

struct plan fit_plan(const struct host *host, const struct demand *demand,
                     const struct identity *who);

/* Those of `gpus` that could be part of a grant out of `free` that costs at most `budget`. Empty if
 * there could be none. */
struct gpu_set fit_usable(const struct host *host, const struct demand *demand, struct gpu_set gpus,
                          const struct slot_map *free, uint64_t budget);

/* Whether the GPU has enough free slots to take part, but too little memory for some of them. */
bool fit_lacks_memory(const struct demand *demand, const struct gpu *gpu,
                      const struct slot_map *free);

/* Chooses the best such grant. Returns false if there is none. */
bool fit_choose(const struct host *host, const struct demand *demand, struct gpu_set gpus,
                const struct slot_map *free, uint64_t budget, struct slot_map *grant);
