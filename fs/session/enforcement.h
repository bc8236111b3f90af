/* Enforcement: in the configured cgroups, a user can open only the GPUs that they hold a slot of.
 */
#pragma once

#include "alloc.h"

struct enforcement {
    const struct host *host;
    struct fence *fence; /* NULL while it is off */
};

/* Whether the cgroups that this configuration names are there. Returns 0 or a refusal. */
int enforcement_check(const struct config *config, struct refusal *why);

/* Builds the fence anew from the sessions, or removes it if it is switched off. What an earlier
 * daemon left for this mount point is replaced without a gap. Returns 0, or a refusal with the
 * former fence still in force. */
int enforcement_rebuild(struct enforcement *enforcement, const char *mount_point,
                        struct refusal *why);

/* The kernel goes on enforcing. */
void enforcement_done(struct enforcement *enforcement);

/* Lets a user through before their grant is committed, and shuts them out after their release. */
struct effect enforcement_effect(struct enforcement *enforcement);

/* Whether it applies to a process of `uid`. Without a pid, that is taken to be in its cgroups. */
bool enforcement_applies(const struct enforcement *enforcement, uid_t uid, pid_t pid);

/* The GPUs that such a process can open. */
struct gpu_set enforcement_openable(const struct enforcement *enforcement, uid_t uid);
