/* Choosing GPUs. These functions are pure: they keep no state and cannot fail.
 * Candidates are indexed 0 to count - 1 in the order of their GPU numbers, count <= GPU_MAX. */
#pragma once

#include "inventory.h"
#include "request.h"

struct topology {
    size_t count;             /* the GPUs that are free and may be chosen */
    const struct link *links; /* count x count, symmetric; the diagonal is not read */
};

/* Marks the `wanted` best-connected candidates in chosen[0..count), 1 <= wanted <= count. The best
 * set is the first by these rules, each breaking the ties of the one before:
 *   1. the fewest links of the worst type among its members, then of the next type, and so on;
 *   2. the same by type and weight;
 *   3. the most links of the best type among the candidates left over, then of the next type, then
 *      the same by type and weight: this leaves the largest well-connected groups whole;
 *   4. the lowest numbers.
 * The answer is exact up to 16 candidates, and for any number whose groups nest; otherwise it comes
 * from a bounded search. For one thread only. */
void place_whole_gpus(const struct topology *topology, size_t wanted, bool *chosen);

/* Compares how well two sets of one size are connected, each given as the topology of just its
 * members, by rules 1 and 2. Negative if `a` is better, 0 if they are equally good. */
int compare_connection(const struct topology *a, const struct topology *b);

struct slot_offer {
    unsigned room;  /* free slots, 0 to SLOTS_MAX */
    unsigned total; /* all slots of the GPU */
    unsigned least; /* a grant takes none of this GPU's slots, or at least this many (>= 1) */
};

/* Divides `wanted` slots among the offers, into taken[0..count). Returns false, and then only, if
 * no division respects every `room` and `least`; `taken` is then all 0. */
bool place_slots(const struct slot_offer *offers, size_t count, unsigned wanted,
                 enum slot_policy policy, unsigned *taken);
