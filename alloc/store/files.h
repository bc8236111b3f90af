/* The database's files: the two connections to them, and writing them anew if they are removed.
 * Functions return 0 or a refusal. */
#pragma once

#include "database.h"

#include <sys/stat.h>

enum { DATABASE_FILES = 3 }; /* the database, its log and the log's index */

struct state_files {
    struct database database; /* for the allocator's own thread, which never waits for the disk */
    struct database waiting;  /* for the tasks that do */
    struct statx identities[DATABASE_FILES];
    int log; /* for reading */
};

/* Opens `database`, with the errors of alloc_open(). state_files_close() is due either way. */
int state_files_open(struct state_files **files, const char *path, struct refusal *why);
/* Calls database_accept(), and opens `waiting`. */
int state_files_accept(struct state_files *files, const char *path, struct refusal *why);
/* Accepts NULL. */
void state_files_close(struct state_files *files);

/* Whether the next start would find these very files. */
bool state_files_are_in_place(const struct state_files *files, const char *path);
/* Syncs the log. Returns -ESTALE if the files are not in place. */
int state_files_sync(struct state_files *files, const char *path, struct refusal *why);
/* Copies the open database to the path, synced, and opens that as `fresh`. It refuses to overwrite
 * another file. Nothing may be committed meanwhile. */
int state_files_write_anew(struct state_files *files, const char *path, struct state_files **fresh,
                           struct refusal *why);
