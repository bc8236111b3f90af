/* Open files, and the limits on what one user's may cost. */
#pragma once

#include "caller.h"
#include "fs/util/listener.h"
#include "lines.h"
#include "wire.h"

enum {
    HANDLES_PER_USER_MAX = 20000,
    BLOCKED_READS_PER_USER_MAX = 20000,
    CONTENT_PER_USER_MAX = 32 << 20,
    /* For all users together, since one person can have many uids. Root is exempt. */
    HANDLES_MAX = 100000,
    CONTENT_MAX = 256 << 20,
};

/* How many pieces of a long file one read can span. */
enum { PIECES_PER_HANDLE = 4 };

/* What one user's open files cost. */
struct user_costs {
    uid_t uid;
    size_t handles, blocked_reads, bytes;
    struct user_costs *of_all;
    LIST_HEAD(, handle) reports; /* newest first */
};

/* All open files. Both members that begin with by_ are tsearch() trees. */
struct handles {
    void *by_number, *by_user;
    uint64_t last_number;
    struct user_costs of_all;
};

/* How to take back the last line, should the next write turn out to be the rest of it. */
struct undo {
    /* Release 0.1.0 can hand over a 2, which means UNDO_POSSIBLE. */
    enum undo_kind { UNDO_NOTHING, UNDO_POSSIBLE, UNDO_IMPOSSIBLE = 3 } kind;
    uint64_t data[7]; /* from the file's `write` handler, for its `undo` handler */
};

/* What has happened on a descriptor. It passes to the next daemon, which may be a later release, so
 * it holds no pointer and no type from outside this folder, and its layout stays. */
struct handle_progress {
    /* The content, or a stream's current piece, that the reader is being given. It starts where the
     * last write ended, since that is where the next read arrives. A stream whose start is -1
     * begins wherever its next read is. */
    off_t start;
    size_t size;
    uint64_t hash;
    uint64_t cursor; /* where a stream's piece begins */

    enum line_state line;
    struct undo undo;
    uint64_t last_write; /* the kernel's number for it */
    int write_error;
    uint32_t lines_done; /* of that write while it is unfinished, else 0 */

    uint64_t wait_key; /* the file's own number for what its reads wait for */
    int read_error;    /* what every read fails with from now on, or 0 */
    uint64_t poll_key;

    /* By these, the next daemon knows the handle's groups when it sees them again. */
    gid_t gid;
    uint64_t groups_hash; /* 0 until they are first taken */
};

struct handle {
    uint64_t number; /* what the kernel knows it by; never a pointer */
    struct vfs *vfs;
    uint64_t node;
    /* Whoever opened it, so that a descriptor handed to another user gains nothing. `groups` is
     * NULL until they are taken. */
    struct identity caller;
    pid_t opener;
    struct user_costs *costs;
    struct handle_progress progress;
    uint32_t place; /* in the handle store; 0 for none */

    struct line_memory lines;
    unsigned writes;                                            /* that are pending */
    void (*on_written)(struct vfs *vfs, struct handle *handle); /* set once it is closed */
    struct fuse_ctx last_writer; /* for a held line, since the closing names nobody */

    char *content; /* NULL until it is taken, and after a change of daemon */
    size_t size;
    off_t next_offset;    /* of a stream's reader */
    uint64_t next_cursor; /* where its next piece begins */

    /* In place of `content`, for a file with a draft. */
    struct printout *printout, *pieces[PIECES_PER_HANDLE];
    bool has_printout; /* it is done, and `progress` has its size */

    size_t other_bytes; /* of its printouts and pending writes; see handle_charge() */

    int64_t first_tried; /* boot clock: when its file was first asked whether it is ready */
    fuse_req_t pending_open;
    bool is_listed_report;
    LIST_ENTRY(handle) report_link;

    struct listener listener; /* waking it tries its open or its blocked reads again */
    TAILQ_HEAD(, blocked_read) blocked_reads;
    struct fuse_pollhandle *poll;
};

/* Returns 0, -EMFILE or -ENOMEM. */
int handle_open(struct handles *handles, uint64_t node, const struct fuse_ctx *opener,
                struct handle **handle, struct refusal *why);
/* For a descriptor that an earlier daemon opened. NULL on failure. */
struct handle *handle_reopen(struct handles *handles, uint64_t number, uint64_t node, uid_t uid);
/* It must have no unanswered request. */
void handle_close(struct handles *handles, struct handle *handle);

/* At the open. Returns 0 or -ENOMEM. */
int handle_take_groups(struct handle *handle, struct refusal *why);
/* Later, for a handle without groups: takes the opener's, or else the writer's, or goes without.
 * One that had groups in an earlier daemon takes only the same again, and any other only those of a
 * thread of its own user. Returns 0, -EMFILE or -ENOMEM. */
int handle_seek_groups(struct handle *handle, pid_t writer, struct refusal *why);

/* NULL for a number that is not open. */
struct handle *handle_find(const struct handles *handles, uint64_t number);

/* Takes `content`, which may be NULL, also on failure. Returns 0 or -EMFILE. */
int handle_set_content(struct handle *handle, char *content, size_t size, struct refusal *why);

/* For memory that is kept elsewhere on its behalf. The first returns 0 or -EMFILE. */
int handle_check_limits(const struct handle *handle, struct refusal *why);
void handle_charge(struct handle *handle, ssize_t bytes);

/* fstat() does not say which descriptor it is about. For a program that has just opened a report,
 * that is the newest that its thread opened, or else its user's newest. */
void handle_list_report(struct handle *handle);
const struct handle *handle_newest_report(const struct handles *handles,
                                          const struct fuse_ctx *reader, uint64_t node);
