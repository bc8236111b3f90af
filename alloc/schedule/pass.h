/* One pass of the scheduler, and what its parts share. Those that return an int give -ENOMEM, or
 * else 0 unless they say more. */
#pragma once

#include "alloc/fit/ahead.h"
#include "alloc/model/model.h"
#include "schedule.h"

#define NO_SERIAL UINT64_MAX

/* Up to about ten years. */
static inline int64_t doubled(int64_t length, uint64_t times)
{
    for (; times > 0 && length < 3650 * DAY; times--)
        length *= 2;
    return length;
}

static inline bool lacks_quota(const struct standing *standing)
{
    return gpu_set_empty(standing->wanted) && !gpu_set_empty(standing->plan.serviceable);
}

/* What a pass has granted to one user. */
struct spending {
    const struct account *account;
    uint64_t cost;
};

struct pass {
    const struct host *host;
    bool cannot_write;
    bool is_arrival; /* so the calendar may have bookings that it goes before */
    struct contest contest;
    struct moment now;
    struct decisions *decisions;
    unsigned reviews; /* of cohorts and lapsed holds, which each cost a trial placement */

    /* Looking ahead goes by the host's holders, which lack this pass's grants. So a pass that does
     * that ends with its first grant. */
    bool looks_ahead, has_granted;
    bool has_postponed;
    bool is_cut_short; /* by a change that the rest of the pass would not know of */

    /* The host as the decisions so far will leave it. */
    struct calendar *calendar;
    struct slot_map free;
    struct gpu_set open; /* GPUs that have a free slot and are not busy */
    uint64_t last_serial;
    size_t spender_count;
    struct spending *spenders;
    /* By GPU: the slots that are free or that stopping filler has, less those that waiters count
     * on. NULL until a waiter needs filler to go. */
    struct slot_map *coming_free;
};

/* A cohort on its way through a pass. */
struct cursor {
    struct cohort *cohort;
    struct waiter *next;
    bool is_revised;
    size_t revision; /* the index of its standing among the decisions */

    /* For in_order.c. The last two are as in the standing, of the members that it has gone by. */
    struct heap_entry turn; /* ranked by the key of `next` */
    int64_t next_lapse;
    uint64_t oldest_lapse;
};

/* A request that wants to start now. */
struct bid {
    struct session *session;
    const struct demand *demand;
    struct gpu_set gpus;
    uint64_t budget;
    /* The GPUs that an earlier request of its own line keeps it from, unless it ends in time. */
    struct booking own;
    double rank; /* only of an arrival */
};

/* What it could have. */
struct offer {
    struct slot_map chosen;
    struct lease_limits limits;
    struct gpu_set to_come; /* for a reservation that begins in part */
};

/* pass.c */

void pass_start(struct pass *pass, const struct pass_input *view, struct moment now,
                struct decisions *decisions);
void pass_done(struct pass *pass);
/* Whether it has done as much as callers should have to wait for. The next pass does the rest. */
bool pass_is_full(const struct pass *pass);
/* Takes the change's claims, also on failure. */
int pass_decide(struct pass *pass, struct change change);
/* What is left of the owner's quota, or NO_QUOTA if none applies to this session. */
uint64_t pass_budget(const struct pass *pass, const struct session *session);
/* A change that has just failed is not tried again at once. */
bool pass_must_postpone(struct pass *pass, const struct session *session);
/* Within its tier, lower goes first. Equal ranks go by age. */
double pass_rank(const struct pass *pass, const struct session *session, const struct plan *plan);
/* Adds the chosen slots to the change, whose claims then are its own. */
int pass_take_slots(struct pass *pass, struct change *change, const struct slot_map *chosen);
int pass_grant(struct pass *pass, struct session *session, const struct offer *offer);
/* Stops a holder, unless the pass has done so already. */
int pass_stop(struct pass *pass, struct session *holder, enum end_reason reason);
bool pass_has_changed(const struct pass *pass, const struct session *session);
void pass_book(struct pass *pass, struct booking booking);

/* cursor.c */

struct cursor cursor_at(struct waiter *waiter);
const struct standing *standing_of(const struct pass *pass, const struct cursor *cursor);
/* The standing that the pass will leave, to be changed. NULL when out of memory. */
struct standing *revise(struct pass *pass, struct cursor *cursor);
/* Brings the standing up to date with the hardware, the rules and the user's budget. */
int review(struct pass *pass, struct cursor *cursor);
/* Whether the waiter would fit if only the jobs that had started by that serial held slots. */
bool has_outlasted_blockers(const struct pass *pass, const struct cursor *cursor, uint64_t serial);

enum {
    MEMBER_STAYS,     /* for want of free GPUs */
    MEMBER_POSTPONED, /* it fits, but its grant is not to be tried yet */
    MEMBER_SHUT_OUT,  /* free GPUs would not help */
    MEMBER_SERVED,    /* granted, ended, or only waiting for filler to stop; the cursor moves on */
};

/* Returns one of these for the cursor's next member. `own` is as in struct bid. */
int serve_next(struct pass *pass, struct cursor *cursor, const struct booking *own);

/* offer.c */

/* The best of `free` that the bid may have, given bookings and reservations. Returns 1 if any. */
int find_offer(struct pass *pass, const struct bid *bid, const struct slot_map *free,
               struct offer *offer);
/* The same among the slots that are free now, of its outer session if it has one. */
int find_offer_now(struct pass *pass, const struct bid *bid, struct offer *offer);

/* What goes before all others is not to be delayed by a wrong guess. */
bool guesses_count_against(const struct pass *pass, const struct session *waiter);
/* If a job with a lease outranks an older waiter that is expected to run longer, notes that it
 * passed that waiter, so that it cannot renew its lease meanwhile. */
void note_passing_by_rank(const struct pass *pass, const struct session *session,
                          const struct plan *plan, struct offer *offer);

/* filler.c */

/* Returns 1 if the bid will fit once some filler is gone, which it then stops. With `at_once`, only
 * filler that has no job to stop counts. */
int make_room(struct pass *pass, const struct bid *bid, bool at_once);

/* in_order.c */

int serve_in_order(struct pass *pass, struct cursor *cursors, size_t count);
/* For a newcomer, with a cursor at it. */
int join_in_order(struct pass *pass, struct cursor *cursor);

/* by_rank.c */

/* Goes through a line as far as a pass looks into it. Start with only `next` set. */
struct line_walk {
    struct cohort *next;
    unsigned count;
    struct gpu_set seen;
};

struct cohort *walk_line(const struct host *host, struct line_walk *walk);

/* For cursors of one tier, line by line and in each line's order. */
int serve_by_rank(struct pass *pass, struct cursor *cursors, size_t count);
/* Fills in an arrival's `own` and `rank`. */
int look_at_own_line(struct pass *pass, struct bid *bid, const struct plan *plan);

/* queue.c */

int serve_queue(struct pass *pass);
/* For an arrival that does not fit now. It decides nothing for one that can never start. */
int join_queue(struct pass *pass, struct session *session);

/* reserve.c */

/* It decides nothing if the reservation does not fit. */
int serve_reservation(struct pass *pass, const struct arrival *arrival);
/* After hardware, rules or reservations have changed: moves a reservation off a GPU that is out of
 * service, and lengthens or cuts the leases of the holders that asked for none. */
int refit_reservations(struct pass *pass);
/* Returns 1 if a reservation that does not fit may begin with a part, for the waiters inside it. */
int offer_part(const struct pass *pass, const struct bid *bid, struct offer *offer);
/* Stops the filler that keeps it from that. */
int make_room_for_part(struct pass *pass, const struct bid *bid);
/* Gives such reservations the GPUs that have come free, and books the others. */
int complete_reservations(struct pass *pass);
