/* Opening the file: its lock, the checks that may refuse it, and its migration. */
#include "database.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
    /* A daemon that was just told to stop holds its lock for a moment longer. */
    LOCK_TRIES = 100,
    LOCK_PAUSE = 10 * MILLISECOND,
    /* Above this size the history is not checked, so that it cannot slow the start. */
    FULLY_CHECKED_PAGES = 8192,
};

/* flock() leaves SQLite's own locks alone, so that an admin can still read and back up the file. */
static int lock_file(struct database *database, const char *path, struct refusal *why)
{
    struct stat status;
    database->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (database->lock < 0 || fstat(database->lock, &status) < 0) {
        int error = errno;
        return REFUSE(why, error, "cannot be opened: %s", strerror(error));
    }
    if (!S_ISREG(status.st_mode))
        return REFUSE(why, EINVAL, "is not a regular file");
    /* SQLite would take a file of one byte for an empty one, and overwrite it. */
    if (status.st_size == 1)
        return REFUSE(why, EPROTO, "is damaged or not a gpufs database; it was left untouched");
    for (int tries = 0; flock(database->lock, LOCK_EX | LOCK_NB) < 0; tries++) {
        if (tries == LOCK_TRIES)
            return REFUSE(why, EBUSY, "is in use by another gpufs");
        usleep(LOCK_PAUSE);
    }
    return 0;
}

struct header {
    int64_t application, version, tables, pages;
};

static int take_header(void *context, sqlite3_stmt *row)
{
    *(struct header *)context =
        (struct header){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                        sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3)};
    return 0;
}

static int take_verdict(void *context, sqlite3_stmt *row)
{
    struct database *database = context;
    const char *verdict = (const char *)sqlite3_column_text(row, 0);
    if (!verdict)
        return -ENOMEM;
    SET_TEXT(database->message, verdict);
    return strcmp(verdict, "ok") == 0 ? 0 : -EIO;
}

static int refuse_unreadable(const struct database *database, int error, struct refusal *why)
{
    if (error == -EINPROGRESS)
        return REFUSE(why, EBUSY, "is locked by another program");
    if (error != -EIO)
        return REFUSE(why, -error, "cannot be read: %s", strerror(-error));
    return REFUSE(why, EPROTO,
                  "is damaged or not a gpufs database (%s); it was left untouched: restore a "
                  "backup, or move it away to start empty",
                  database->message);
}

/* Returns the version of a sound database. */
static int check(struct database *database, struct refusal *why)
{
    struct header header = {0};
    int error = database_read(database,
                              "SELECT application_id, user_version,"
                              " (SELECT count(*) FROM sqlite_schema), page_count FROM"
                              " pragma_application_id, pragma_user_version, pragma_page_count",
                              NULL, take_header, &header);
    if (error)
        return refuse_unreadable(database, error, why);
    if (header.application == 0 && header.version == 0 && header.tables == 0)
        return 0;
    if (header.application != APPLICATION_ID || header.version < 1)
        return REFUSE(why, EPROTO, "is not a gpufs database; it was left untouched");
    if (header.version > (int64_t)schema_version)
        return REFUSE(why, EPROTO,
                      "was written by a newer gpufs (format version %d, this one reads up to %zu); "
                      "it was left untouched: upgrade gpufs",
                      (int)header.version, schema_version);
    error = database_read(database,
                          header.pages <= FULLY_CHECKED_PAGES
                              ? "PRAGMA integrity_check"
                              : "SELECT integrity_check FROM sqlite_schema AS t,"
                                " pragma_integrity_check(t.name)"
                                " WHERE t.type = 'table' AND t.name != 'history'",
                          NULL, take_verdict, database);
    return error ? refuse_unreadable(database, error, why) : (int)header.version;
}

/* The transaction stays open, so that the state is loaded in today's format and can still be
 * refused with the file unchanged. */
static int begin_migration(struct database *database, struct refusal *why)
{
    database_begin(database);
    /* A step that SQLite cannot even follow has not found the tables of the version before. */
    if (database->error && sqlite3_errcode(database->sqlite) == SQLITE_ERROR)
        return refuse_unreadable(database, database->error, why);
    return database->error ? database_refuse_write(database, database->error, why) : 0;
}

/* In place of SQLite's own hook, which would checkpoint a long log in the middle of a commit. */
static int note_log_pages(void *database, sqlite3 *sqlite, const char *name, int pages)
{
    ((struct database *)database)->log_pages = pages;
    return SQLITE_OK;
}

static int open_connection(struct database *database, const char *path, struct refusal *why)
{
    /* Otherwise SQLite takes a lock for each call, and for each of its many small allocations. */
    (void)sqlite3_config(SQLITE_CONFIG_MULTITHREAD);
    (void)sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    int flags = SQLITE_OPEN_READWRITE;
    int error = database_errno(database, sqlite3_open_v2(path, &database->sqlite, flags, NULL));
    if (error)
        return REFUSE(why, -error, "cannot be opened: %s", database->message);
    sqlite3_busy_timeout(database->sqlite, 200);
    sqlite3_wal_hook(database->sqlite, note_log_pages, database);
    return 0;
}

static int connect(struct database *database, const char *path, struct refusal *why)
{
    int error = open_connection(database, path, why);
    if (error)
        return error;

    /* Closing would copy a crashed daemon's log into the file, even one that is refused. */
    struct stat log;
    const char *log_path = sqlite3_filename_wal(sqlite3_db_filename(database->sqlite, "main"));
    if (log_path && stat(log_path, &log) == 0 && log.st_size > 0) {
        struct stat file;
        if (fstat(database->lock, &file) == 0 && file.st_size == 0)
            return REFUSE(why, EPROTO,
                          "is damaged: it is empty, but its -wal file is not; both were left "
                          "untouched: restore a backup, or move both away to start empty");
        database_keep_log(database);
    }

    int version = check(database, why);
    if (version < 0)
        return version;
    /* Rows are short, and a commit writes every page that it touches: small pages sync faster.
     * Without cache_spill, nothing is written before a commit. */
    error = database_execute(database, "PRAGMA page_size=1024; PRAGMA journal_mode=WAL;"
                                       "PRAGMA synchronous=NORMAL; PRAGMA temp_store=MEMORY;"
                                       "PRAGMA foreign_keys=ON; PRAGMA cache_spill=OFF");
    if (error)
        return database_refuse_write(database, error, why);
    database->version = (size_t)version;
    return database->version < schema_version ? begin_migration(database, why) : 0;
}

int database_open(struct database *database, const char *path, struct refusal *why)
{
    int error = lock_file(database, path, why);
    return error ? error : connect(database, path, why);
}

static int take_version(void *database, sqlite3_stmt *row)
{
    ((struct database *)database)->version = (size_t)sqlite3_column_int64(row, 0);
    return 0;
}

int database_open_reader(struct database *database, const char *path)
{
    *database = (struct database){.lock = -1};
    int result = sqlite3_open_v2(path, &database->sqlite, SQLITE_OPEN_READONLY, NULL);
    if (result != SQLITE_OK)
        return database_errno(database, result);
    sqlite3_busy_timeout(database->sqlite, 1000);
    return database_read(database, "PRAGMA user_version", NULL, take_version, database);
}

void database_accept(struct database *database)
{
    struct refusal unused;
    sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    if (database->version < schema_version)
        (void)database_commit(database, &unused);
    /* From now on it is the other connection that waits for a lock. */
    sqlite3_busy_timeout(database->sqlite, 0);
}

int database_open_beside(struct database *database, const char *path, struct refusal *why)
{
    int error = open_connection(database, path, why);
    if (error)
        return error;
    database_keep_log(database);
    /* The query opens the log, which this connection is there to sync. */
    error = database_execute(database, "PRAGMA synchronous=NORMAL; PRAGMA cache_size=16;"
                                       "PRAGMA journal_size_limit=16777216; PRAGMA user_version");
    return error ? refuse_unreadable(database, error, why) : 0;
}

void database_keep_log(struct database *database)
{
    if (database->sqlite)
        sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
}

void database_close(struct database *database)
{
    for (size_t i = 0; i < database->statement_count; i++)
        sqlite3_finalize(database->statements[i].statement);
    sqlite3_close(database->sqlite);
    /* Last, since closing any descriptor of the file drops SQLite's locks on it. */
    close_descriptor(&database->lock);
    *database = (struct database){.lock = -1};
}
