/* Open files, and the limits on what one user's may cost. */
#pragma once

#include "caller.h"
#include "fs/files/commands.h"
#include "lines.h"

#include <sys/queue.h>

enum {
    HANDLES_PER_USER_MAX = 20000,
    BLOCKED_READS_PER_USER_MAX = 20000,
    CONTENT_PER_USER_MAX = 32 << 20,
    /* One person can have many uids. These do not bind root. */
    HANDLES_MAX = 100000,
    CONTENT_MAX = 256 << 20,
};

LIST_HEAD(handle_list, handle);

/* What one user's open files cost. */
struct holdings {
    uid_t uid;
    size_t handles, blocked_reads, bytes;
    struct holdings *of_all;
    struct handle_list reports; /* newest first */
};

/* What has happened on a descriptor. It holds no pointer, so that it can pass to the next daemon.
 */
struct handle_progress {
    /* The content, or a stream's current piece, that the reader is being given. */
    off_t start; /* its offset: a read after a write arrives at the write's end */
    size_t size;
    uint64_t hash;
    uint64_t cursor; /* where a stream's piece begins */

    enum line_state line;
    struct undo undo;
    uint64_t last_write; /* the kernel's number for it */
    int write_error;

    /* The session whose grant its reads wait for, and what they fail with once that has ended. */
    uint64_t session;
    int session_error;
    uint64_t poll_key;

    /* By these, the next daemon knows the groups of the open when it sees them again. */
    gid_t gid;
    uint64_t groups_hash;
};

struct handle {
    uint64_t number; /* what the kernel knows it by; never a pointer */
    uint64_t node;
    struct caller caller; /* only the uid, unless it is open for writing */
    pid_t opener;
    struct holdings *holdings;
    struct handle_progress progress;
    uint32_t place; /* in the handle store; 0 for none */

    char *content; /* NULL until it is taken, and after a change of daemon */
    size_t size;
    off_t next_offset;    /* of a stream's reader */
    uint64_t next_cursor; /* where its next piece begins */
    int64_t asked_at;     /* when it first wanted current readings */
    fuse_req_t pending_open;
    bool is_listed_report;
    LIST_ENTRY(handle) report_link;

    struct handle_list *watched_in;
    LIST_ENTRY(handle) watch_link;
    TAILQ_HEAD(, blocked_read) blocked_reads;
    struct fuse_pollhandle *poll;
};

/* Numbers start above `last_number`, which must be above every earlier daemon's. NULL when out of
 * memory. */
struct handles *handles_new(uint64_t last_number);
/* Closes every handle. Accepts NULL. */
void handles_free(struct handles *handles);

/* Returns 0, -EMFILE or -ENOMEM. */
int handle_open(struct handles *handles, uint64_t node, const struct fuse_ctx *opener, bool writes,
                struct handle **handle, struct refusal *why);
/* For a descriptor that an earlier daemon opened. NULL on failure. */
struct handle *handle_reopen(struct handles *handles, uint64_t number, uint64_t node, uid_t uid);
void handle_close(struct handles *handles, struct handle *handle);

/* A reopened handle has lost its groups. It takes the opener's or the writer's, if they are the
 * same as at its open, and otherwise goes without. */
void handle_regain_groups(struct handle *handle, const struct fuse_ctx *writer);

/* NULL for a number that is not open. */
struct handle *handle_find(const struct handles *handles, uint64_t number);

/* Takes `content`, which may be NULL, also on failure. Returns 0 or -EMFILE. */
int handle_set_content(struct handle *handle, char *content, size_t size, struct refusal *why);

/* Moves it to `list`, or to none. */
void handle_watch(struct handle *handle, struct handle_list *list);

/* Whether it is a stream that goes on after the piece that it has. */
bool handle_has_more_pieces(const struct handle *handle);

/* fstat() does not say which descriptor it is about. For a program that has just opened a report,
 * that is its user's newest. */
void handle_list_report(struct handle *handle);
const struct handle *handle_newest_report(const struct handles *handles, uid_t uid, uint64_t node);
