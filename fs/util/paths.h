/* The folders that the daemon works in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Creates the missing folders that lead to `path`, not `path` itself. Returns 0 or -errno. */
int path_make_parents(const char *path);

/* The same for `path` too; -ENOTDIR if that is something else. */
int path_make_folder(const char *path);

/* Whether `path`, which need not exist, would be hidden by a mount on `folder`. */
bool path_is_under(const char *path, const char *folder);

/* A number that changes when the file or folder does. 0 if it is not there. */
uint64_t path_stamp(const char *path);
