/* Keeping the GPUs' readings and processes current, without ever waiting for a GPU that hangs. */
#pragma once

#include "fs/vfs/handle.h"

/* What is known of one GPU's use. Times are on the boot clock. */
struct activity {
    struct readings readings;
    int64_t read_at;   /* 0 if it never answered */
    int64_t active_at; /* when it was last seen at work */
    bool is_stale;     /* a question to it is overdue */
};

/* Returns 0 or a negative errno. */
int monitor_start(struct daemon *daemon);
/* After the workers and the handles are gone. Accepts NULL. */
void monitor_free(struct monitor *monitor);

/* Drops what was read of GPUs whose hardware is gone or replaced. */
void monitor_follow_hardware(struct monitor *monitor);

/* Looks at the processes now. It blocks the loop briefly, and not at all for what already hangs. */
void monitor_look(struct monitor *monitor, struct gpu_set gpus);

/* Whether what the file's flags ask for is current enough for this reader. If not, it is being
 * fetched, and the handle is woken within a second. */
bool monitor_is_ready_for(struct monitor *monitor, struct handle *handle, const struct node *node);

/* NAN if there are no readings. */
double activity_age_seconds(const struct activity *activity);
struct activity monitor_activity(const struct monitor *monitor, const struct gpu *gpu);
