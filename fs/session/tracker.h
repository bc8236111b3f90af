/* What the daemon keeps for each session: a watch on its bound process, the listeners that wait for
 * its grant, and its use of its GPUs. */
#pragma once

#include "exits.h"
#include "fs/watch/monitor.h"

/* A session's attachment. */
struct tracker {
    struct exit_watch *exit;      /* of the bound process */
    struct exit_watch *next_exit; /* what a change would put in its place, until its commit */
    struct listeners listeners; /* whoever uses them wakes them, and empties the list at the end */
    uint64_t cdi_fingerprint;   /* when its CDI file was last known to be right */

    int64_t sampled_at;
    /* The first of the samples since which that has been so without a break; else 0. */
    int64_t idle_since, over_memory_since;
};

static inline struct tracker *tracker_of(const struct session *session)
{
    return session->attachment;
}

/* Whether the bound process is known to have exited. */
static inline bool tracker_has_seen_exit(const struct session *session)
{
    const struct exit_watch *watch = tracker_of(session)->exit;
    return session->terms.process.pid && (!watch || exit_watch_is_over(watch));
}

static inline uint64_t mark_of(const struct session *session)
{
    return job_mark(session->id, session->key, session->created);
}

/* Makes and frees the trackers, so it comes before every effect that uses them. */
struct effect tracker_effect(struct exits *exits);

/* Starts `exits`, gives each session that was loaded its tracker, and ends those whose process has
 * exited. Returns 0 or a refusal. */
int trackers_start(struct exits *exits, struct refusal *why);
/* After the listeners are gone. */
void trackers_stop(struct exits *exits);

/* use.c: adds what is known now to the job records of the sessions on these GPUs. */
void trackers_sample(const struct monitor *monitor, struct gpu_set gpus);
