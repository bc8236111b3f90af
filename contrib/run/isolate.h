/* Fencing this process off from the GPUs that it was not granted. */
#pragma once

/* Moves the process into a mount namespace whose /dev has no GPU node but `nodes`, a path per line.
 * Returns 0, or reports why not and returns a negative errno; the caller must then exit. */
int isolate(const char *nodes);
