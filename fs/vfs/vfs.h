/* The mechanics of a filesystem of small text files. It is given a tree, as a table, and knows no
 * particular file. Handlers return 0 or a negative errno, with a sentence in `why`. */
#pragma once

#include "handle.h"

#include <sys/stat.h>
#include <systemd/sd-event.h>

enum { NODE_NAME_SIZE = 129 };

/* A file or folder that exists now. Its id is computed from `row` and `subject`, so none is stored
 * and the next daemon gives the same. */
struct node {
    unsigned row;                /* in the tree's table; the root is row 1 */
    uint64_t subject;            /* which member of its family it belongs to */
    const struct family *family; /* that of its row or of the nearest folder above; or NULL */
    const void *object;          /* what the family found for the subject */
};

/* Entries of a folder that come and go, and that one row stands for. */
struct family {
    /* NULL if there is no such subject now. */
    const void *(*find)(void *context, uint64_t subject);
    /* Steps through `folder`. `position` starts at 0, and stays valid while entries come and go. */
    bool (*next)(void *context, const struct node *folder, uint64_t *position, uint64_t *subject);
    /* The result may be `name`. */
    const char *(*name)(const struct node *node, char name[NODE_NAME_SIZE]);
    /* Optional, where stepping through all would be slow. */
    bool (*look_up)(void *context, const char *name, uint64_t *subject);
    /* Optional. Sets the owner and the modification time, which otherwise are the daemon's. */
    void (*describe)(const struct node *node, struct stat *status);
};

/* What a file is shown for. */
struct view {
    void *context;
    struct node node;
    uid_t reader;
    pid_t reader_thread;   /* 0 if it is not known */
    struct handle *handle; /* NULL when only the size is wanted */
    struct refusal *why;
    size_t variant;   /* that of its row */
    uint64_t *cursor; /* where a stream goes on; kept only after success */
};

/* A line that was written, or a removal. */
struct command {
    void *context;
    struct node node;
    const struct identity *caller; /* who opened the file */
    const struct fuse_ctx *writer; /* who writes now */
    struct handle *handle;         /* NULL for a removal */
    char about[NODE_NAME_SIZE];    /* the handler's name for what the line is about, or empty */
    bool can_read;                 /* its descriptor is open for reading too */
    bool may_hold;                 /* the line had no newline, and can wait for more */
    bool was_held;                 /* its start did, and more has come */
    bool is_settling;              /* it was taken, and `settle` has not yet returned 0 */
};

/* Beside 0 and a refusal, a handler of a command that has changed nothing may return:
 *   -EAGAIN           to be called again in a few milliseconds;
 *   -EINPROGRESS      to be called again after vfs_note_disk(), unless that brings an error;
 *   WRITE_HOLDS_LINE  with `may_hold`, to be called again once the line is known to be whole. */
enum { WRITE_HOLDS_LINE = 1 };

/* A copy of all that a file's content is made from, so that a worker can print it. */
struct draft {
    /* Prints the piece at `cursor`, which is 0 for the first, and sets it for the next, or to 0
     * after the last. A piece may be printed again, and must then start with the same bytes. */
    int (*print)(struct draft *draft, uint64_t *cursor, FILE *out);
    void (*free)(struct draft *draft);
};

/* -EAGAIN waits for an event, and -EINPROGRESS for a moment, which O_NONBLOCK does not skip. */
typedef int show_fn(const struct view *view, FILE *out);
typedef int draft_fn(const struct view *view, struct draft **draft);
typedef int write_fn(struct command *command, char *line, struct refusal *why);
typedef int command_fn(struct command *command, struct refusal *why);
typedef bool ready_fn(const struct view *view);
typedef void open_fn(void *context, struct handle *handle, const struct node *node);
typedef void resume_fn(void *context, struct handle *handle);

enum file_flag {
    FILE_BLOCKS = 1,  /* its content is taken by a read, which waits while `show` gives -EAGAIN */
    FILE_PRIVATE = 2, /* its content depends on the reader */
    FILE_REPORT = 4,  /* it changes by itself, so stat() tells of the caller's open copy */
    FILE_COSTLY = 8,  /* it is not rendered just for stat() */
    FILE_STREAM = 16, /* it is shown piece by piece, through view->cursor or its draft */
    /* What the kernel may cache. A file's name is best looked up each time, since sendfile() goes
     * by the last size that it saw. */
    FIXED_NAME = 32,
    FIXED_ATTRIBUTES = 64,
    FILE_TAKES_LISTS = 128, /* everybody writes to it, and may write many lines */
    FILE_MAY_STALL = 256,   /* `ready` can take long, so a signal may end the open */
};

/* One kind of file or folder. Every handler is optional. */
struct file {
    unsigned parent;
    const char *name; /* NULL where the family gives the names */
    show_fn *show;
    write_fn *write; /* gets one trimmed line, which is not empty */
    unsigned flags;
    mode_t type; /* 0 for a regular file, whose permissions follow from `show` and `write` */
    const struct family *family;
    /* A program that writes here often and never waits for a sync, so that it needs no own inode.
     */
    const char *quick_writer;
    size_t variant; /* for a `show` that serves several rows */

    /* For a file that can be long. Readers share a draft, so its view has no reader and no `why`.
     * `show` then serves only stat(), and fails if the file is long now. */
    draft_fn *draft;
    /* Whether the content can be taken now. If not, it has the handle's listener woken soon. */
    ready_fn *ready;
    open_fn *open;
    resume_fn *resume; /* in place of `open`, for an earlier daemon's descriptor */
    /* Takes back the last line, for which `write` set the handle's undo to UNDO_POSSIBLE. */
    command_fn *undo;
    /* After each line that was taken. Gives -EAGAIN while the line has not had all its effect, and
     * the write waits for that unless it has O_NONBLOCK. Another error fails the write. */
    command_fn *settle;
    /* After a write, to set what a read through the same descriptor gives. `refusal` may be NULL.
     */
    void (*answer)(struct command *command, const struct refusal *refusal);
    command_fn *remove;
};

/* What no file allows. */
enum misuse {
    MISUSE_GONE,
    MISUSE_BLANK_WRITE,
    MISUSE_READ_ONLY,
    MISUSE_REMOVE,
    MISUSE_MKDIR,
    MISUSE_CREATE
};

struct tree {
    const struct file *files;
    unsigned count; /* at most 256 */
    void *context;  /* for every handler */
    sd_event *loop;
    struct workers *workers;
    /* A number that is stored with whatever a write changes, and that outlives the daemon. */
    uint64_t *receipt;
    /* A command that raises the first is answered only once the second has caught up with that. */
    const uint64_t *owed, *synced;
    bool (*is_disk_slow)(void *context);
    /* Whether a writer's groups can decide anything now. Reading them from /proc is a tenth of a
     * durable write, so they are otherwise left to a handler that needs them. */
    bool (*heeds_groups)(void *context);
    /* Called before and after each command, so that nothing overdue is seen. Returns 0, -EAGAIN if
     * it has more to do, or -EINPROGRESS as a handler does. */
    int (*catch_up)(void *context);
    /* Asks for a call of vfs_resume() at this time on the boot clock, which may be past or NEVER.
     */
    void (*resume_at)(void *context, int64_t time);
    /* Gives the error and the sentence. For MISUSE_CREATE `node` is the folder of `name`, and
     * for MISUSE_GONE and MISUSE_MKDIR it is NULL. */
    int (*explain)(void *context, enum misuse misuse, const struct node *node, const char *name,
                   struct refusal *why);
    /* A caller gets only an errno, so the tree keeps the sentence. `node` may be NULL, or
     * without an object. */
    void (*refused)(void *context, uid_t uid, const struct node *node, const char *about,
                    const struct refusal *why);
};

enum { TOLD_SIZES = 509 };

/* The last answer to a stat() of one inode; see node_may_cache(). */
struct told_size {
    uint64_t inode;
    uint64_t hash; /* of the content that it was the size of; 0 for none that may be cached */
};

struct vfs {
    struct tree tree;
    struct stat defaults;        /* the attributes that nodes have in common */
    struct wire_request request; /* the one being served, which the connection sets */
    struct handles handles;
    struct told_size told_sizes[TOLD_SIZES];
    LIST_HEAD(, printout) printouts; /* those that are not done, newest first */
    sd_event_source *printing_timer;
    int64_t next_printing; /* boot clock */
    void *blocked_reads;   /* a tsearch() tree */
    TAILQ_HEAD(, pending) pending;
    size_t going_first;         /* of those */
    struct handle_store *store; /* NULL unless the mount can be handed over */
};

/* libfuse's callbacks, for a session whose user data is the struct vfs. */
struct fuse_lowlevel_ops vfs_operations(void);

void vfs_init(struct vfs *vfs, const struct tree *tree);
/* Goes on with the writes that have had to wait, for a moment. */
void vfs_resume(struct vfs *vfs);
/* Tells those writes that a disk task is over. `why` is read only after an error. */
void vfs_note_disk(struct vfs *vfs, int error, const struct refusal *why);
/* Leaves unanswered requests to the kernel, which fails them or hands them to the next daemon. */
void vfs_done(struct vfs *vfs);

/* In place of libfuse's handling of an INTERRUPT. The kernel sends one only after the request that
 * it is about, so a request that is not waiting here needs nothing. */
void vfs_interrupt(struct vfs *vfs, uint64_t unique);

/* From now on keeps a copy of each open file's state in memory that outlives the daemon. Takes
 * `store_fd`, an earlier daemon's or -1, and resumes the files in it; if it cannot be used, their
 * descriptors get ESTALE. Returns the descriptor of a new store, to be handed on, or else -1. */
int vfs_keep_handles(struct vfs *vfs, int store_fd, int fuse_fd);
