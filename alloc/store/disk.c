/* Whatever waits for the disk: which task is next, the task, and what follows from its result. */
#include "store.h"

/* Half of the promised second, which leaves the rest for the timer and the disk. */
#define SYNC_DELAY (SECOND / 2)
#define RETRY_DELAY SECOND

/* No change can be written during a checkpoint, which takes three syncs. So the slower the last
 * sync was, the longer the log may grow first: by so many pages of 1 KiB for each such time. */
enum { LOG_PAGES = 1000, LOG_PAGES_MAX = 250000 };
#define QUICK_SYNC (8 * MILLISECOND)

void disk_note_commit(struct store *store, struct moment now)
{
    store->disk.has_unsynced = true;
    store->disk.due = MIN(store->disk.due, now.boot + SYNC_DELAY);
}

uint64_t disk_owe(struct store *store)
{
    store->disk.has_unsynced = true;
    store->disk.due = AT_ONCE;
    return ++store->host->owed;
}

void disk_close_log(struct store *store, int64_t due)
{
    store->disk.pauses_commits = true;
    store->disk.due = MIN(store->disk.due, due);
}

int disk_refuse_for_now(struct store *store, struct refusal *why)
{
    struct disk *disk = &store->disk;
    disk->due = AT_ONCE;
    return REFUSE(why, EINPROGRESS, "%s",
                  disk->trouble ? disk->cause.sentence : "the state database is busy");
}

int disk_admit(struct store *store, bool is_durable, struct refusal *why)
{
    const struct disk *disk = &store->disk;
    return disk->has_lost_files || (is_durable && disk->has_lost_sync)
               ? disk_refuse_for_now(store, why)
               : 0;
}

static enum disk_task next_task(const struct disk *disk)
{
    if (disk->has_lost_files)
        return DISK_WRITE_ANEW;
    if (disk->has_unsynced || !disk->pauses_commits)
        return DISK_SYNC;
    return disk->must_checkpoint ? DISK_CHECKPOINT : DISK_OPEN_LOG;
}

void disk_begin(struct store *store, struct moment now)
{
    struct disk *disk = &store->disk;
    disk->task = next_task(disk);
    disk->began = now.boot;
    disk->covers = store->host->owed;
    disk->has_unsynced = false;
    disk->due = NEVER;
    store->files->waiting.version = store->files->database.version;
}

static int work(struct store *store, struct refusal *why)
{
    struct state_files *files = store->files;
    switch (store->disk.task) {
    case DISK_CHECKPOINT:
        return database_checkpoint(&files->waiting, why);
    case DISK_OPEN_LOG:
        return database_touch(&files->waiting, why);
    case DISK_WRITE_ANEW:
        if (store->make_folders)
            (void)store->make_folders(store->path);
        return state_files_write_anew(files, store->path, &store->disk.fresh, why);
    default:
        return state_files_sync(files, store->path, why);
    }
}

void disk_work(struct store *store)
{
    store->disk.result = work(store, &store->disk.why);
}

static bool log_is_long(struct store *store)
{
    struct disk *disk = &store->disk;
    int pages = store->files->database.log_pages;
    if (pages < disk->pages_at_checkpoint)
        disk->pages_at_checkpoint = 0; /* it has begun anew */
    return pages - disk->pages_at_checkpoint >=
           MIN(LOG_PAGES * (1 + disk->sync_time / QUICK_SYNC), LOG_PAGES_MAX);
}

/* After a failed sync the kernel may drop the pages that it could not write, and report success
 * next time. Only writing them again, as a checkpoint does, makes them safe. */
static int finish_sync(struct store *store, int error, struct moment now)
{
    struct disk *disk = &store->disk;
    disk->sync_time = now.boot - disk->began;
    disk->has_lost_files = error == -ESTALE;
    disk->has_lost_sync |= error != 0;
    if (error)
        return disk->has_lost_files ? 0 : error;
    if (!disk->has_lost_sync)
        store->host->synced = disk->covers;
    if (disk->has_lost_sync || log_is_long(store))
        disk->must_checkpoint = disk->pauses_commits = true;
    return 0;
}

static int finish_checkpoint(struct store *store, int error)
{
    struct disk *disk = &store->disk;
    disk->must_checkpoint = false;
    disk->pages_at_checkpoint = store->files->database.log_pages;
    disk->has_lost_sync = error && (disk->has_lost_sync || error == -EIO);
    if (!error)
        store->host->synced = disk->covers;
    /* A log that a reader or a full disk keeps from a checkpoint can still be used, unless it may
     * have lost pages. A reader can stay for long, so then it is left behind with the old files. */
    disk->has_lost_files = disk->has_lost_sync && error == -EINPROGRESS;
    return disk->has_lost_sync && !disk->has_lost_files ? error : 0;
}

static int finish_opening(struct store *store, int error, struct moment now)
{
    if (error)
        return error;
    store->disk.pauses_commits = false;
    if (store->files->database.is_in_doubt)
        disk_note_commit(store, now);
    store->files->database.is_in_doubt = false;
    return 0;
}

static int finish_writing_anew(struct store *store, int error)
{
    struct disk *disk = &store->disk;
    if (error)
        return error;
    database_keep_log(&store->files->database); /* or it would remove the new one */
    state_files_close(store->files);
    store->files = disk->fresh;
    store->host->synced = disk->covers;
    *disk = (struct disk){.pauses_commits = true};
    refusal_set(&disk->why,
                "the state database or its log was removed or not synced; wrote %.200s anew",
                store->path);
    return 1;
}

static int finish(struct store *store, struct moment now)
{
    switch (store->disk.task) {
    case DISK_CHECKPOINT:
        return finish_checkpoint(store, store->disk.result);
    case DISK_OPEN_LOG:
        return finish_opening(store, store->disk.result, now);
    case DISK_WRITE_ANEW:
        return finish_writing_anew(store, store->disk.result);
    default:
        return finish_sync(store, store->disk.result, now);
    }
}

int disk_finish(struct store *store, struct moment now, struct refusal *why)
{
    struct disk *disk = &store->disk;
    int result = finish(store, now);
    if (result == -EINPROGRESS)
        result = -EIO; /* the task has waited for the other program's lock */
    if (result != 0)
        *why = disk->cause = disk->why;
    disk->task = DISK_NONE;
    disk->trouble = MIN(result, 0);
    if (disk->trouble)
        disk->due = now.boot + RETRY_DELAY;
    else if (disk->pauses_commits || disk->has_lost_sync || disk->has_lost_files)
        disk->due = AT_ONCE;
    return result;
}

int disk_run(struct store *store, struct moment now, struct refusal *why)
{
    disk_begin(store, now);
    disk_work(store);
    return disk_finish(store, now, why);
}
