/* When each slot of one level is expected to come free: of the host, or of one outer session. */
#pragma once

#include "alloc/fit/ahead.h"

/* On the boot clock. */
struct estimate {
    int64_t at;
    bool is_founded; /* on leases and past runs alone */
};

struct timeline {
    const struct host *host;
    const struct session *outer;
    struct moment now;
    struct gpu_set gpus;
    struct slot_map counts;
    struct estimate *slots[GPU_MAX]; /* the earliest first */
    struct estimate *memory;
};

/* Returns 0 or -ENOMEM. timeline_done() is due either way. */
int timeline_start(struct timeline *timeline, const struct host *host, const struct session *outer,
                   struct moment now);
void timeline_done(struct timeline *timeline);

struct estimate holder_estimate(const struct session *holder, struct moment now);
/* When the first slot of these GPUs comes free. */
int64_t timeline_first(const struct timeline *timeline, struct gpu_set gpus);
double timeline_idle_cards(const struct timeline *timeline, int64_t time);

/* Gives the waiter the first slots that will do, not before *start. Sets that, and *end. Returns
 * false if there are none. */
bool timeline_place(struct timeline *timeline, const struct session *waiter, struct estimate *start,
                    struct estimate *end);
