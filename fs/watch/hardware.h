/* Following the configuration file and the hardware: at the start, on SIGHUP and on device events.
 */
#pragma once

#include "fs/daemon.h"

/* Gives the allocator its first inventory. Returns 0 or a negative errno. */
int hardware_start(struct daemon *daemon, struct refusal *why);
/* After the workers are gone. Accepts NULL. */
void hardware_free(struct hardware *hardware);

/* Logs what came of it. */
void hardware_reload(struct daemon *daemon);

/* Catches the changes that a driver makes without an event, such as a new partitioning. */
void hardware_check_generation(struct daemon *daemon);
