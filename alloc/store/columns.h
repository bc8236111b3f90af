/* Tables whose rows are structs. One list of columns serves writing and reading. */
#pragma once

#include "database.h"

#include <stddef.h>

enum member_type { TYPE_BOOL, TYPE_U16, TYPE_INT, TYPE_UNSIGNED, TYPE_64, TYPE_REAL, TYPE_TEXT };

struct column {
    const char *name;
    enum member_type type;
    size_t offset, size;
};

/* Text is an array of char, and NULL reads as empty. NAN is stored as NULL. */
/* clang-format off */
#define COLUMN(name, row, member)                                                                  \
    {name,                                                                                         \
     _Generic(((row *)0)->member, bool: TYPE_BOOL, uint16_t: TYPE_U16, int: TYPE_INT,              \
              unsigned: TYPE_UNSIGNED, int64_t: TYPE_64, uint64_t: TYPE_64, double: TYPE_REAL,     \
              char *: TYPE_TEXT),                                                                  \
     offsetof(row, member), sizeof(((row *)0)->member)}
/* clang-format on */

struct table {
    const char *name;
    const struct column *columns;
    size_t count;
    /* Whether a row replaces one with the same first column. If not, the schema refuses it. */
    bool is_updated;
};

/* Inside a transaction, as database_write(). */
void table_put(struct database *database, const struct table *table, const void *row);

/* Reads each row into `row` and calls `take`, as database_read(). `clauses` follows the table's
 * name. -EPROTO: a number does not fit its member. */
int table_read(struct database *database, const struct table *table, const char *clauses,
               const int64_t *numbers, void *row, int (*take)(void *context, void *row),
               void *context);
