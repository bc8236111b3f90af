/* Noticing changes of the hardware, and finding the GPUs again without stalling the loop. */
#pragma once

#include "fs/loop/worker.h"
#include "inventory.h"

struct hardware {
    /* The caller sets these. `found` takes the inventory of each rescan. */
    struct workers *workers;
    unsigned simulated; /* that many made-up GPUs, which never change; 0 for the real ones */
    void (*found)(void *context, struct inventory *inventory);
    void *context;

    struct sd_device_monitor *events;
    sd_event_source *timer, *tick;
    uint64_t generation;
    struct rescan *rescan;         /* under way */
    bool must_rescan_again;        /* something changed after that one began */
    struct inventory **result_out; /* where its inventory goes, in place of `found` */
};

/* Gives the first inventory, which the caller frees. Returns 0 or a negative errno. */
int hardware_start(struct hardware *hardware, sd_event *loop, struct inventory **inventory);
/* After the workers are gone. Also after a failed start. */
void hardware_done(struct hardware *hardware);

/* Waits a second for a rescan, and returns its inventory, which the caller frees. NULL if there is
 * none by then; a later one goes to `found`. */
struct inventory *hardware_rescan_now(struct hardware *hardware);
/* For when an inventory could not be adopted. */
void hardware_rescan_later(struct hardware *hardware);
