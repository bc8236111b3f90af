/* Doing one thing again and again, with each of its allocations and disk calls failing in turn. */
#pragma once

#include "disk.h"
#include "snapshot.h"

struct trial {
    const char *kind;
    struct fault *fault;
    bool lasts;
    uint64_t call;
    int error; /* what the failure must be reported as */
};

/* Arms and disarms the fault itself, and returns whether it struck. */
typedef bool attempt_fn(const struct trial *trial, void *context);

/* Tries every call of both kinds, once and from then on, and checks that nothing stays open. */
void try_every_fault(attempt_fn *attempt, void *context);

/* Fails the test unless `found` is `one` or `other`, which may be NULL. */
void expect_state(const struct trial *trial, const char *what, const struct snapshot *found,
                  const struct snapshot *one, const struct snapshot *other);
void expect_reported(const struct trial *trial, int result, const struct refusal *why);

enum calamity { CRASH, POWER_CUT, TORN_POWER_CUT, CALAMITY_COUNT };

/* What a start would find after that calamity, were it to come now; and the same check on that. */
struct snapshot snapshot_after(const struct trial *trial, const struct fixture *fixture,
                               enum calamity calamity);
void expect_after(const struct trial *trial, const struct fixture *fixture, enum calamity calamity,
                  const struct snapshot *one, const struct snapshot *other);

/* Starts with some history and two slots on each GPU. ALICE holds GPU 0 as "plain", 1 as "bound",
 * and 2 as "leased" for 5 more minutes. 3 is drained and BOB's "waiter" wants it, 4 is free, and 5
 * is missing. */
struct fixture *start_busy_host(void **state);
