#include "files.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>

static const char *const suffixes[DATABASE_FILES] = {"", "-wal", "-shm"};

struct path {
    char text[PATH_MAX + 8];
};

/* SQLite follows a symbolic link, and keeps the log beside its target. */
static struct path path_of(const struct state_files *files, const char *suffix)
{
    struct path path;
    (void)snprintf(path.text, sizeof(path.text), "%s%s",
                   sqlite3_db_filename(files->waiting.sqlite, "main"), suffix);
    return path;
}

/* Asks for no times. From Linux 6.13 on, the next write would then get a finer one, and its sync
 * would have to write the inode too. */
static bool identify(const char *path, struct statx *identity)
{
    return statx(AT_FDCWD, path, 0, STATX_INO, identity) == 0;
}

/* A new access time would cost the next sync the same. Only the owner may ask for none. */
static int open_log(const struct state_files *files)
{
    int log = open(path_of(files, suffixes[1]).text, O_RDONLY | O_CLOEXEC);
    (void)fcntl(log, F_SETFL, O_NOATIME);
    return log;
}

int state_files_open(struct state_files **files, const char *path, struct refusal *why)
{
    *files = calloc(1, sizeof(**files));
    if (!*files)
        return REFUSE_NO_MEMORY(why);
    (*files)->waiting.lock = (*files)->log = -1;
    return database_open(&(*files)->database, path, why);
}

int state_files_accept(struct state_files *files, const char *path, struct refusal *why)
{
    database_accept(&files->database);
    int error = database_open_beside(&files->waiting, path, why);
    for (size_t i = 0; !error && i < DATABASE_FILES; i++)
        (void)identify(path_of(files, suffixes[i]).text, &files->identities[i]);
    if (!error)
        files->log = open_log(files);
    return error;
}

void state_files_close(struct state_files *files)
{
    if (files) {
        close_descriptor(&files->log);
        database_close(&files->waiting);
        database_close(&files->database);
    }
    free(files);
}

static bool is_at(const struct statx *identity, const char *path)
{
    struct statx found;
    return identify(path, &found) && found.stx_dev_major == identity->stx_dev_major &&
           found.stx_dev_minor == identity->stx_dev_minor && found.stx_ino == identity->stx_ino;
}

/* A log that was truncated and then written to starts with a hole. */
static bool log_was_emptied(const struct state_files *files)
{
    char first;
    return pread(files->log, &first, 1, 0) == 1 && first == 0;
}

bool state_files_are_in_place(const struct state_files *files, const char *path)
{
    for (size_t i = 0; i < DATABASE_FILES; i++)
        if (!is_at(&files->identities[i], i == 0 ? path : path_of(files, suffixes[i]).text))
            return false;
    return !log_was_emptied(files);
}

int state_files_sync(struct state_files *files, const char *path, struct refusal *why)
{
    /* Has the disk begin, so that the check costs no time. The sync reports what fails. */
    (void)sync_file_range(files->log, 0, 0, SYNC_FILE_RANGE_WRITE);
    bool is_in_place = state_files_are_in_place(files, path);
    int error = database_sync(&files->waiting, why);
    return is_in_place ? error : -ESTALE;
}

static int copy_database(struct database *database, const char *path, struct refusal *why)
{
    sqlite3 *copy = NULL;
    int result = sqlite3_open_v2(path, &copy, SQLITE_OPEN_READWRITE, NULL);
    if (result == SQLITE_OK)
        result = sqlite3_exec(copy, "PRAGMA journal_mode=OFF", NULL, NULL, NULL);
    sqlite3_backup *backup =
        result == SQLITE_OK ? sqlite3_backup_init(copy, "main", database->sqlite, "main") : NULL;
    if (result == SQLITE_OK)
        result = backup ? sqlite3_backup_step(backup, -1) : SQLITE_NOMEM;
    sqlite3_backup_finish(backup);
    sqlite3_close(copy);
    int error = database_errno(database, result);
    return error ? database_refuse_write(database, error, why) : 0;
}

static int refuse_by_errno(const char *path, struct refusal *why)
{
    int error = errno;
    return REFUSE(why, error == ENOSPC ? ENOSPC : EIO,
                  "the state database was removed, and cannot be written anew (%.150s: %s); tell "
                  "an admin",
                  path, strerror(error));
}

/* The copy has the same pages as the database with its log. So it does no harm if a crash comes
 * before a log that is still there has been removed. */
static int replace_files(struct state_files *files, const char *target, struct refusal *why)
{
    struct path copy;
    (void)snprintf(copy.text, sizeof(copy.text), "%s.new", target);
    (void)unlink(copy.text);
    AUTO_CLOSE int fd = open(copy.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int error =
        fd < 0 ? refuse_by_errno(copy.text, why) : copy_database(&files->waiting, copy.text, why);
    if (!error && (fsync(fd) < 0 || rename(copy.text, target) < 0))
        error = refuse_by_errno(target, why);
    if (error) {
        (void)unlink(copy.text);
        return error;
    }
    (void)statx(fd, "", AT_EMPTY_PATH, STATX_INO, &files->identities[0]);
    for (size_t i = 1; i < DATABASE_FILES; i++) {
        (void)snprintf(copy.text, sizeof(copy.text), "%s%s", target, suffixes[i]);
        (void)unlink(copy.text);
    }
    AUTO_CLOSE int folder = open(dirname(copy.text), O_RDONLY | O_CLOEXEC);
    return folder < 0 || fsync(folder) < 0 ? refuse_by_errno(target, why) : 0;
}

int state_files_write_anew(struct state_files *files, const char *path, struct state_files **fresh,
                           struct refusal *why)
{
    char real[PATH_MAX];
    bool exists = realpath(path, real) != NULL;
    if (exists && !is_at(&files->identities[0], path))
        return REFUSE(why, EIO,
                      "another file has taken the place of the state database %.150s; an admin "
                      "must move it away, or restart gpufs to use it",
                      path);
    if (log_was_emptied(files))
        return REFUSE(why, EIO,
                      "the log of the state database %.150s was truncated; an admin must restart "
                      "gpufs, which will then lack the latest sessions: note them from status",
                      path);
    struct refusal cause;
    int error = replace_files(files, exists ? real : path, why);
    if (error)
        return error;
    error = state_files_open(fresh, path, &cause);
    if (!error)
        error = state_files_accept(*fresh, path, &cause);
    if (!error)
        return 0;
    state_files_close(*fresh);
    *fresh = NULL;
    return REFUSE(why, error == -ENOSPC || error == -ENOMEM ? -error : EIO,
                  "the state database was written anew, but %s", cause.sentence);
}
