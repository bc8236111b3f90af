/* Stopping the jobs of cancelled sessions: SIGTERM, after `grace` SIGKILL, and the end of the
 * session once no process is left. This is the only part of the daemon that sends signals. */
#pragma once

#include "fs/enclosure/enclosures.h"

struct stopper {
    /* The caller sets these. */
    struct runner *runner;
    struct enclosures *enclosures;

    LIST_HEAD(, stopping_job) jobs;
    sd_event_source *timer;
    struct process_scan *scan; /* under way */
    bool must_scan_again;
};

/* Takes up the sessions that are stopping already. Returns 0 or a negative errno. stopper_done() is
 * due either way, after the workers are gone. */
int stopper_start(struct stopper *stopper);
void stopper_done(struct stopper *stopper);

struct effect stopper_effect(struct stopper *stopper);

/* For the exit of a session's bound process. Returns whether the session is being stopped, and so
 * ends when the stopper finds none of its processes. */
bool stopper_takes_exit(struct stopper *stopper, uint64_t key);
