#include "database.h"

#include "schema.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
    STATEMENTS_MAX = 40,
    /* A daemon that was just told to stop holds its lock for a moment longer. */
    LOCK_TRIES = 100,
    LOCK_PAUSE = 10 * MILLISECOND,
    /* Above this size the history is not checked, so that it cannot slow the start. */
    FULLY_CHECKED_PAGES = 8192,
};

struct database {
    sqlite3 *sqlite;
    int lock;
    bool durable;     /* what PRAGMA synchronous is set to */
    bool is_in_doubt; /* the log may hold a commit that was reported as failed */
    int error;        /* the first one of this transaction */
    char message[200];
    size_t statement_count;
    struct {
        const char *sql;
        sqlite3_stmt *prepared;
    } statements[STATEMENTS_MAX];
};

static int errno_of(struct database *database, int result)
{
    if (result == SQLITE_OK || result == SQLITE_DONE || result == SQLITE_ROW)
        return 0;
    int cause = result == SQLITE_IOERR ? sqlite3_system_errno(database->sqlite) : 0;
    SET_TEXT(database->message, sqlite3_errcode(database->sqlite) == result
                                    ? sqlite3_errmsg(database->sqlite)
                                    : sqlite3_errstr(result));
    if (result == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT)
        return -ENOSPC;
    return result == SQLITE_NOMEM ? -ENOMEM : -EIO;
}

static int execute(struct database *database, const char *sql)
{
    return errno_of(database, sqlite3_exec(database->sqlite, sql, NULL, NULL, NULL));
}

static int prepare(struct database *database, const char *sql, sqlite3_stmt **prepared)
{
    for (size_t i = 0; i < database->statement_count; i++) {
        if (database->statements[i].sql == sql) {
            *prepared = database->statements[i].prepared;
            return SQLITE_OK;
        }
    }
    assert(database->statement_count < STATEMENTS_MAX);
    int result =
        sqlite3_prepare_v3(database->sqlite, sql, -1, SQLITE_PREPARE_PERSISTENT, prepared, NULL);
    if (result == SQLITE_OK) {
        database->statements[database->statement_count].sql = sql;
        database->statements[database->statement_count++].prepared = *prepared;
    }
    return result;
}

static int bind(sqlite3_stmt *statement, int index, const struct value *value)
{
    if (value->type == VALUE_INTEGER)
        return sqlite3_bind_int64(statement, index, value->integer);
    if (value->type == VALUE_REAL)
        return sqlite3_bind_double(statement, index, value->real);
    return sqlite3_bind_text(statement, index, value->text, -1, SQLITE_STATIC);
}

int database_read(struct database *database, const char *sql, const struct value *values,
                  row_fn *take, void *context)
{
    sqlite3_stmt *statement = NULL;
    int result = prepare(database, sql, &statement);
    int count = values ? sqlite3_bind_parameter_count(statement) : 0;
    for (int i = 0; i < count && result == SQLITE_OK; i++)
        result = bind(statement, i + 1, &values[i]);
    int stop = 0;
    if (result == SQLITE_OK)
        while (!stop && (result = sqlite3_step(statement)) == SQLITE_ROW)
            stop = take ? take(context, statement) : 0;
    int error = errno_of(database, result);
    sqlite3_reset(statement);
    return stop ? stop : error;
}

int column_text(sqlite3_stmt *row, int column, char *text, size_t size)
{
    bool is_null = sqlite3_column_type(row, column) == SQLITE_NULL;
    const char *stored = is_null ? "" : (const char *)sqlite3_column_text(row, column);
    (void)snprintf(text, size, "%s", stored ? stored : "");
    return stored ? 0 : -ENOMEM;
}

void database_write(struct database *database, const char *sql, const struct value *values)
{
    if (!database->error)
        database->error = database_read(database, sql, values, NULL, NULL);
}

/* Prepared at the start, so that it works when memory has run out. */
static const char rollback_sql[] = "ROLLBACK";

static int roll_back(struct database *database)
{
    return sqlite3_get_autocommit(database->sqlite)
               ? 0
               : database_read(database, rollback_sql, NULL, NULL, NULL);
}

void database_begin(struct database *database, bool durable)
{
    /* The last rollback may itself have failed. */
    database->error = roll_back(database);
    if (!database->error && durable != database->durable)
        database->error =
            execute(database, durable ? "PRAGMA synchronous=FULL" : "PRAGMA synchronous=NORMAL");
    if (!database->error)
        database->durable = durable;
    database_write(database, "BEGIN IMMEDIATE", NULL);
}

static int refuse_write(const struct database *database, int error, struct refusal *why)
{
    return REFUSE(why, -error, "the state database cannot be written (%s); tell an admin",
                  database->message);
}

static void write_version(struct database *database)
{
    char sql[96];
    (void)snprintf(sql, sizeof(sql), "PRAGMA application_id=%d; PRAGMA user_version=%zu",
                   APPLICATION_ID, schema_version);
    if (!database->error)
        database->error = execute(database, sql);
}

static int finish_transaction(struct database *database, struct refusal *why)
{
    bool reaches_commit = !database->error;
    database_write(database, "COMMIT", NULL);
    if (reaches_commit)
        database->is_in_doubt = database->error != 0;
    if (!database->error)
        return 0;
    int error = refuse_write(database, database->error, why);
    (void)roll_back(database);
    return error;
}

/* A commit whose sync failed may be whole in the log, and a crash would bring it to life. The next
 * commit takes its place there, so make one that changes nothing. */
static int settle_doubt(struct database *database, struct refusal *why)
{
    database_begin(database, true);
    write_version(database);
    return finish_transaction(database, why);
}

int database_commit(struct database *database, struct refusal *why)
{
    struct refusal unused;
    int error = finish_transaction(database, why);
    if (error && database->is_in_doubt)
        (void)settle_doubt(database, &unused);
    return error;
}

bool database_is_in_doubt(const struct database *database)
{
    return database->is_in_doubt;
}

int database_sync(struct database *database, struct refusal *why)
{
    if (database->is_in_doubt)
        return settle_doubt(database, why);
    sqlite3_file *log = NULL;
    int result = sqlite3_file_control(database->sqlite, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    if (result == SQLITE_OK && log && log->pMethods)
        result = log->pMethods->xSync(log, SQLITE_SYNC_NORMAL);
    int error = errno_of(database, result & 0xff);
    return error ? refuse_write(database, error, why) : 0;
}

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
    int error = column_text(row, 0, database->message, sizeof(database->message));
    return error || strcmp(database->message, "ok") == 0 ? error : -EIO;
}

static int refuse_unreadable(const struct database *database, int error, struct refusal *why)
{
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

static int migrate(struct database *database, size_t version, struct refusal *why)
{
    database_begin(database, true);
    for (; version < schema_version && !database->error; version++)
        database->error = execute(database, schema_steps[version]);
    write_version(database);
    return finish_transaction(database, why);
}

static int connect(struct database *database, const char *path, struct refusal *why)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    int error = errno_of(database, sqlite3_open_v2(path, &database->sqlite, flags, NULL));
    if (error)
        return REFUSE(why, -error, "cannot be opened: %s", database->message);
    sqlite3_busy_timeout(database->sqlite, 200);

    /* Closing would fold a crashed daemon's log into the file, even one that is refused. */
    struct stat log;
    const char *log_path = sqlite3_filename_wal(sqlite3_db_filename(database->sqlite, "main"));
    if (log_path && stat(log_path, &log) == 0 && log.st_size > 0) {
        struct stat file;
        if (fstat(database->lock, &file) == 0 && file.st_size == 0)
            return REFUSE(why, EPROTO,
                          "is damaged: it is empty, but its -wal file is not; both were left "
                          "untouched: restore a backup, or move both away to start empty");
        sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    }

    int version = check(database, why);
    if (version < 0)
        return version;
    /* Rows are short, and a commit writes every page that it touches: small pages sync faster. */
    error = execute(database, "PRAGMA page_size=1024; PRAGMA journal_mode=WAL;"
                              "PRAGMA synchronous=FULL; PRAGMA temp_store=MEMORY");
    database->durable = true;
    sqlite3_stmt *unused;
    if (!error)
        error = errno_of(database, prepare(database, rollback_sql, &unused));
    if (error)
        return refuse_write(database, error, why);
    return (size_t)version < schema_version ? migrate(database, (size_t)version, why) : 0;
}

int database_open(const char *path, struct database **database, struct refusal *why)
{
    struct database *opened = calloc(1, sizeof(*opened));
    if (!opened)
        return REFUSE_NO_MEMORY(why);
    int error = lock_file(opened, path, why);
    if (!error)
        error = connect(opened, path, why);
    if (error)
        database_close(opened);
    else
        *database = opened;
    return error;
}

void database_accept(struct database *database)
{
    sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
}

void database_close(struct database *database)
{
    if (!database)
        return;
    for (size_t i = 0; i < database->statement_count; i++)
        sqlite3_finalize(database->statements[i].prepared);
    sqlite3_close(database->sqlite);
    /* Last, since closing any descriptor of the file drops SQLite's locks on it. */
    close_descriptor(&database->lock);
    free(database);
}
