/* The work that waits for the disk, which the caller runs beside the loop. */
#include "internal.h"

#define SLOW_SYNC (25 * MILLISECOND)

int64_t alloc_disk_due(const struct alloc *alloc)
{
    return alloc->store.disk.task ? NEVER : alloc->store.disk.due;
}

bool alloc_awaits_disk(const struct alloc *alloc)
{
    return !disk_takes_commits(&alloc->store.disk) && !alloc->store.disk.trouble;
}

int alloc_disk_trouble(const struct alloc *alloc)
{
    return alloc->store.disk.trouble;
}

bool alloc_disk_is_slow(const struct alloc *alloc, struct moment now)
{
    const struct disk *disk = &alloc->store.disk;
    return MAX(disk->sync_time, disk->task ? now.boot - disk->began : 0) > SLOW_SYNC;
}

void alloc_check_files(struct alloc *alloc, struct moment now)
{
    disk_note_commit(&alloc->store, now);
}

void alloc_disk_begin(struct alloc *alloc, struct moment now)
{
    disk_begin(&alloc->store, now);
}

void alloc_disk_work(struct alloc *alloc)
{
    disk_work(&alloc->store);
}

int alloc_disk_finish(struct alloc *alloc, struct moment now, struct refusal *why)
{
    bool was_failing = alloc->store.disk.trouble != 0;
    int result = disk_finish(&alloc->store, now, why);
    if (was_failing && result >= 0)
        alloc->deadlines_retry_at = 0;
    return result;
}
