/* The SQLite file: opening it safely, and transactions that remember their first error. */
#pragma once

#include "refusal.h"

#include <sqlite3.h>
#include <stdbool.h>

struct database;

/* Creates the file if it is missing or empty. The errors are those of alloc_open(). */
int database_open(const char *path, struct database **database, struct refusal *why);
/* Lets closing write to the file. Until then a refused database stays as it was found. */
void database_accept(struct database *database);
/* Accepts NULL. */
void database_close(struct database *database);

struct value {
    enum { VALUE_INTEGER, VALUE_REAL, VALUE_TEXT } type;
    int64_t integer;
    double real;
    const char *text; /* NULL stores NULL */
};

#define INTEGER(x)                                                                                 \
    {                                                                                              \
        .type = VALUE_INTEGER, .integer = (int64_t)(x)                                             \
    }
#define REAL(x)                                                                                    \
    {                                                                                              \
        .type = VALUE_REAL, .real = (x)                                                            \
    }
#define TEXT(x)                                                                                    \
    {                                                                                              \
        .type = VALUE_TEXT, .text = (x)                                                            \
    }
#define VALUES(...) ((const struct value[]){__VA_ARGS__})

/* `sql` is a string constant, whose address is the key to its prepared statement. `values` has one
 * entry for each of its parameters. */

/* A commit that is not durable survives a crash at once, and a power cut after database_sync(). */
void database_begin(struct database *database, bool durable);
void database_write(struct database *database, const char *sql, const struct value *values);
/* Returns 0, or rolls back and returns -ENOSPC, -ENOMEM or -EIO. */
int database_commit(struct database *database, struct refusal *why);
/* Whether a failed commit could still come to life after a crash. database_sync() ends that. */
bool database_is_in_doubt(const struct database *database);
int database_sync(struct database *database, struct refusal *why);

/* Calls `take` for each row, and stops at the first result of it that is not 0 and returns that.
 * Otherwise returns 0, -ENOMEM or -EIO. */
typedef int row_fn(void *context, sqlite3_stmt *row);
int database_read(struct database *database, const char *sql, const struct value *values,
                  row_fn *take, void *context);

/* Copies a text column, or "" for NULL. Returns 0 or -ENOMEM. */
int column_text(sqlite3_stmt *row, int column, char *text, size_t size);
#define READ_TEXT(array, row, column) column_text(row, column, array, sizeof(array))
