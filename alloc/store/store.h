/* The host in its database. Functions that take `why` return 0 or a refusal. */
#pragma once

#include "alloc/model/change.h"
#include "files.h"

/* The row that every commit updates. */
struct host_record {
    int only_row;
    bool simulated;
    char boot_id[BOOT_ID_SIZE]; /* empty in a new database */
    uint64_t last_key;
    struct moment written; /* tells the next boot until when sessions ran, and how clocks stood */
    uint64_t receipt;
};

enum disk_task { DISK_NONE, DISK_SYNC, DISK_CHECKPOINT, DISK_OPEN_LOG, DISK_WRITE_ANEW };

struct disk {
    int64_t due; /* boot clock: of the next task */
    bool has_unsynced, has_lost_sync, has_lost_files, must_checkpoint;
    /* A commit could wait now, for a lock or for the sync of the log's header. So none is tried
     * until a task has made one. */
    bool pauses_commits;
    int64_t sync_time; /* of the last one */
    int pages_at_checkpoint;
    int trouble; /* what the last task failed with, or 0 */
    struct refusal cause;

    /* The task under way. Its thread sets only the last three. */
    enum disk_task task;
    int64_t began;
    uint64_t covers; /* host->owed at its beginning */
    int result;
    struct refusal why;
    struct state_files *fresh;
};

struct store {
    const char *path;
    int (*make_folders)(const char *path);
    struct state_files *files;
    struct host *host;
    struct host_record record;
    struct disk disk;
    int64_t measurements_due; /* boot clock */
};

static inline bool disk_takes_commits(const struct disk *disk)
{
    return !disk->pauses_commits && disk->task != DISK_WRITE_ANEW;
}

/* disk.c */

/* Has a commit synced within a second. */
void disk_note_commit(struct store *store, struct moment now);
/* Has what is committed synced at once, and returns the number that host->synced will reach. */
uint64_t disk_owe(struct store *store);
void disk_close_log(struct store *store, int64_t due);
/* Returns -EINPROGRESS, and makes a task due. */
int disk_refuse_for_now(struct store *store, struct refusal *why);
/* Does so for a change that the disk could not be trusted to keep, else returns 0. */
int disk_admit(struct store *store, bool is_durable, struct refusal *why);

/* As alloc_disk_begin() and the two after it. disk_run() is all three. */
void disk_begin(struct store *store, struct moment now);
void disk_work(struct store *store);
int disk_finish(struct store *store, struct moment now, struct refusal *why);
int disk_run(struct store *store, struct moment now, struct refusal *why);

/* load.c */

/* Fills an empty host. Returns 0, -ENOMEM, -EIO, or -EPROTO for rows that contradict each other.
 * After a failure the host is fit only for freeing. */
int store_load(struct store *store);

/* rows.c */

/* The writers below run between these two. */
void store_begin(struct store *store);
int store_commit(struct store *store, struct moment now, struct refusal *why);

/* Also adds the GPU seconds of the slots that are given back to change->next. */
void store_write_change(struct store *store, struct change *change, struct moment now);
/* As alloc_cancel(). `only` is the session if the pattern is just its id, else NULL. */
void store_cancel(struct store *store, const struct session *only, const char *pattern, uid_t uid,
                  enum end_reason reason);
void store_put_member(struct store *store, uint64_t key, struct process_id member);
void store_put_gpu(struct store *store, const struct gpu *gpu);
void store_delete_gpu(struct store *store, unsigned number);
/* Moves the times on the boot clock, in the database and in memory. */
void store_shift_boot_clock(struct store *store, int64_t shift);

/* As alloc_recall_members(), outside a transaction. */
int store_read_members(struct store *store, uint64_t key, int (*take)(void *, void *),
                       void *context);

/* accounts.c */

/* Before a change to what the user holds. It writes nothing for a job of a moment. */
void store_keep_account(struct store *store, struct account *account, struct moment now);
void store_put_accounts(struct store *store, struct moment now);
void store_shift_accounts(struct store *store, int64_t shift);
/* After the sessions. Returns as store_load(). */
int store_load_accounts(struct store *store);

/* measurements.c */

/* Sets the idle time of a GPU or of a job record. */
void store_note_idle(struct store *store, int64_t *idle, int64_t value);
void store_put_measurements(struct store *store);
/* The same in a commit of its own, if that is due. */
void store_keep_measurements(struct store *store, struct moment now);
/* After store_load(), and returns as it does. */
int store_load_measurements(struct store *store, struct moment now);

/* ledger.c: the record of past use */

/* Charges a claim that ends now to its user's months, and returns its GPU seconds. */
double ledger_charge_claim(struct store *store, uid_t uid, const struct claim *claim,
                           struct moment now);
void ledger_add_history(struct store *store, const struct session *session, struct moment now);
/* Whether a recent session with this id and request, of a process that started at `since` on the
 * wall clock, was cancelled: 1, 0 or a negative errno. Outside a transaction. */
int ledger_has_cancelled(struct store *store, const char *id, const char *request, pid_t pid,
                         int64_t since);
