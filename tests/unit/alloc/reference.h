/* The rules of docs/scheduling.md for a small host, written to be plainly right: no database, no
 * derived state, and everything is looked at again after every change. It shares no code with
 * alloc/. Placement is left open: it is told which slots were chosen, and checks that they may be.
 *
 * Sets of GPUs and of slots are bit masks, and costs are quarters of a GPU. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    REF_GPUS = 6,
    REF_SLOTS = 4, /* a GPU has 1, 2 or 4 */
    REF_USERS = 4, /* user 0 is the admin */
    REF_JOBS = 14,
    REF_ALL_GPUS = (1 << REF_GPUS) - 1,
    REF_FIRST_MODEL = 0xf, /* the other GPUs are of a second model */
    REF_NO_QUOTA = 1000,
};

static inline unsigned ref_slot(unsigned gpu, unsigned slot)
{
    return 1U << (gpu * REF_SLOTS + slot);
}

static inline unsigned ref_slots_on(unsigned slots, unsigned gpu)
{
    return (unsigned)__builtin_popcount(slots >> gpu * REF_SLOTS & ((1 << REF_SLOTS) - 1));
}

/* Times are microseconds, and 0 is none. */
struct ref_wish {
    enum { WISH_ONE_SLOT, WISH_GPUS, WISH_QUARTERS, WISH_SLOTS } kind;
    unsigned amount, policy;
    unsigned on; /* 0 for any */
    int pid;
    int64_t lease, wait;
};

struct ref_job {
    uint64_t ticket; /* its place in the order of arrival; 0 if there is no such job */
    unsigned user;
    struct ref_wish wish;
    unsigned slots; /* none while it is queued */
    bool bound;
    int64_t lease, deadline;

    int64_t holds_until;
    bool yielding;
    unsigned yields, slots_in_its_way;
};

struct reference {
    /* Inputs: change them, then call reference_settle(). */
    int64_t now, hold_back, max_lease;
    unsigned missing, masked, drained;
    unsigned configured_slots[REF_GPUS], quota[REF_USERS];
    unsigned (*slots_chosen_for)(void *context, unsigned job);
    void *context;

    unsigned slot_count[REF_GPUS], held_back;
    struct ref_job jobs[REF_JOBS];
    uint64_t last_ticket;
    unsigned waiters_served, yields, holds_resumed;
    const char *objection; /* to a choice of slots, or to the lack of one */
};

/* `number` is a job's index. These return 0 or the positive errno that the allocator must give.
 * Settle after each. */
int reference_request(struct reference *ref, unsigned user, unsigned number, struct ref_wish wish);
int reference_claim(struct reference *ref, unsigned user, unsigned number, struct ref_wish wish,
                    unsigned gpu, unsigned slot);
int reference_release_slot(struct reference *ref, unsigned user, unsigned number, unsigned gpu,
                           unsigned slot);
int reference_release(struct reference *ref, unsigned user, unsigned number);
int reference_renew(struct reference *ref, unsigned user, unsigned number, int64_t lease);
int reference_rebind(struct reference *ref, unsigned user, unsigned number, bool bound);

void reference_restart(struct reference *ref, bool rebooted);
/* Ends what is over and serves the queue, until nothing changes. */
void reference_settle(struct reference *ref);

/* "gone", "queued", "active" or "expired" */
const char *reference_state(const struct reference *ref, unsigned number);
