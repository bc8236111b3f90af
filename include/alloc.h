/* The allocator: every change to who holds which slot. Time and hardware are passed in.
 *
 * A function that changes something does all of it, in the database and then in memory, or nothing.
 * It returns 0, or a negative errno with a sentence in `why`; -ENOSPC, -EIO and -ENOMEM are
 * possible everywhere. So is -EINPROGRESS, which means: ask again after the next job for the disk,
 * unless that fails. None of them waits for a sync. One that raises host->owed is durable only once
 * host->synced has caught up with that. */
#pragma once

#include "host.h"

enum { HISTORY_MAX = 1000000 };

/* How the world outside follows a session */

enum change_kind {
    CHANGE_RESERVED,
    CHANGE_QUEUED,
    CHANGE_GRANTED,
    CHANGE_SLOTS,
    CHANGE_TERMS,
    CHANGE_STOPPING,
    CHANGE_EXPIRED,
    CHANGE_NOTE, /* of something that concerns no other part */
    CHANGE_ENDED,
};

/* One thing that must be kept in step with the sessions, such as their CDI files. `before` is NULL
 * for a new session. Each function may be NULL, and may read the host but not change it. */
struct effect {
    void *context;
    /* Before the commit. It may set after->attachment, and an error refuses the change. Not called
     * for an expiry, a note or an end, which nothing may refuse. */
    int (*prepare)(void *context, const struct session *before, struct session *after,
                   struct refusal *why);
    /* The change that prepare() accepted did not happen. */
    void (*abandon)(void *context, const struct session *before, const struct session *after);
    /* After the commit. An ended session still lists its claims, and is freed afterwards. */
    void (*follow)(void *context, const struct session *before, const struct session *after,
                   enum change_kind kind);
};

static inline bool changes_slots(const struct session *before, const struct session *after)
{
    return after->claim_count != (before ? before->claim_count : 0);
}

struct alloc_hooks {
    /* Prepared first to last; abandoned and followed last to first. */
    struct effect effects[8];
    /* Called before these GPUs are granted, to bring alloc_set_scan() up to date. */
    void (*scan)(void *context, struct gpu_set gpus);
    void *scan_context;
};

/* Life of the allocator */

struct alloc;

struct alloc_setup {
    const char *state_path;
    const char *boot_id;
    bool simulated;
    /* Optional. Creates the folders that lead to the path, should they be removed. Any thread. */
    int (*make_folders)(const char *path);
};

/* Borrows the path. Opens or creates the database and loads it; its GPUs are missing until
 * alloc_configure(). -EBUSY: it is in use. -EPROTO: it is newer, damaged or something else, and was
 * left untouched. */
int alloc_open(const struct alloc_setup *setup, struct moment now, struct alloc **alloc,
               struct refusal *why);
/* Accepts NULL. Sessions stay in the database, and no hook is called. It waits for the disk, unless
 * that is slow and another daemon is to follow. No job for the disk may be under way. */
void alloc_close(struct alloc *alloc, struct moment now, bool is_restart);

/* The same pointer until the allocator is closed. */
const struct host *alloc_host(const struct alloc *alloc);
void alloc_set_hooks(struct alloc *alloc, const struct alloc_hooks *hooks);

/* A number of the caller's that every later commit stores, and that is loaded again. Set before a
 * change, it tells the next daemon whether that change was made. */
uint64_t *alloc_receipt(struct alloc *alloc);

/* Does a short piece of what is due: ends leases and waits, or serves the queue. Call it while the
 * boot clock has reached alloc_next_due(), which every change may bring forward, and make no
 * request before that is over. What cannot be written is tried again a second later.
 * Returns 1 if the piece was part of a larger job. */
int alloc_run(struct alloc *alloc, struct moment now, struct refusal *why);
int64_t alloc_next_due(const struct alloc *alloc, struct moment now);

/* The disk. Whatever waits for it is a task, of which one is under way at a time. */

/* When the next task should begin. NEVER while one is under way. */
int64_t alloc_disk_due(const struct alloc *alloc);
/* Whether a task keeps every change from being written, as a rule for a moment. */
bool alloc_awaits_disk(const struct alloc *alloc);
/* What the last task failed with, or 0. */
int alloc_disk_trouble(const struct alloc *alloc);
/* Whether the last sync, or the task under way, has taken long enough for a caller to notice. */
bool alloc_disk_is_slow(const struct alloc *alloc, struct moment now);
/* Makes a task due soon, since the database's files may have been removed. */
void alloc_check_files(struct alloc *alloc, struct moment now);

void alloc_disk_begin(struct alloc *alloc, struct moment now);
/* The slow part, for any thread. The allocator can be used meanwhile. */
void alloc_disk_work(struct alloc *alloc);
/* After a failure, take back what is still owed. Returns 1, with a sentence, if the task had to
 * write the database anew. */
int alloc_disk_finish(struct alloc *alloc, struct moment now, struct refusal *why);

/* Hardware */

/* Adopts hardware and rules, and borrows both until the next call that succeeds. */
int alloc_configure(struct alloc *alloc, const struct inventory *inventory,
                    const struct config *config, struct moment now, struct refusal *why);
/* Takes the list. */
void alloc_set_scan(struct alloc *alloc, unsigned number, struct process_list list,
                    const struct condition *condition);
/* For admins; the caller checks that. A NULL reason resumes. */
int alloc_drain(struct alloc *alloc, unsigned number, const char *reason, struct moment now,
                struct refusal *why);
int alloc_forget(struct alloc *alloc, unsigned number, struct moment now, struct refusal *why);

/* Requests. Their errors are those of docs/reference/requests.md. */

/* Who asks, for whom and when. The caller has checked that `process` is the asker's to bind. */
struct asker {
    struct identity who;       /* the writer, or the user that an admin named */
    struct process_id process; /* what pid= stands for */
    enum binding binding;
    struct enclosure enclosure; /* for a new session */
    struct moment now;
    /* A waiter keeps its groups, since a reload may bring rules about them. With this, a request
     * that would have to wait fails with -ENODATA instead. */
    bool lacks_groups;
};

/* What an accepted request did, and so how to take it back; after a refusal it means nothing.
 * Open files carry it to the next daemon, so its layout is fixed. */
struct outcome {
    uint64_t session;
    enum outcome_effect { DID_NOTHING, DID_CREATE, DID_CLAIM, DID_SET_TERMS } effect;
    unsigned gpu, slot;
    uint32_t former_revision;
    int64_t former_lease, former_lease_until; /* the latter is 0 if the lease had not begun */
    struct process_id former_process;
};

int alloc_request(struct alloc *alloc, const struct asker *asker, const struct request *request,
                  struct outcome *outcome, struct refusal *why);
int alloc_claim_slot(struct alloc *alloc, const struct asker *asker, const struct request *request,
                     unsigned gpu, unsigned slot, struct outcome *outcome, struct refusal *why);
int alloc_release_slot(struct alloc *alloc, const struct asker *asker, const char *id, unsigned gpu,
                       unsigned slot, struct refusal *why);
int alloc_release(struct alloc *alloc, const struct asker *asker, const char *id,
                  struct refusal *why);
/* A lease of 0 removes it. */
int alloc_renew(struct alloc *alloc, const struct asker *asker, uint64_t key, int64_t lease,
                struct outcome *outcome, struct refusal *why);
/* Binds to asker->process, or to none. */
int alloc_rebind(struct alloc *alloc, const struct asker *asker, uint64_t key,
                 struct outcome *outcome, struct refusal *why);
int alloc_set_priority(struct alloc *alloc, const struct asker *asker, uint64_t key,
                       enum priority priority, struct refusal *why);
/* -EINVAL if the session's terms were changed again since. */
int alloc_undo(struct alloc *alloc, const struct outcome *outcome, struct moment now,
               struct refusal *why);

/* The queue's order, and when its waiters are expected to start */

enum { FORECAST_MAX = 1000 };

/* The waiters that come first. The others follow in the order of their arrival. */
struct forecast {
    uint64_t serial; /* that each of these waiters has, beside its position and start */
    size_t count;
    struct waiter *waiters[FORECAST_MAX];
};

/* Made anew if need be, in about a millisecond. It lasts until the next change. */
const struct forecast *alloc_forecast(struct alloc *alloc, struct moment now);
/* From 1. */
size_t forecast_position(const struct host *host, const struct forecast *forecast,
                         const struct waiter *waiter);
/* On the wall clock: when it was granted, is reserved from, or is expected to start. 0 if unknown.
 */
int64_t forecast_start(const struct forecast *forecast, const struct session *session);

/* Jobs */

#define ANY_USER ((uid_t)-1)

/* Cancels the sessions of `uid` whose id matches the pattern of `*` and `?`, all in one step. The
 * caller has checked that this is the asker's to do. Then alloc_run() ends those that have no job,
 * and makes the others `stopping`, which lasts until alloc_job_ended(). */
int alloc_cancel(struct alloc *alloc, const char *pattern, uid_t uid, enum end_reason reason,
                 struct moment now, struct refusal *why);
/* Stores that the job has had SIGTERM, and so when it is to be killed. */
int alloc_note_sigterm(struct alloc *alloc, uint64_t key, int64_t kill_at, struct moment now,
                       struct refusal *why);
/* Stores more of a stopping job's processes, since the next daemon could not place an orphan. */
int alloc_note_members(struct alloc *alloc, uint64_t key, const struct process_id *members,
                       size_t count, struct moment now, struct refusal *why);
/* Calls `take` for each, by pid. Returns its first result that is not 0, -EIO or -ENOMEM. */
int alloc_recall_members(struct alloc *alloc, uint64_t key,
                         int (*take)(void *context, void *process_id), void *context);
/* To be filled in. The exit status is stored with the session's next change. NULL if there is no
 * such session. */
struct job_record *alloc_job_record(struct alloc *alloc, uint64_t key);
/* Stores that the bound process of a contained job is in its scope. */
int alloc_note_move(struct alloc *alloc, uint64_t key, struct moment now, struct refusal *why);
/* These have the next alloc_run() end the session; the second, because its job cannot be run. */
void alloc_job_ended(struct alloc *alloc, uint64_t key);
void alloc_job_failed(struct alloc *alloc, uint64_t key);

/* Measurements: the series of the job records, and idle times */

/* For a holder and a GPU that exist. */
void alloc_note_idle_job(struct alloc *alloc, uint64_t key, int64_t idle);
void alloc_note_idle_gpu(struct alloc *alloc, unsigned number, int64_t idle);
/* Stores them if that is due. What cannot be written now is tried again at a later call. */
void alloc_keep_measurements(struct alloc *alloc, struct moment now);

/* Past use. It is read through a connection that lasts for one call, so any thread may do that,
 * with its own copy of this path. The readers return 0, -EIO or -ENOMEM. */
const char *alloc_state_path(const struct alloc *alloc);

struct past_session {
    uint64_t number; /* rises in the order of ending */
    char id[SESSION_ID_SIZE];
    uid_t uid;
    char request[REQUEST_TEXT_SIZE]; /* empty if a slot write made it */
    char gpus[GPU_LIST_SIZE];
    int64_t created, granted, ended;
    double gpu_seconds;
    char reason[24];
    struct job_record job;
};

/* Gives `take` the next `limit` ended sessions whose number is above `after`, oldest first, each as
 * a struct past_session. Stops at the first result that is not 0. */
int alloc_history(const char *state_path, uint64_t after, unsigned limit,
                  int (*take)(void *context, void *past_session), void *context);

/* The same for those that ended after `since` on the wall clock, newest first. `is_whole` tells
 * whether the history still reaches back that far. */
int alloc_history_since(const char *state_path, int64_t since, bool *is_whole,
                        int (*take)(void *context, void *past_session), void *context);

struct monthly_use {
    int month; /* as 202612, in UTC */
    uid_t uid;
    double gpu_seconds;
};

/* By month and user, with live sessions up to now. The caller frees *rows. */
int alloc_usage(const char *state_path, struct moment now, struct monthly_use **rows,
                size_t *count);
