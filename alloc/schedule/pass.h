/* One pass of the scheduler, and what its parts share. Those that return an int give 0 or -ENOMEM.
 */
#pragma once

#include "fit.h"
#include "schedule.h"

/* What a pass has granted to one user. */
struct spending {
    const struct account *account;
    uint64_t cost;
};

struct pass {
    const struct host *host;
    bool cannot_write;
    struct moment now;
    struct decisions *decisions;
    unsigned reviews; /* of cohorts and lapsed holds, which each cost a trial placement */

    /* The host as the decisions so far will leave it. */
    struct calendar *calendar;
    struct slot_map free;
    struct gpu_set open; /* GPUs that have a free slot and are not busy */
    uint64_t last_serial;
    size_t spender_count;
    struct spending *spenders;
};

/* pass.c */

void pass_start(struct pass *pass, const struct host_view *view, struct moment now,
                struct decisions *decisions);
/* Whether it has done as much as callers should have to wait for. The next pass does the rest. */
bool pass_is_full(const struct pass *pass);
/* Takes the change's claims, also on failure. */
int pass_decide(struct pass *pass, struct change change);
/* What is left of the user's quota, or NO_QUOTA. */
uint64_t pass_budget(const struct pass *pass, const struct account *account);
/* Chooses among those of `gpus` that are open and not booked. Returns false if it does not fit. */
bool pass_fits(const struct pass *pass, const struct demand *demand, struct gpu_set gpus,
               uint64_t budget, struct slot_map *chosen);
int pass_grant(struct pass *pass, struct session *session, const struct slot_map *chosen);

/* queue.c */

int serve_queue(struct pass *pass);
/* For an arrival that does not fit now. It decides nothing for one that can never start. */
int join_queue(struct pass *pass, struct session *session, const struct plan *plan);
