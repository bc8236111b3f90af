/* The folder that is mounted on. Paths are those from mount_point_resolve(). */
#pragma once

#include "refusal.h"

#include <limits.h>
#include <stdbool.h>

/* None of these three asks a daemon that may be mounted there. */
void mount_point_resolve(const char *given, char real[PATH_MAX]);
bool mount_point_has_gpufs(const char *path);
bool mount_point_unmount(const char *path);

/* Creates it, or clears a dead mount from it. Returns 0, -EBUSY or another negative errno. */
int mount_point_prepare(const char *path, struct refusal *why);
