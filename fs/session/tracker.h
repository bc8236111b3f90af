/* What the daemon keeps for each session: a watch on its bound process, the listeners that wait for
 * its grant, and its use of its GPUs. */
#pragma once

#include "fs/watch/monitor.h"

/* NAN stands for unknown. */
struct series {
    double now, average, peak;
    double seconds; /* that the average covers */
};

/* A session's attachment. */
struct tracker {
    struct runner *runner;
    uint64_t key;
    sd_event_source *exit;      /* of the bound process */
    sd_event_source *next_exit; /* of the one that a change would bind, until its commit */
    struct listeners listeners; /* whoever uses them wakes them, and empties the list at the end */

    struct series memory;      /* of its processes, on all its GPUs */
    struct series utilization; /* the mean of its GPUs */
    int64_t sampled_at;
};

static inline struct tracker *tracker_of(const struct session *session)
{
    return session->attachment;
}

/* Makes and frees the trackers, so it comes before every effect that uses them. */
struct effect tracker_effect(struct runner *runner);

/* Gives each session that was loaded its tracker, and ends those whose process has exited.
 * Returns 0 or a refusal. */
int trackers_start(struct runner *runner, struct refusal *why);
/* After the listeners are gone. */
void trackers_stop(const struct host *host);

/* use.c: adds what is known now to the series of the sessions on these GPUs. */
void trackers_sample(const struct monitor *monitor, struct gpu_set gpus);
