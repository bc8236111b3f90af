#include "columns.h"

#include <math.h>

/* Stands for the text of a table's INSERT, where statements are found by their text's address. */
static const char insert[] = "INSERT";

static int64_t get_integer(enum member_type type, const void *member)
{
    switch (type) {
    case TYPE_BOOL:
        return *(const bool *)member;
    case TYPE_U16:
        return *(const uint16_t *)member;
    case TYPE_INT:
        return *(const int *)member;
    case TYPE_UNSIGNED:
        return *(const unsigned *)member;
    default:
        return *(const int64_t *)member;
    }
}

/* Returns false if the value does not fit. */
static bool set_integer(enum member_type type, void *member, int64_t value)
{
    if (type == TYPE_BOOL)
        *(bool *)member = value;
    else if (type == TYPE_U16)
        *(uint16_t *)member = (uint16_t)value;
    else if (type == TYPE_64)
        *(int64_t *)member = value;
    else
        *(unsigned *)member = (unsigned)value;
    return get_integer(type, member) == value;
}

/* Appends `format` for each column from `first` on, with commas between. It may name it twice. */
static void list_columns(sqlite3_str *sql, const struct table *table, size_t first,
                         const char *format)
{
    for (size_t i = first; i < table->count; i++) {
        sqlite3_str_appendall(sql, i > first ? ", " : "");
        sqlite3_str_appendf(sql, format, table->columns[i].name, table->columns[i].name);
    }
}

static char *compose(const struct table *table, const char *clauses)
{
    sqlite3_str *sql = sqlite3_str_new(NULL);
    if (clauses != insert) {
        sqlite3_str_appendall(sql, "SELECT ");
        list_columns(sql, table, 0, "%s");
        sqlite3_str_appendf(sql, " FROM %s %s", table->name, clauses);
        return sqlite3_str_finish(sql);
    }
    sqlite3_str_appendf(sql, "INSERT INTO %s (", table->name);
    list_columns(sql, table, 0, "%s");
    sqlite3_str_appendall(sql, ") VALUES (");
    list_columns(sql, table, 0, "?");
    sqlite3_str_appendall(sql, ")");
    if (table->is_updated) {
        sqlite3_str_appendf(sql, " ON CONFLICT (%s) DO UPDATE SET ", table->columns[0].name);
        list_columns(sql, table, 1, "%s = excluded.%s");
    }
    return sqlite3_str_finish(sql);
}

static int prepare(struct database *database, const struct table *table, const char *clauses,
                   sqlite3_stmt **statement)
{
    if ((*statement = database_find(database, table, clauses)))
        return 0;
    char *sql = compose(table, clauses);
    int error = sql ? database_prepare(database, table, clauses, sql, statement)
                    : database_errno(database, SQLITE_NOMEM);
    sqlite3_free(sql);
    return error;
}

/* None of these binds copies anything, so none can fail. */
void table_put(struct database *database, const struct table *table, const void *row)
{
    sqlite3_stmt *statement;
    if (database->error || (database->error = prepare(database, table, insert, &statement)))
        return;
    for (int i = 0; i < (int)table->count; i++) {
        enum member_type type = table->columns[i].type;
        const void *member = (const char *)row + table->columns[i].offset;
        if (type == TYPE_TEXT)
            sqlite3_bind_text(statement, i + 1, member, -1, SQLITE_STATIC);
        else if (type == TYPE_REAL)
            sqlite3_bind_double(statement, i + 1, *(const double *)member);
        else
            sqlite3_bind_int64(statement, i + 1, get_integer(type, member));
    }
    database->error = database_run(database, statement, NULL, NULL, NULL);
}

static int read_column(sqlite3_stmt *statement, int index, const struct column *column, void *row)
{
    void *member = (char *)row + column->offset;
    if (column->type == TYPE_REAL) {
        bool is_null = sqlite3_column_type(statement, index) == SQLITE_NULL;
        *(double *)member = is_null ? NAN : sqlite3_column_double(statement, index);
        return 0;
    }
    if (column->type != TYPE_TEXT)
        return set_integer(column->type, member, sqlite3_column_int64(statement, index)) ? 0
                                                                                         : -EPROTO;
    bool is_null = sqlite3_column_type(statement, index) == SQLITE_NULL;
    const char *text = is_null ? "" : (const char *)sqlite3_column_text(statement, index);
    if (text)
        *(char *)mempcpy(member, text, strnlen(text, column->size - 1)) = '\0';
    return text ? 0 : -ENOMEM;
}

struct reader {
    const struct table *table;
    void *row;
    int (*take)(void *context, void *row);
    void *context;
};

static int read_row(void *context, sqlite3_stmt *statement)
{
    const struct reader *reader = context;
    int error = 0;
    for (int i = 0; !error && i < (int)reader->table->count; i++)
        error = read_column(statement, i, &reader->table->columns[i], reader->row);
    return error || !reader->take ? error : reader->take(reader->context, reader->row);
}

int table_read(struct database *database, const struct table *table, const char *clauses,
               const int64_t *numbers, void *row, int (*take)(void *context, void *row),
               void *context)
{
    sqlite3_stmt *statement;
    int error = prepare(database, table, clauses, &statement);
    return error ? error
                 : database_run(database, statement, numbers, read_row,
                                &(struct reader){table, row, take, context});
}
