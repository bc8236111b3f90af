/* Lists of device nodes, a path per line, as a session's `nodes` has them. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Copies the next path and moves *cursor past it. Returns false at the end. */
bool nodes_next(const char **cursor, char path[PATH_MAX]);

/* Returns 0 if all exist, or reports the first that does not and returns -ENODEV. */
int nodes_check_present(const char *nodes);
