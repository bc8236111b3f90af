/* Statements and transactions. */
#include "database_parts.h"
#include "schema.h"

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
    int error = database_errno(database, result);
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

/* Prepared before a transaction begins, so that it works when memory has run out. */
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
    sqlite3_stmt *unused;
    if (!database->error)
        database->error = database_errno(database, prepare(database, rollback_sql, &unused));
    if (!database->error && durable != database->durable)
        database->error = database_execute(database, durable ? "PRAGMA synchronous=FULL"
                                                             : "PRAGMA synchronous=NORMAL");
    if (!database->error)
        database->durable = durable;
    database_write(database, "BEGIN IMMEDIATE", NULL);
}

int database_refuse_write(const struct database *database, int error, struct refusal *why)
{
    return REFUSE(why, -error, "the state database cannot be written (%s); tell an admin",
                  database->message);
}

void database_write_version(struct database *database)
{
    char sql[96];
    (void)snprintf(sql, sizeof(sql), "PRAGMA application_id=%d; PRAGMA user_version=%zu",
                   APPLICATION_ID, schema_version);
    if (!database->error)
        database->error = database_execute(database, sql);
}

int database_try_commit(struct database *database, struct refusal *why)
{
    bool reaches_commit = !database->error;
    database_write(database, "COMMIT", NULL);
    if (reaches_commit)
        database->is_in_doubt = database->error != 0;
    if (!database->error)
        return 0;
    int error = database_refuse_write(database, database->error, why);
    (void)roll_back(database);
    return error;
}

/* A commit whose sync failed may be whole in the log, and a crash would bring it to life. The next
 * commit takes its place there, so make one that changes nothing. */
static int settle_doubt(struct database *database, struct refusal *why)
{
    database_begin(database, true);
    database_write_version(database);
    return database_try_commit(database, why);
}

int database_commit(struct database *database, struct refusal *why)
{
    struct refusal unused;
    int error = database_try_commit(database, why);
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
    int error = database_errno(database, result & 0xff);
    return error ? database_refuse_write(database, error, why) : 0;
}
