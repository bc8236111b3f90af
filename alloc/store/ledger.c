#include "ledger.h"

#include "database.h"

#include <time.h>

/* Returns the month of a wall time, as 202612, and when it ends. */
static int month_of(int64_t wall, int64_t *end)
{
    time_t seconds = wall / SECOND;
    struct tm date;
    gmtime_r(&seconds, &date);
    struct tm next = {.tm_year = date.tm_year, .tm_mon = date.tm_mon + 1, .tm_mday = 1};
    *end = timegm(&next) * SECOND;
    return (date.tm_year + 1900) * 100 + date.tm_mon + 1;
}

typedef void month_fn(void *context, int month, uid_t uid, double gpu_seconds);

/* The length comes from the boot clock, so that setting the date bills nobody. */
static double split_by_month(const struct claim *claim, uid_t uid, struct moment now,
                             month_fn *take, void *context)
{
    double total = 0;
    for (int64_t from = MAX(now.wall - (now.boot - claim->since), 0), end; from < now.wall;
         from = end) {
        int month = month_of(from, &end);
        double part = (double)(MIN(end, now.wall) - from) / SECOND * claim->weight / WHOLE_GPU;
        take(context, month, uid, part);
        total += part;
    }
    return total;
}

static void book_month(void *database, int month, uid_t uid, double gpu_seconds)
{
    database_write(database,
                   "INSERT INTO usage VALUES (?, ?, ?3)"
                   " ON CONFLICT (month, uid) DO UPDATE SET gpu_seconds = gpu_seconds + ?3",
                   VALUES(INTEGER(month), INTEGER(uid), REAL(gpu_seconds)));
}

double ledger_book_claim(struct alloc *alloc, uid_t uid, const struct claim *claim,
                         struct moment now)
{
    return split_by_month(claim, uid, now, book_month, alloc->database);
}

void ledger_add_history(struct alloc *alloc, const struct session *session, enum end_reason reason,
                        double gpu_seconds, struct moment now)
{
    char gpus[GPU_LIST_SIZE];
    gpu_set_format(session_gpus(session), ' ', gpus);
    database_write(alloc->database, "INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                   VALUES(TEXT(session->id), INTEGER(session->owner.uid), TEXT(session->request),
                          TEXT(gpus), INTEGER(session->created), INTEGER(session->granted),
                          INTEGER(now.wall), REAL(gpu_seconds), TEXT(end_reason_name(reason))));
    database_write(alloc->database, "DELETE FROM history WHERE number <= last_insert_rowid() - ?",
                   VALUES(INTEGER(HISTORY_MAX)));
}

struct history_reader {
    uint64_t *last;
    past_session_fn *take;
    void *context;
};

static int take_history_row(void *context, sqlite3_stmt *row)
{
    const struct history_reader *reader = context;
    struct past_session session = {.uid = (uid_t)sqlite3_column_int64(row, 2),
                                   .created = sqlite3_column_int64(row, 5),
                                   .granted = sqlite3_column_int64(row, 6),
                                   .ended = sqlite3_column_int64(row, 7),
                                   .gpu_seconds = sqlite3_column_double(row, 8)};
    if (READ_TEXT(session.id, row, 1) || READ_TEXT(session.request, row, 3) ||
        READ_TEXT(session.gpus, row, 4) || READ_TEXT(session.reason, row, 9))
        return -ENOMEM;
    *reader->last = (uint64_t)sqlite3_column_int64(row, 0);
    reader->take(reader->context, &session);
    return 0;
}

int alloc_history(const struct alloc *alloc, uint64_t *last, unsigned limit, past_session_fn *take,
                  void *context)
{
    return database_read(alloc->database,
                         "SELECT * FROM history WHERE number > ? ORDER BY number LIMIT ?",
                         VALUES(INTEGER(*last), INTEGER(limit)), take_history_row,
                         &(struct history_reader){last, take, context});
}

/* Kept in order, so that a month and user is found by bisection. */
struct usage_table {
    struct monthly_use *rows;
    size_t count;
    int error;
};

static void add_use(void *context, int month, uid_t uid, double gpu_seconds)
{
    struct usage_table *table = context;
    size_t at = 0;
    for (size_t end = table->count; at < end;) {
        const struct monthly_use *middle = &table->rows[(at + end) / 2];
        if (middle->month < month || (middle->month == month && middle->uid < uid))
            at = (at + end) / 2 + 1;
        else
            end = (at + end) / 2;
    }
    if (at < table->count && table->rows[at].month == month && table->rows[at].uid == uid) {
        table->rows[at].gpu_seconds += gpu_seconds;
        return;
    }
    struct monthly_use *rows = reallocarray(table->rows, table->count + 1, sizeof(*rows));
    if (!rows) {
        table->error = -ENOMEM;
        return;
    }
    memmove(rows + at + 1, rows + at, (table->count++ - at) * sizeof(*rows));
    rows[at] = (struct monthly_use){month, uid, gpu_seconds};
    table->rows = rows;
}

static int take_usage_row(void *table, sqlite3_stmt *row)
{
    add_use(table, sqlite3_column_int(row, 0), (uid_t)sqlite3_column_int64(row, 1),
            sqlite3_column_double(row, 2));
    return 0;
}

int alloc_usage(const struct alloc *alloc, struct moment now, struct monthly_use **rows,
                size_t *count)
{
    struct usage_table table = {0};
    int error = database_read(alloc->database, "SELECT * FROM usage ORDER BY month, uid", NULL,
                              take_usage_row, &table);
    for (size_t s = 0; s < alloc->session_count; s++) {
        const struct session *session = alloc->by_key[s];
        for (size_t i = 0; i < session->claim_count; i++)
            split_by_month(&session->claims[i], session->owner.uid, now, add_use, &table);
    }
    if (error || table.error) {
        free(table.rows);
        return error ? error : table.error;
    }
    *rows = table.rows;
    *count = table.count;
    return 0;
}
