/* Statements and transactions. */
#include "database.h"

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

static void write_version(struct database *database)
{
    char sql[96];
    (void)snprintf(sql, sizeof(sql), "PRAGMA application_id=%d; PRAGMA user_version=%zu",
                   APPLICATION_ID, schema_version);
    if (!database->error)
        database->error = database_execute(database, sql);
}

void database_begin(struct database *database, bool durable)
{
    /* The last rollback may itself have failed. */
    database->error = roll_back(database);
    sqlite3_stmt *unused;
    if (!database->error)
        database->error = database_prepare(database, NULL, rollback_sql, rollback_sql, &unused);
    if (!database->error && durable != database->durable)
        database->error = database_execute(database, durable ? "PRAGMA synchronous=FULL"
                                                             : "PRAGMA synchronous=NORMAL");
    if (!database->error)
        database->durable = durable;
    database_write(database, "BEGIN IMMEDIATE", NULL);
    for (size_t step = database->version; step < schema_version && !database->error; step++)
        database->error = database_execute(database, schema_steps[step]);
    if (database->version < schema_version)
        write_version(database);
}

int database_refuse_write(const struct database *database, int error, struct refusal *why)
{
    return REFUSE(why, -error, "the state database cannot be written (%s); tell an admin",
                  database->message);
}

int database_commit(struct database *database, struct refusal *why)
{
    bool reaches_commit = !database->error;
    database_write(database, "COMMIT", NULL);
    if (reaches_commit)
        database->is_in_doubt = database->error != 0;
    if (!database->error) {
        database->version = schema_version;
        return 0;
    }
    int error = database_refuse_write(database, database->error, why);
    (void)roll_back(database);
    return error;
}

int database_sync(struct database *database, struct refusal *why)
{
    /* A commit whose sync failed may be whole in the log, and a crash would bring it to life. The
     * next commit takes its place there, so make one that changes nothing. */
    if (database->is_in_doubt) {
        database_begin(database, true);
        write_version(database);
        return database_commit(database, why);
    }
    sqlite3_file *log = NULL;
    int result = sqlite3_file_control(database->sqlite, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    if (result == SQLITE_OK && log && log->pMethods)
        result = log->pMethods->xSync(log, SQLITE_SYNC_NORMAL);
    int error = database_errno(database, result & 0xff);
    return error ? database_refuse_write(database, error, why) : 0;
}
