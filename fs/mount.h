/* The connection to the kernel. */
#pragma once

#include "daemon.h"

/* Mounts, after clearing a dead mount, and serves requests from the daemon's loop.
 * Returns 0 or a negative errno. */
int mount_start(struct daemon *daemon, struct refusal *why);

/* Also after mount_start() failed or was never called. */
void mount_stop(struct daemon *daemon);
