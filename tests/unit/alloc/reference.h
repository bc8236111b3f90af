/* The scheduling rules for a small host, written to be plainly right: no database, no
 * derived state, and everything is looked at again after every change. It shares no code with
 * alloc/, and is told two things. One is which slots were chosen, and it checks that they may be.
 * The other is which GPUs are booked for whom: it checks that the bookings are respected and that
 * nothing else delays a grant, and holds.h judges the bookings themselves.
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
};

/* What the allocator shows of each job after a pass through the queue. */
struct ref_pass {
    unsigned slots[REF_JOBS], booked[REF_JOBS];
    int64_t booking_left[REF_JOBS];
};

/* How things stood when a pass came to a waiter and left it waiting. */
struct ref_sighting {
    bool is_waiting;
    uint64_t step;
    int64_t now, hold_back;
    struct ref_wish wish;
    unsigned budget, slot_count[REF_GPUS];
    unsigned wanted;       /* GPUs that could serve it if they were free */
    unsigned taken, freed; /* slots: held now, and given back since the last pass */
    unsigned booked, booked_by_earlier;
    int64_t booking_left;
};

struct reference {
    /* Inputs: change them, then call reference_catch_up(). */
    uint64_t step;
    int64_t now, hold_back, max_lease;
    unsigned missing, masked, drained;
    unsigned configured_slots[REF_GPUS], quota[REF_USERS];

    unsigned slot_count[REF_GPUS], booked, freed;
    struct ref_job jobs[REF_JOBS];
    uint64_t last_ticket;
    unsigned waiters_served;
    const char *objection; /* to what it was told */
};

/* `number` is a job's index. These return 0 or the positive errno that the allocator must give.
 * Catch up after each. `chosen` is the slots that the job has after the request. */
int reference_request(struct reference *ref, unsigned user, unsigned number, struct ref_wish wish,
                      unsigned chosen);
int reference_claim(struct reference *ref, unsigned user, unsigned number, struct ref_wish wish,
                    unsigned gpu, unsigned slot);
int reference_release_slot(struct reference *ref, unsigned user, unsigned number, unsigned gpu,
                           unsigned slot);
int reference_release(struct reference *ref, unsigned user, unsigned number);
int reference_renew(struct reference *ref, unsigned user, unsigned number, int64_t lease);
int reference_rebind(struct reference *ref, unsigned user, unsigned number, bool bound);

void reference_reboot(struct reference *ref);
/* Ends what is over. Then follow each pass that served a waiter, and last the calendar as it is. */
void reference_catch_up(struct reference *ref);
/* Gives each job's sighting, which is all zero unless the job is left waiting. */
void reference_follow(struct reference *ref, const struct ref_pass *pass,
                      struct ref_sighting seen[REF_JOBS]);
/* Whether the waiter would have fitted, had only the slots `taken` been held. */
bool reference_would_fit(const struct ref_sighting *seen, unsigned taken);

/* "gone", "queued", "active" or "expired" */
const char *reference_state(const struct reference *ref, unsigned number);
