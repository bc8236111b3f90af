/* The tree: one row for each kind of file or folder. */
#pragma once

#include "fs/daemon.h"

/* These are part of node ids, which outlive the daemon: add at the end, and never reorder. */
enum kind {
    KIND_NONE,
    KIND_ROOT,
    KIND_README,
    KIND_STATUS,
    KIND_ALLOCATE,
    KIND_RELEASE,
    KIND_ERRORS,
    KIND_QUEUE,
    KIND_GPUS,
    KIND_BY_ID,
    KIND_SESSIONS,
    KIND_GPU_LINK,
    KIND_GPU,
    KIND_GPU_ID,
    KIND_GPU_PCI,
    KIND_GPU_VENDOR,
    KIND_GPU_MODEL,
    KIND_GPU_DRIVER,
    KIND_GPU_ARCH,
    KIND_GPU_MEMORY,
    KIND_GPU_COMPUTE_UNITS,
    KIND_GPU_NUMA,
    KIND_GPU_PARTITION,
    KIND_GPU_STATE,
    KIND_GPU_NODES,
    KIND_GPU_ENV,
    KIND_GPU_ENV_SH,
    KIND_GPU_LINKS,
    KIND_GPU_CTL,
    KIND_SLOTS,
    KIND_SLOT,
    KIND_SESSION,
    KIND_SESSION_STATE,
    KIND_SESSION_OWNER,
    KIND_SESSION_GPUS,
    KIND_SESSION_SLOTS,
    KIND_SESSION_NODES,
    KIND_SESSION_ENV,
    KIND_SESSION_ENV_SH,
    KIND_SESSION_ENV_CONTAINER,
    KIND_SESSION_WAIT,
    KIND_SESSION_LEASE,
    KIND_SESSION_PID,
    KIND_SESSION_DEVICES,
    KIND_SESSION_OCI,
    KIND_SESSION_DOCKER_ARGS,
    KIND_GPU_USERS,
    KIND_STATUS_JSON,
    KIND_EVENTS,
    KIND_HISTORY,
    KIND_USAGE,
    KIND_METRICS,
    KIND_GPU_RUNTIMES,
    KIND_GPU_STATS,
    KIND_GPU_PROCESSES,
    KIND_SESSION_STATS,
    KIND_COUNT,
};

/* A file or folder that exists now. Its pointers last until the allocator changes. */
struct node {
    enum kind kind;
    const struct gpu *gpu;         /* under gpus/N and by-id */
    unsigned slot;                 /* in slots/ */
    const struct session *session; /* under sessions/ID */
};

/* What a file is shown for. */
struct view {
    const struct daemon *daemon;
    struct node node;
    uid_t reader;
    pid_t reader_thread;         /* 0 if it is not known */
    const struct handle *handle; /* NULL when only the size is wanted */
    struct refusal *why;         /* set with an error */
    uint64_t *cursor;            /* where a stream goes on; kept only after success */
};

/* Returns 0 or a negative errno; in a file that blocks, -EAGAIN means not yet. */
typedef int show_fn(const struct view *view, FILE *out);

struct command;
/* Gets one trimmed line. Returns 0 or a refusal. */
typedef int write_fn(struct command *command, char *line, struct refusal *why);

enum file_flag {
    FILE_BLOCKS = 1,     /* its content is taken by a read, which may wait without limit */
    FILE_PRIVATE = 2,    /* its content depends on the reader */
    FILE_REPORT = 4,     /* it changes by itself, so stat() tells of the caller's open copy */
    FILE_COSTLY = 8,     /* it is not rendered just for stat() */
    FILE_STREAM = 16,    /* it is shown piece by piece, through view->cursor */
    FILE_READINGS = 32,  /* its open waits briefly for current readings */
    FILE_PROCESSES = 64, /* the same for processes */

    FILE_COSTLY_REPORT = FILE_REPORT | FILE_COSTLY,
    FILE_LIVE = FILE_READINGS | FILE_PROCESSES,
};

/* The cursor after a stream's last piece. */
#define STREAM_END UINT64_MAX

struct file {
    enum kind parent;
    const char *name; /* NULL where GPUs, slots or sessions give the names */
    mode_t type;      /* 0 for a regular file, whose permissions follow from its handlers */
    show_fn *show;
    write_fn *write;
    unsigned flags;
};

extern const struct file files[KIND_COUNT];
