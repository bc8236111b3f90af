/* A copy of /dev without the GPUs of others. */
#pragma once

/* Covers /dev with a copy that has, of all GPU nodes, only `nodes`: a path per line. The caller
 * must be in a mount namespace of its own. Returns 0, or reports and returns a negative errno. */
int private_dev_mount(const char *nodes);
