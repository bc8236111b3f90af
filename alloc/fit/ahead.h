/* Looking ahead: when the holders will be gone, and what the reservations leave. These only read
 * the host. Their times are on the boot clock. */
#pragma once

#include "fit.h"

/* ahead.c */

enum basis { BY_LEASES, BY_GUESSES };

struct outlook {
    int64_t start; /* NEVER if that basis cannot tell */
    /* The GPUs that it will take then. Without a start, all that it could take; and none if even
     * the end of every holder would not do. */
    struct gpu_set gpus;
    struct gpu_set spare; /* free now, and left out because enough others come free together */
};

/* When a waiter will fit among `gpus`, if nothing else starts there. Returns 0 or -ENOMEM. */
int outlook_of(const struct host *host, const struct cohort *cohort, struct gpu_set gpus,
               enum basis basis, struct moment now, struct outlook *outlook);

/* reserved.c */

/* A holder has kept it from beginning for `hold_back`. It is still first in line, but others may
 * pass it by their leases, so that its free GPUs are not idle for all of its length. */
bool reservation_is_late(const struct host *host, const struct session *session, struct moment now);

/* The slots and the quota that one session may have. */
struct allowance {
    struct slot_map slots;
    uint64_t budget;
};

/* The GPUs that are reserved at some time from now on, except by this session. */
struct gpu_set reserved_gpus(const struct host *host, const struct session *session);

/* Reduces the allowance to what the reservations leave to the session from now until `end`.
 * Returns the first reservation that reduces it, or NULL. */
const struct session *reserved_limit(const struct host *host, const struct session *session,
                                     int64_t end, struct moment now, struct allowance *allowance);
/* Those of the GPUs that the reservations would leave to the waiter, if it started now. It books no
 * others: they would be idle until the reservation is over. */
struct gpu_set unreserved_for(const struct host *host, const struct session *waiter,
                              struct gpu_set gpus, struct moment now);
/* The reservation that would keep the waiter from even an empty host, or NULL. */
const struct session *shut_out_by(const struct host *host, const struct session *waiter,
                                  struct gpu_set gpus, uint64_t budget, struct moment now);
/* The first reservation that a holder would be in the way of if it were as `next`, or NULL. */
const struct session *reserved_conflict(const struct host *host, const struct session *session,
                                        const struct session *next, struct moment now);

/* What leases and other reservations leave to a new reservation in that time. */
struct allowance reserved_allowance(const struct host *host, const struct session *session,
                                    int64_t from, int64_t end, struct moment now);

/* The first end of a lease or a reservation after that time, or NEVER. */
int64_t reserved_next_end(const struct host *host, int64_t after, struct moment now);
