/* Failing the Nth call of some kind, once or from then on. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* tests/support/faulting.py knows this layout, and writes to it at any time. */
struct fault {
    uint64_t countdown; /* the call that finds 1 here fails; none does at 0 */
    uint64_t lasts;
    uint64_t strikes;
};

/* Governs malloc() and its kin on the main thread, in every library of the program. */
extern struct fault *allocation_fault;

static inline void fault_arm(struct fault *fault, uint64_t call, bool lasts)
{
    *fault = (struct fault){.countdown = call, .lasts = lasts};
}

/* Returns whether a call has failed. */
static inline bool fault_disarm(struct fault *fault)
{
    fault->countdown = 0;
    return fault->strikes > 0;
}

static inline bool fault_strikes(struct fault *fault)
{
    /* In one step, or it would overwrite the 0 with which another process switches the fault off.
     */
    uint64_t found = __atomic_load_n(&fault->countdown, __ATOMIC_SEQ_CST);
    while (found > 0 && !__atomic_compare_exchange_n(&fault->countdown, &found,
                                                     found > 1 ? found - 1 : fault->lasts, false,
                                                     __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
    }
    if (found == 1)
        fault->strikes++;
    return found == 1;
}
