/* What each file of the mount means. */
#pragma once

#include "fs/enclosure/enclosures.h"
#include "fs/grant/toolkit.h"
#include "fs/session/enforcement.h"
#include "fs/vfs/vfs.h"
#include "fs/watch/monitor.h"

/* The context of every handler. */
struct files {
    /* The caller sets these. */
    struct alloc *alloc;
    struct runner *runner;
    struct monitor *monitor;
    const struct enforcement *enforcement;
    struct enclosures *enclosures;
    struct toolkit *toolkit;
    const char *mount_point; /* as it was given */

    const struct host *host;
    struct events *events;
    struct errors *errors;
    bool awaits_sync; /* a read does, to be told of a grant */
};

/* Gives the tree to serve. Returns 0 or a negative errno; files_done() is due either way. */
int files_start(struct files *files, struct tree *tree);
/* After the open files are closed. */
void files_done(struct files *files);

/* Adds each change to `events`, and answers the reads that wait for a grant. */
struct effect files_effect(struct files *files);

/* Answers the reads that waited for a grant to be synced. */
void files_note_sync(struct files *files);

/* Answers the reads that waited for a job to be contained. */
void files_note_arrival(void *files, const struct session *session, const struct refusal *failure);

/* Adds to `events` the GPUs whose state has changed for another reason than a grant or a release.
 */
void files_note_gpus(void *files);
