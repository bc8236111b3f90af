/* gpufs --check: what can run on each GPU, and what would stop this user. */
#pragma once

#include "fs/config/options.h"

/* Prints to standard output, mounts nothing and touches no state file. Uses only the options for
 * the configuration and for simulation. Returns the exit status: 0 if nothing stops the user. */
int check_run(const struct options *options);
