/* Who gets which slots, who waits, and whose time is over. Every such decision is made here. */
#pragma once

#include "alloc/model/change.h"

/* How long after a change failed it is tried again. */
#define RETRY_PAUSE SECOND

/* A request that has just been written. */
struct arrival {
    struct session *session; /* a new one, with a waiter if it may wait; or one that adds a slot */
    const struct asker *asker;
    const struct request *request;
    const struct gpu *gpu; /* with `slot`: the one that it was written to. NULL for `allocate` */
    unsigned slot;
};

struct pass_input {
    const struct host *host;       /* slots, accounts, queue, calendar and rules */
    const struct arrival *arrival; /* NULL to go through the queue, */
    bool meets_deadlines;          /* or to end the waits and leases that are over */
    bool cannot_write;             /* so decide no change, and plan to try again */
};

struct new_standing {
    struct cohort *cohort;
    struct standing standing;
};

struct new_hold {
    struct waiter *waiter;
    struct hold hold;
};

struct decisions {
    /* To be written, at most one for each session. An arrival that has none is refused. */
    size_t change_count;
    struct change *changes;

    /* For memory alone, once the changes are written. */
    size_t standing_count, hold_count;
    struct new_standing *standings;
    struct new_hold *holds;
    struct calendar *calendar; /* NULL to keep the one there is */

    bool makes_room; /* for an arrival, which is to be decided anew once they are applied */
    bool is_partial; /* the pass has left some of its work to the next */

    /* The GPUs whose processes could alter these decisions, if a fresh scan shows others. */
    struct gpu_set gpus_to_scan;
};

/* One pass. It is pure: it changes nothing, and uses no database, hook or clock. It is short, and
 * applying its decisions can make another pass due: for what it left, or for slots that came free.
 * Returns 0 or -ENOMEM. Either way, the caller ends with decisions_done(). */
int schedule(const struct pass_input *view, struct moment now, struct decisions *decisions);
void decisions_done(struct decisions *decisions);

/* The GPUs that a proposed reservation would get if it began at that time on the boot clock. Empty
 * if it does not fit. */
struct gpu_set reservation_gpus(const struct host *host, const struct session *session,
                                int64_t from, bool with_quota, struct moment now);

/* What keeps a GPU's free slots from a new request. */
enum obstacle { OBSTACLE_NONE, OBSTACLE_SUSPENDED, OBSTACLE_BUSY, OBSTACLE_BOOKED };

/* `claimant` is the user who names one of its slots, or NULL. */
enum obstacle gpu_obstacle(const struct host *host, const struct gpu *gpu,
                           const struct identity *claimant);
