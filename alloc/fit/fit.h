/* Which GPUs can serve a demand, and which of them to take. These only read the host. */
#pragma once

#include "host.h"

/* A number of slots for each GPU: those that are free, or those that a grant takes. */
struct slot_map {
    uint16_t slots[GPU_MAX];
    uint64_t last_serial; /* of free slots: later grants count as gone, with all that they use */
};

/* In place of a map of free slots: every slot is free, and no reading of memory counts. */
#define EMPTY_HOST NULL

struct slot_map free_slots(const struct host *host);
/* The same for `gpus` alone, if every slot granted after `serial` were free again. */
struct slot_map free_slots_ignoring_grants_after(const struct host *host, struct gpu_set gpus,
                                                 uint64_t serial);

/* The slots that a session holds or has reserved, and those of them that nothing inside it has. */
struct slot_map slots_of(const struct host *host, const struct session *session);
struct slot_map free_slots_inside(const struct host *host, const struct session *outer);
/* Adds a holder's slots to the map, or with a negative `sign` takes them out. */
void slot_map_add(struct slot_map *map, const struct session *holder, int sign);
/* Those of `gpus` with a slot in the map. */
struct gpu_set slot_map_gpus(const struct slot_map *map, struct gpu_set gpus);

/* The GPUs that the demand's filters and the rules allow, however many there are. */
struct gpu_set fit_matching(const struct host *host, const struct demand *demand,
                            const struct identity *who);

struct plan fit_plan(const struct host *host, const struct demand *demand,
                     const struct identity *who);

/* The same among the slots of `outer`, which holds or has reserved some. */
struct plan fit_plan_inside(const struct host *host, const struct demand *demand,
                            const struct session *outer);

/* Those of `gpus` that could be part of a grant out of `free` that costs at most `budget`. Empty if
 * there could be none. */
struct gpu_set fit_usable(const struct host *host, const struct demand *demand, struct gpu_set gpus,
                          const struct slot_map *free, uint64_t budget);

static inline bool fit_is_possible(const struct host *host, const struct demand *demand,
                                   struct gpu_set gpus, const struct slot_map *free,
                                   uint64_t budget)
{
    return !gpu_set_empty(fit_usable(host, demand, gpus, free, budget));
}

/* The bytes of the GPU that count as free for the demand. */
uint64_t fit_free_memory(const struct demand *demand, const struct gpu *gpu,
                         const struct slot_map *free);
/* Whether the GPU has enough free slots to take part, but too little memory for some of them. */
bool fit_lacks_memory(const struct demand *demand, const struct gpu *gpu,
                      const struct slot_map *free);

/* choose.c: the best such grant. Returns false if there is none. */
bool fit_choose(const struct host *host, const struct demand *demand, struct gpu_set gpus,
                const struct slot_map *free, uint64_t budget, struct slot_map *grant);

/* The fewest slots that the demand takes of a GPU, if it takes any. */
uint64_t fit_least_slots(const struct demand *demand, const struct gpu *gpu);
/* The most, which is what a reservation keeps of each of its GPUs. */
unsigned fit_most_slots(const struct demand *demand, const struct gpu *gpu);

/* The rest is what choose.c takes from fit.c. */

/* The GPU's free slots, as far as their memory is really free. */
unsigned fit_room(const struct demand *demand, const struct gpu *gpu, const struct slot_map *free);
/* Lists the GPUs by number; with `by_clutter`, those with least on them first. Returns how many. */
size_t fit_list_gpus(const struct host *host, struct gpu_set gpus, bool by_clutter,
                     uint8_t numbers[GPU_MAX]);
/* Divides a demand for slots by its policy, or else more cheaply. Returns false if it cannot. */
bool fit_divide(const struct host *host, const struct demand *demand, struct gpu_set gpus,
                const struct slot_map *free, uint64_t budget, struct slot_map *grant);
