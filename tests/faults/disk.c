#include "disk.h"

#include "basics.h"

#include <assert.h>
#include <errno.h>
#include <sqlite3.h>

/* It lies behind the system's own file, whose methods are replaced. */
struct file_extra {
    int index; /* in the image; -1 for a file of another database */
    const sqlite3_io_methods *real;
};

struct fault *const disk_fault = &(struct fault){0};

static sqlite3_vfs *real_vfs;
static char followed_path[PATH_MAX];
static struct image synced;

enum { SECTOR = 512 };
static bool is_dirty[COUNT_OF(synced.files)][IMAGE_FILE_MAX / SECTOR];

/* The system has one table of methods for files that it locks, and one for logs. */
static struct methods {
    sqlite3_io_methods failing;
    const sqlite3_io_methods *real;
} tables[2];

static struct file_extra *extra(sqlite3_file *file)
{
    return (struct file_extra *)((char *)file + real_vfs->szOsFile);
}

static const sqlite3_io_methods *real(sqlite3_file *file)
{
    return extra(file)->real;
}

static bool fails(void)
{
    if (!fault_strikes(disk_fault))
        return false;
    errno = EIO;
    return true;
}

static int read_file(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    return fails() ? SQLITE_IOERR_READ : real(file)->xRead(file, bytes, size, offset);
}

/* A write that fails gets halfway. */
static int write_file(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    int index = extra(file)->index;
    assert(index < 0 || offset + size < IMAGE_FILE_MAX);
    for (sqlite3_int64 at = offset / SECTOR; index >= 0 && at * SECTOR < offset + size; at++)
        is_dirty[index][at] = true;
    if (!fails())
        return real(file)->xWrite(file, bytes, size, offset);
    if (disk_fault->strikes == 1)
        real(file)->xWrite(file, bytes, size / 2, offset);
    return SQLITE_IOERR_WRITE;
}

static int truncate_file(sqlite3_file *file, sqlite3_int64 size)
{
    return fails() ? SQLITE_IOERR_TRUNCATE : real(file)->xTruncate(file, size);
}

/* As in Linux, what a failed sync could not write is not tried again by the next. */
static int sync_file(sqlite3_file *file, int flags)
{
    int index = extra(file)->index;
    bool has_failed = fails();
    if (index < 0)
        return has_failed ? SQLITE_IOERR_FSYNC : SQLITE_OK;
    struct image_file *kept = &synced.files[index];
    sqlite3_int64 size;
    int result = real(file)->xFileSize(file, &size);
    assert(result == SQLITE_OK);
    if (!has_failed && (size_t)size > kept->size)
        memset(kept->bytes + kept->size, 0, (size_t)size - kept->size);
    for (sqlite3_int64 at = 0; !has_failed && at < size; at += SECTOR)
        if (is_dirty[index][at / SECTOR])
            real(file)->xRead(file, kept->bytes + at, (int)MIN(SECTOR, size - at), at);
    memset(is_dirty[index], 0, sizeof(is_dirty[index]));
    kept->size = has_failed ? kept->size : (size_t)size;
    return has_failed ? SQLITE_IOERR_FSYNC : result;
}

static int size_file(sqlite3_file *file, sqlite3_int64 *size)
{
    return fails() ? SQLITE_IOERR_FSTAT : real(file)->xFileSize(file, size);
}

static int lock_file(sqlite3_file *file, int level)
{
    return fails() ? SQLITE_IOERR_LOCK : real(file)->xLock(file, level);
}

static int map_index(sqlite3_file *file, int page, int size, int extend, void volatile **mapped)
{
    return fails() ? SQLITE_IOERR_SHMMAP : real(file)->xShmMap(file, page, size, extend, mapped);
}

static int lock_index(sqlite3_file *file, int offset, int count, int flags)
{
    if (flags & SQLITE_SHM_LOCK && fails())
        return SQLITE_IOERR_SHMLOCK;
    return real(file)->xShmLock(file, offset, count, flags);
}

static const sqlite3_io_methods *failing_methods(const sqlite3_io_methods *methods)
{
    struct methods *table = &tables[tables[0].real && tables[0].real != methods];
    assert(!table->real || table->real == methods);
    *table = (struct methods){.failing = *methods, .real = methods};
    table->failing.xRead = read_file;
    table->failing.xWrite = write_file;
    table->failing.xTruncate = truncate_file;
    table->failing.xSync = sync_file;
    table->failing.xFileSize = size_file;
    table->failing.xLock = lock_file;
    table->failing.xShmMap = methods->xShmMap ? map_index : NULL;
    table->failing.xShmLock = lock_index;
    return &table->failing;
}

static struct image_file *synced_file(const char *name)
{
    int index = image_file_index(followed_path, name);
    return index < 0 ? NULL : &synced.files[index];
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *given)
{
    file->pMethods = NULL;
    int result = fails() ? SQLITE_CANTOPEN : real_vfs->xOpen(real_vfs, name, file, flags, given);
    if (result == SQLITE_OK) {
        extra(file)->real = file->pMethods;
        file->pMethods = failing_methods(file->pMethods);
        extra(file)->index = image_file_index(followed_path, name);
    }
    return result;
}

static int delete_file(sqlite3_vfs *vfs, const char *name, int sync_folder)
{
    struct image_file *kept = synced_file(name);
    if (fails())
        return SQLITE_IOERR_DELETE;
    if (kept)
        kept->size = 0;
    return real_vfs->xDelete(real_vfs, name, sync_folder);
}

static int find_file(sqlite3_vfs *vfs, const char *name, int flags, int *found)
{
    return fails() ? SQLITE_IOERR_ACCESS : real_vfs->xAccess(real_vfs, name, flags, found);
}

static void install(void)
{
    static sqlite3_vfs vfs;
    real_vfs = sqlite3_vfs_find(NULL);
    vfs = *real_vfs;
    vfs.zName = "failing";
    vfs.szOsFile += sizeof(struct file_extra);
    vfs.xOpen = open_file;
    vfs.xDelete = delete_file;
    vfs.xAccess = find_file;
    sqlite3_vfs_register(&vfs, true);
}

void disk_load(const char *path, const struct image *image)
{
    if (!real_vfs)
        install();
    SET_TEXT(followed_path, path);
    image_write(image, path);
    image_copy(&synced, image);
    memset(is_dirty, 0, sizeof(is_dirty));
}

const struct image *disk_synced(void)
{
    return &synced;
}
