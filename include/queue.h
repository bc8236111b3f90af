/* The waiters, and what the scheduler remembers of them between passes. Only alloc/ changes it. */
#pragma once

#include "config.h"
#include "request.h"

#include <sys/queue.h>

/* Each tier is served before the next. */
enum tier { TIER_RESERVED, TIER_HIGH, TIER_NORMAL, TIER_FILLER, TIER_INSIDE };

/* What is known of a demand until hardware, rules or a drain change. */
struct plan {
    uint64_t generation;        /* the host's, when the plan was made */
    struct gpu_set possible;    /* GPUs that could serve it; empty if the host never can */
    struct gpu_set serviceable; /* the same without suspended GPUs */
    uint64_t least_cost;        /* towards a quota */
};

enum held_up { HELD_UP_BY_NOTHING, HELD_UP_BY_OWN, HELD_UP_BY_RESERVATION, HELD_UP_BY_FILLER };

/* Where a cohort stands, as the scheduler last decided. Neither this nor a hold is stored, so a
 * restart resets them. */
struct standing {
    struct plan plan;
    bool is_impossible;
    uint64_t budget;       /* what was left of the quota when `wanted` was found */
    struct gpu_set wanted; /* the GPUs that could serve it, and that the budget pays for */

    enum held_up held_up; /* of its first member */
    uint64_t reservation; /* that holds it up */

    /* Against starvation. A turnover is counted when all that keeps the waiter `promised` (a key)
     * from starting is jobs that passed it since the last turnover. Each makes passing it harder;
     * see offer.c. */
    uint64_t promised, turnovers, serial_at_turnover;

    /* Counts the periods in which `wanted` was not empty, as when quota came back. Each member's
     * hold begins anew with such a spell. */
    uint64_t spell;
    int64_t spell_start, hold_back;

    /* No member's hold ends before this time, and none lapsed before this serial. */
    int64_t next_lapse;
    uint64_t oldest_lapse;
};

/* The waiters of one user that ask for the same. What is true of one is true of those behind it, so
 * the scheduler's work grows with the number of cohorts, and not with the length of a sweep. */
struct cohort {
    TAILQ_ENTRY(cohort) link;
    struct line *line;
    struct account *account;
    struct demand demand;
    struct identity who;
    enum tier tier;
    uint16_t kind;
    struct session *scope; /* its members' outer session; a reservation has a cohort to itself */
    int64_t last_grant;    /* wall clock: of an earlier one of its line; not stored */
    size_t references;     /* its members, and one that is only proposed */
    TAILQ_HEAD(member_list, waiter) members;
    struct standing standing;
};

/* For how long a waiter keeps GPUs booked in the order of arrival; see hold_back in
 * docs/using/queue.md. */
struct hold {
    uint64_t spell; /* in a later spell of its cohort, only `lapses` still counts */
    uint64_t lapses;
    bool has_lapsed;
    int64_t until;
    uint64_t serial_at_lapse; /* the slots with higher serials went to jobs that passed it */
};

struct waiter {
    TAILQ_ENTRY(waiter) link, cohort_link;
    struct session *session;
    struct cohort *cohort;
    struct hold hold;

    /* Its place in the forecast with this serial, if that reached it. */
    uint64_t forecast;
    unsigned position;
    int64_t expected_start; /* wall clock; 0 if unknown */
};

/* The calendar. Its times are on the boot clock. */

/* GPUs that are held back for a waiter. A request that comes after it gets a slot of them only by
 * passing it, which `order = fifo` never allows. */
struct booking {
    uint64_t session;
    struct gpu_set gpus;
    int64_t until;     /* when the hold lapses; the queue is due by then */
    bool is_postponed; /* the waiter fits, but its grant could not be written */
    bool is_firm;      /* nobody passes */
    uint64_t turnovers;

    /* Within one pass: when the waiter will fit, going by each of these; 0 if it cannot tell. */
    bool has_times;
    int64_t by_leases, by_guesses;
};

struct calendar {
    struct gpu_set booked;   /* the GPUs of all bookings */
    struct gpu_set wanted;   /* the GPUs that some waiter could use */
    struct gpu_set clearing; /* those on which filler is making room for a waiter */
    bool is_ranked;      /* the normal waiters go by rank, and not in the order of their arrival */
    uint64_t generation; /* the host's when a pass last looked at everything; 0 to have one do so */
    /* When the scheduler must next go through the queue. It may be early, never late. */
    int64_t queue_due;
    size_t count;
    struct booking bookings[GPU_MAX]; /* in the queue's order; a GPU is in at most one */
};
