/* The process that a session is bound to until its container has one.
 *
 * The engine itself will not do, since an API service outlives a failed start. Nor will a lease,
 * which would outlast an engine that exits. A keeper exits with the engine, when the session has
 * moved on or ended, or at its time limit, whichever comes first. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct keeper {
    pid_t pid;
    int line; /* the caller closes it; unless keeper_confirm came first, the keeper then exits */
};

/* Forks a keeper; the caller's parent is the engine. Returns 0 or a negative errno. */
int keeper_start(struct keeper *keeper, const char *root, const char *id, unsigned limit_seconds);

/* Lets it outlive the caller, and starts its time. Returns 0 or a negative errno. */
int keeper_confirm(const struct keeper *keeper);

/* Returns the pid of the keeper that the session is bound to, or 0 if there is none. */
pid_t keeper_of_session(const char *root, const char *id);
