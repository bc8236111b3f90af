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
