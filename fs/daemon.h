/* The daemon: one thread, one event loop, and all of the state. */
#pragma once

#include "alloc.h"
#include "fs/config/options.h"
#include "fs/mount/handover.h"
#include "fs/vfs/wire.h"

#include <systemd/sd-event.h>

/* A caller who has seen a process exit must find its session gone, so exits go before requests,
 * whose priority is 0. */
enum { PRIORITY_EXITS = -20, PRIORITY_DUE = -10 };

struct daemon {
    const struct options *options;
    struct config *config;
    struct inventory *inventory;
    struct alloc *alloc;
    struct moment started;

    sd_event *loop;
    sd_event_source *timer, *overdue;
    int64_t timer_due;
    int last_error; /* of work that nobody asked for, to log it once */

    bool is_restarting;
    struct inheritance inheritance;
    struct mount *mount;
    struct wire_request request; /* the one being served */
    struct handles *handles;
    struct handle_store *handle_store;
    struct fence *fence;
    struct refusals *refusals;
    struct workers *workers;
    struct hardware *hardware;
    struct monitor *monitor;
    struct events *events;
};

/* Serves until it is told to stop. Returns 0, or a negative errno that it has logged. */
int daemon_run(const struct options *options);

struct moment moment_now(void);

/* Does what the allocator has due, so that an answer reflects it. */
void daemon_catch_up(struct daemon *daemon);

/* Has the loop do that, after the exits that are pending. */
void daemon_catch_up_soon(struct daemon *daemon);
