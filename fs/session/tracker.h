/* What follows a session outside the allocator: its process, its CDI file, its way through the
 * fence, its use, and the readers who wait for it. */
#pragma once

#include "fs/vfs/handle.h"
#include "use.h"

/* Installs the allocator's hooks and takes up the sessions that it loaded.
 * Returns 0 or a negative errno. */
int trackers_start(struct daemon *daemon, struct refusal *why);
/* After the handles are closed. */
void trackers_stop(struct daemon *daemon);

/* Wakes the handle when the session is granted or ends. */
void tracker_watch(const struct session *session, struct handle *handle);

/* Adds what is known now to the use of the sessions on these GPUs. */
void trackers_sample(const struct daemon *daemon, struct gpu_set gpus);
const struct session_use *tracker_use(const struct session *session);
