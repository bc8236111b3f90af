/* Enforcement: in the configured cgroups, a user can open only the GPUs that they hold a slot of.
 * daemon->fence is NULL while it is off, and every function accepts that. */
#pragma once

#include "fs/daemon.h"

/* Whether the cgroups that this configuration names are there. Returns 0 or a refusal. */
int fence_check(const struct config *config, struct refusal *why);

/* Builds it anew from the sessions, or removes it if it is switched off. What an earlier daemon
 * left is replaced without a gap. Returns 0, or a refusal with the former fence still in force. */
int fence_rebuild(struct daemon *daemon, struct refusal *why);

/* The kernel goes on enforcing. */
void fence_free(struct fence *fence);

/* Lets the user through to these GPUs. Returns 0 or a refusal. */
int fence_open(const struct daemon *daemon, uid_t uid, struct gpu_set gpus, struct refusal *why);

/* Shuts the user out of those of these GPUs that they no longer hold. */
void fence_close(const struct daemon *daemon, uid_t uid, struct gpu_set gpus);

/* Whether it applies to a process of `uid`. Without a pid, that is taken to be in its cgroups. */
bool fence_applies(const struct fence *fence, uid_t uid, pid_t pid);

/* The GPUs that such a process can open. */
struct gpu_set fence_openable(const struct daemon *daemon, uid_t uid);
