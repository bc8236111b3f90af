/* Statements and transactions. */
#include "database.h"

#include "frames.h"

#include <assert.h>

int database_errno(struct database *database, int result)
{
    if (result == SQLITE_OK || result == SQLITE_DONE || result == SQLITE_ROW)
        return 0;
    int cause = result == SQLITE_IOERR ? sqlite3_system_errno(database->sqlite) : 0;
    SET_TEXT(database->message, sqlite3_errcode(database->sqlite) == result
                                    ? sqlite3_errmsg(database->sqlite)
                                    : sqlite3_errstr(result));
    if (result == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT)
        return -ENOSPC;
    if (result == SQLITE_BUSY)
        return -EINPROGRESS;
    return result == SQLITE_NOMEM ? -ENOMEM : -EIO;
}

int database_execute(struct database *database, const char *sql)
{
    return database_errno(database, sqlite3_exec(database->sqlite, sql, NULL, NULL, NULL));
}

sqlite3_stmt *database_find(const struct database *database, const void *table, const char *sql)
{
    for (size_t i = 0; i < database->statement_count; i++)
        if (database->statements[i].table == table && database->statements[i].sql == sql)
            return database->statements[i].statement;
    return NULL;
}

int database_prepare(struct database *database, const void *table, const char *sql,
                     const char *full_text, sqlite3_stmt **statement)
{
    if ((*statement = database_find(database, table, sql)))
        return 0;
    assert(database->statement_count < STATEMENTS_MAX);
    int result = sqlite3_prepare_v3(database->sqlite, full_text, -1, SQLITE_PREPARE_PERSISTENT,
                                    statement, NULL);
    if (result == SQLITE_OK)
        database->statements[database->statement_count++] =
            (struct prepared){table, sql, *statement};
    return database_errno(database, result);
}

int database_run(struct database *database, sqlite3_stmt *statement, const int64_t *numbers,
                 row_fn *take, void *context)
{
    for (int i = 0; numbers && i < sqlite3_bind_parameter_count(statement); i++)
        sqlite3_bind_int64(statement, i + 1, numbers[i]);
    int result, stop = 0;
    while (!stop && (result = sqlite3_step(statement)) == SQLITE_ROW)
        stop = take ? take(context, statement) : 0;
    int error = database_errno(database, result);
    sqlite3_reset(statement);
    return stop ? stop : error;
}

int database_read(struct database *database, const char *sql, const int64_t *numbers, row_fn *take,
                  void *context)
{
    sqlite3_stmt *statement;
    int error = database_prepare(database, NULL, sql, sql, &statement);
    return error ? error : database_run(database, statement, numbers, take, context);
}

void database_write(struct database *database, const char *sql, const int64_t *numbers)
{
    if (!database->error)
        database->error = database_read(database, sql, numbers, NULL, NULL);
}

/* Prepared before a transaction begins, so that it works when memory has run out. */
static const char rollback_sql[] = "ROLLBACK";

static int roll_back(struct database *database)
{
    return sqlite3_get_autocommit(database->sqlite)
               ? 0
               : database_read(database, rollback_sql, NULL, NULL, NULL);
}

static void write_version(struct database *database, size_t version)
{
    char sql[96];
    (void)snprintf(sql, sizeof(sql), "PRAGMA application_id=%d; PRAGMA user_version=%zu",
                   version ? APPLICATION_ID : 0, version);
    if (!database->error)
        database->error = database_execute(database, sql);
}

static void begin(struct database *database)
{
    /* The last rollback may itself have failed. */
    database->error = roll_back(database);
    sqlite3_stmt *unused;
    if (!database->error)
        database->error = database_prepare(database, NULL, rollback_sql, rollback_sql, &unused);
    database_write(database, "BEGIN IMMEDIATE", NULL);
}

void database_begin(struct database *database)
{
    begin(database);
    for (size_t step = database->version; step < schema_version && !database->error; step++)
        database->error = database_execute(database, schema_steps[step]);
    if (database->version < schema_version)
        write_version(database, schema_version);
}

int database_refuse_write(const struct database *database, int error, struct refusal *why)
{
    return REFUSE(why, -error, "the state database cannot be written (%s); tell an admin",
                  database->message);
}

static sqlite3_file *log_of(const struct database *database)
{
    sqlite3_file *log = NULL;
    (void)sqlite3_file_control(database->sqlite, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    return log && log->pMethods ? log : NULL;
}

static int commit(struct database *database, struct refusal *why)
{
    bool reaches_commit = !database->error;
    struct frames frames;
    frames_gather(&frames, log_of(database));
    database_write(database, "COMMIT", NULL);
    frames_done(&frames);
    assert(database->error || frames.size == 0);
    if (reaches_commit)
        database->is_in_doubt = database->error != 0;
    if (!database->error)
        return 0;
    int error = database_refuse_write(database, database->error, why);
    (void)roll_back(database);
    return error;
}

int database_commit(struct database *database, struct refusal *why)
{
    int error = commit(database, why);
    if (!error)
        database->version = schema_version;
    return error;
}

int database_touch(struct database *database, struct refusal *why)
{
    begin(database);
    write_version(database, database->version);
    return commit(database, why);
}

int database_sync(struct database *database, struct refusal *why)
{
    sqlite3_file *log = log_of(database);
    int result = log ? log->pMethods->xSync(log, SQLITE_SYNC_NORMAL) : SQLITE_IOERR;
    int error = database_errno(database, result & 0xff);
    return error ? database_refuse_write(database, error, why) : 0;
}

int database_checkpoint(struct database *database, struct refusal *why)
{
    int pages = 0, copied = 0;
    int result = sqlite3_wal_checkpoint_v2(database->sqlite, "main", SQLITE_CHECKPOINT_PASSIVE,
                                           &pages, &copied);
    int error = database_errno(database, !result && copied < pages ? SQLITE_BUSY : result);
    return error ? database_refuse_write(database, error, why) : 0;
}
