/* What database.c and database_open.c share. */
#pragma once

#include "database.h"

enum { STATEMENTS_MAX = 40 };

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

/* Both return 0, -ENOSPC, -ENOMEM or -EIO, and keep SQLite's words for it in `message`. */
int database_errno(struct database *database, int result);
int database_execute(struct database *database, const char *sql);

/* Returns `error`, with a sentence made from `message`. */
int database_refuse_write(const struct database *database, int error, struct refusal *why);

/* Inside a transaction: marks the file as gpufs's, in the current format. */
void database_write_version(struct database *database);

/* database_commit() for a migration. What that does after a failure would mark the file as
 * migrated. */
int database_try_commit(struct database *database, struct refusal *why);
