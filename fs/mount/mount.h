/* The connection to the kernel. */
#pragma once

#include "fs/daemon.h"

/* Takes over the mount that an earlier daemon left with systemd, or else mounts anew, and serves
 * requests from the daemon's loop. Returns 0 or a negative errno. */
int mount_start(struct daemon *daemon, struct refusal *why);

/* One spelling of the mount point, however it was given. */
const char *mount_path(const struct daemon *daemon);

/* Call it when the loop is about to run. A new mount reports by itself, once the kernel has spoken.
 */
void mount_report_ready(const struct daemon *daemon);

/* Unmounts, unless `hand_over` is set and the mount can outlive this daemon. Also after
 * mount_start() failed or was never called. */
void mount_stop(struct daemon *daemon, bool hand_over);
