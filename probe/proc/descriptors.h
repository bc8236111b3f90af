/* Which processes have a GPU's node open. Only a search of all of /proc tells, so every card and
 * thread shares the last result. */
#pragma once

#include "probe/sysfs/sysfs.h"
#include "readings.h"

struct descriptor {
    pid_t pid;
    int fd;
    char path[24];        /* in /dev/dri, or /dev/nvidiaN, as the process named it */
    bool process_has_kfd; /* it has /dev/kfd open too */
};

struct descriptors {
    size_t count;
    struct descriptor *items; /* by pid; the caller frees it */
};

/* Searches first if `depth` calls for it. The daemon's own descriptors are left out. */
struct descriptors descriptors_get(struct shortage *shortage, enum scan_depth depth);

bool descriptor_is_still_open(const struct descriptor *descriptor);

/* Whether the search sees other users' processes. */
bool descriptors_cover_all_users(void);
