/* What writing to a file does. */
#pragma once

#include "files.h"
#include "fs/vfs/libfuse.h"

/* How to take back a handle's last line, should the next write turn out to be its rest. */
struct undo {
    enum { UNDO_NOTHING, UNDO_OUTCOME, UNDO_DRAIN, UNDO_IMPOSSIBLE } kind;
    struct outcome outcome;
};

/* One write. The first three members are the caller's to set. */
struct command {
    struct daemon *daemon;
    struct handle *handle;
    const struct fuse_ctx *writer;
    struct node node;
    struct asker asker;
    unsigned lines_taken;
    char id[SESSION_ID_SIZE]; /* the session that a refusal is about, if any */
};

/* Carries out the lines of a write. Returns 0 or the first refusal. */
int commands_write(struct command *command, const char *data, size_t size, struct refusal *why);

write_fn write_allocate, write_release, write_slot, write_ctl, write_lease, write_pid;

/* Adds to the sentence the command that releases the node's session, or any session. */
void add_release_hint(const struct daemon *daemon, const struct node *node, struct refusal *why);
