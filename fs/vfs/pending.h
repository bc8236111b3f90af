/* Requests that change something. They are carried out in short steps between which other callers
 * are served, and answered once the disk has what they changed. */
#pragma once

#include "vfs.h"

/* The first member of a larger struct. */
struct pending {
    /* Its maker sets these. */
    struct vfs *vfs;
    uint64_t node;
    /* Returns 1 if there is more to do, 0, or the refusal with a sentence in `why`. It is called
     * again after -EAGAIN and -EINPROGRESS, as a file's `write` handler is. Once `disk_error` is
     * set it must fail with that, after taking back what it can. */
    int (*step)(struct pending *pending);
    /* Answers and frees it. `is_answered` is false if the daemon stops first. */
    void (*finish)(struct pending *pending, bool is_answered);
    int64_t patience; /* how long its answer may wait for a sync; 0 for as long as that takes */
    bool goes_first;  /* its caller has gone on already, so no later request may overtake it */

    int error, disk_error;
    struct refusal why;
    uint64_t synced_at_error;
    uint64_t owed; /* see struct tree */

    TAILQ_ENTRY(pending) link;
    bool has_ended;
    int64_t due; /* boot clock; NEVER while it waits for the disk */
    int64_t started_at, ended_at;
};

/* It may be finished at once. */
void pending_start(struct pending *pending);
/* For a step: returns `disk_error`, and adds to its sentence if the change `stands`. */
int pending_fail(struct pending *pending, bool stands);
/* Whether a request has kept this node's inode locked for more than a moment. */
bool pending_holds_up(const struct vfs *vfs, uint64_t node);
void pending_abandon_all(struct vfs *vfs);
