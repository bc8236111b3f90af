/* Keeping the GPUs' readings and processes current, without ever waiting for a GPU that hangs. */
#pragma once

#include "fs/loop/runner.h"
#include "fs/loop/worker.h"
#include "fs/util/listener.h"

#define IDLE_PERCENT 1.0 /* a desktop alone causes that much */

struct monitor {
    /* The caller sets these. `measured` is told of GPUs whose readings or processes are new.
     * `session_around` gives the contained session whose cgroup a process is in, or NULL. */
    struct runner *runner;
    void (*measured)(const struct monitor *monitor, struct gpu_set gpus);
    const struct session *(*session_around)(const struct monitor *monitor, pid_t pid);

    const struct host *host;
    sd_event_source *tick, *readers_timer;
    int64_t readers_due;
    struct listeners readers;
    struct gpu_set present, left_alone;
    struct watched_gpu *gpus; /* GPU_MAX of them */
};

/* Returns 0 or a negative errno. */
int monitor_start(struct monitor *monitor);
/* After the workers and the listeners are gone. Also after a failed start. */
void monitor_done(struct monitor *monitor);

/* Drops what was read of GPUs whose hardware is gone or replaced. */
void monitor_follow_hardware(struct monitor *monitor);

/* Lets go of the cards that an admin has drained, and takes up those that were resumed. */
void monitor_follow_drains(struct monitor *monitor);

/* The allocator's scan hook, with the monitor as its context. It blocks the loop briefly, and not
 * at all for what already hangs. */
void monitor_scan(void *context, struct gpu_set gpus);

/* Whether these GPUs were asked at or after `since`, or hang. If not, they are being asked, and the
 * listener is woken within a second. */
bool monitor_has_readings(struct monitor *monitor, struct gpu_set gpus, int64_t since,
                          struct listener *listener);
bool monitor_has_processes(struct monitor *monitor, struct gpu_set gpus, enum scan_depth depth,
                           int64_t since, struct listener *listener);

/* What is known of one GPU's use. Figures are NAN where they are unknown. */
struct activity {
    struct readings readings;
    int64_t read_at;     /* boot clock; 0 if it never answered */
    bool is_stale;       /* a question to it is overdue */
    double age_seconds;  /* of the readings */
    double utilization;  /* as read, but 0 for a GPU that is asleep */
    double idle_seconds; /* for how long a held GPU has done no work */
};

struct activity monitor_activity(const struct monitor *monitor, const struct gpu *gpu);

/* The key of each enum reading in `stats` and status.json. */
extern const char *const reading_keys[READING_COUNT];
