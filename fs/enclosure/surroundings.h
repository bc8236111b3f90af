/* Where a process runs, and so what may be done with it and with its cgroup. */
#pragma once

#include "fs/session/cgroups.h"
#include "process.h"
#include "refusal.h"

struct surroundings {
    char cgroup[PATH_MAX];
    /* Words for what has the process in its charge and would lose it by a move, or NULL. */
    const char *manager;
    /* Its cgroup is a unit's or a container's, and was made for it: nothing there is older. */
    bool is_first;
    bool is_main; /* of a service */
    /* It looks like a service's main process, but other processes were there before it. */
    bool is_main_among_others;
};

/* Each answer costs reads of /proc and cgroups, so the caller names what it needs: `is_first`;
 * `is_main` and else `manager`; or only `manager`. */
enum question { ASK_IF_FIRST, ASK_IF_MAIN, ASK_IF_MANAGED };

/* Returns 0 or a refusal. */
int surroundings_find(const struct cgroups *tree, struct process_id process, enum question question,
                      struct surroundings *found, struct refusal *why);

/* As `is_first`, for any cgroup that it is in: 1, 0 or a negative errno. */
int process_is_first_in(const struct cgroups *tree, const char *name, struct process_id process);
