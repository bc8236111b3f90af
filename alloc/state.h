/* The allocator's memory, shared by the files of this folder. */
#pragma once

#include "alloc.h"

#include <sys/queue.h>

#define RETRY_PAUSE SECOND

/* A waiter keeps its owner's groups, to be judged again when the rules change. */
enum { WAITER_GROUPS_MAX = 256, GROUPS_TEXT_SIZE = WAITER_GROUPS_MAX * 11 + 1 };

/* What one user holds. It exists while they have a session. */
struct account {
    uid_t uid;
    size_t sessions, waiters;
    uint64_t used; /* billionths of a card */
};

/* The row that every commit updates. */
struct host_record {
    bool simulated;
    char boot_id[BOOT_ID_SIZE];
    uint64_t last_key;
    struct moment written;
    uint64_t receipt;
};

struct alloc {
    struct database *database;
    struct host_record host;
    bool committing_durably;
    struct alloc_hooks hooks;
    const struct inventory *inventory;
    const struct config *config;

    struct gpu *gpus[GPU_MAX];
    struct gpu_set known;
    /* Derived from the GPUs by gpus_refresh(). */
    struct gpu_set offered;   /* present and not masked */
    struct gpu_set suspended; /* drained, or on the card of a held GPU that is missing */
    struct gpu_set with_room;
    struct gpu_set busy; /* with a stranger on it */
    uint64_t last_stamp;

    size_t session_count, session_capacity;
    struct session **by_key, **by_id;
    void *accounts; /* a tsearch() tree */

    TAILQ_HEAD(, waiter) queue;
    struct gpu_set held_back; /* for waiters */
    struct gpu_set awaited;   /* what any waiter could use */
    bool must_serve;          /* a waiter's chances have changed */
    bool must_replan;         /* which GPUs could ever serve a waiter has changed */

    /* Boot clock. They may be early, never late. */
    int64_t sessions_due, queue_due, sync_due;

    struct link links[2][GPU_MAX * GPU_MAX]; /* scratch space for placement */
};
