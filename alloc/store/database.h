/* The SQLite file: opening it safely, and transactions that remember their first error.
 * Unless said otherwise, functions return 0, -ENOSPC, -ENOMEM or -EIO, and -EINPROGRESS if another
 * connection is writing. A connection is for one thread at a time. */
#pragma once

#include "refusal.h"

#include <sqlite3.h>
#include <stdbool.h>

enum { APPLICATION_ID = 0x67707566 /* "gpuf" */, STATEMENTS_MAX = 50 };

struct database {
    sqlite3 *sqlite;
    int lock;
    size_t version;    /* of the format, as last committed */
    int log_pages;     /* after the last commit */
    bool is_in_doubt;  /* the log may hold a commit that was reported as failed */
    int error;         /* the first one of this transaction */
    char message[200]; /* SQLite's words for the last one */
    size_t statement_count;
    struct prepared {
        const void *table;
        const char *sql;
        sqlite3_stmt *statement;
    } statements[STATEMENTS_MAX];
};

/* schema.c. Step N takes a database from version N to N + 1; version 0 is the empty file. A step
 * that is released never changes: add another, and a fixture of the new version to the tests. */
extern const char *const schema_steps[];
extern const size_t schema_version;

/* open.c */

/* Creates the file if it is missing or empty. The errors are those of alloc_open(). */
int database_open(struct database *database, const char *path, struct refusal *why);
/* Until this call the file stays as it was found. It commits the migration if there is room, so
 * that a daemon also starts on a full disk. */
void database_accept(struct database *database);
/* Another connection to a file that this process has open, for any one thread. */
int database_open_reader(struct database *database, const char *path);
/* A second connection to an open database, for the calls that wait for the disk. */
int database_open_beside(struct database *database, const char *path, struct refusal *why);
/* Has its closing leave the log as it is. */
void database_keep_log(struct database *database);
/* Also after a failed opening. */
void database_close(struct database *database);

/* database.c */

/* Turns SQLite's result into an errno, and keeps its words. */
int database_errno(struct database *database, int result);
int database_execute(struct database *database, const char *sql);
/* Returns `error`, with a sentence made from those words. */
int database_refuse_write(const struct database *database, int error, struct refusal *why);

/* A commit survives a crash at once, and a power cut after database_sync(). Only the first one in
 * a new log, or the first after a checkpoint, waits for a sync, that of the log's header. While the
 * file has an older format, each transaction begins with the migration. */
void database_begin(struct database *database);
/* Rolls back on failure. The commit may then still come to life after a crash, for as long as
 * `is_in_doubt` is set: until the next one takes its place in the log. */
int database_commit(struct database *database, struct refusal *why);
/* A commit that changes nothing, and so migrates nothing. */
int database_touch(struct database *database, struct refusal *why);
int database_sync(struct database *database, struct refusal *why);
/* Copies the log into the file, and syncs both. -EINPROGRESS: a reader still needs part of it. */
int database_checkpoint(struct database *database, struct refusal *why);

/* Statements are prepared once, and found again by the address of their text, which must be a
 * constant. `numbers` has one entry for each parameter, or is NULL. */
#define NUMBERS(...) ((const int64_t[]){__VA_ARGS__})

/* Runs a statement inside a transaction, unless an earlier one failed. */
void database_write(struct database *database, const char *sql, const int64_t *numbers);

/* Calls `take` for each row. Its first result that is not 0 stops that, and is returned. */
typedef int row_fn(void *context, sqlite3_stmt *row);
int database_read(struct database *database, const char *sql, const int64_t *numbers, row_fn *take,
                  void *context);

/* For columns.c: the two halves of database_read(). `table` is NULL or tells equal texts apart. */
sqlite3_stmt *database_find(const struct database *database, const void *table, const char *sql);
int database_prepare(struct database *database, const void *table, const char *sql,
                     const char *full_text, sqlite3_stmt **statement);
int database_run(struct database *database, sqlite3_stmt *statement, const int64_t *numbers,
                 row_fn *take, void *context);
