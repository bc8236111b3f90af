/* The record of past use: each ended session, and each user's GPU time by month. */
#include "alloc.h"
#include "array.h"
#include "columns.h"
#include "store.h"

#include <math.h>

static const struct column history_columns[] = {
    COLUMN("number", struct past_session, number),
    COLUMN("id", struct past_session, id),
    COLUMN("uid", struct past_session, uid),
    COLUMN("request", struct past_session, request),
    COLUMN("gpus", struct past_session, gpus),
    COLUMN("created", struct past_session, created),
    COLUMN("granted", struct past_session, granted),
    COLUMN("ended", struct past_session, ended),
    COLUMN("gpu_seconds", struct past_session, gpu_seconds),
    COLUMN("reason", struct past_session, reason),
    COLUMN("command", struct past_session, job.command),
    COLUMN("coalesce(exit_status, -1)", struct past_session, job.exit_status),
    COLUMN("utilization_percent", struct past_session, job.utilization.average),
    COLUMN("memory_peak_bytes", struct past_session, job.memory.peak),
};

enum { HISTORY_TABLE_COLUMNS = 10 };

static const struct column job_columns[] = {
    COLUMN("number", struct past_session, number),
    COLUMN("command", struct past_session, job.command),
    COLUMN("exit_status", struct past_session, job.exit_status),
    COLUMN("utilization_percent", struct past_session, job.utilization.average),
    COLUMN("memory_peak_bytes", struct past_session, job.memory.peak),
};

static const struct column usage_columns[] = {
    COLUMN("month", struct monthly_use, month),
    COLUMN("uid", struct monthly_use, uid),
    COLUMN("gpu_seconds", struct monthly_use, gpu_seconds),
};

struct live_claim {
    uid_t uid;
    struct claim claim;
};

static const struct column live_columns[] = {
    COLUMN("uid", struct live_claim, uid),
    COLUMN("weight", struct live_claim, claim.cost),
    COLUMN("since", struct live_claim, claim.since),
};

static const struct table live = {"claims JOIN sessions ON key = session", live_columns,
                                  COUNT_OF(live_columns), false};
static const struct table history = {"history LEFT JOIN past_jobs USING (number)", history_columns,
                                     COUNT_OF(history_columns), false};
/* A full disk can keep the file in that format. */
static const struct table history_of_version_1 = {"history", history_columns, HISTORY_TABLE_COLUMNS,
                                                  false};
/* Without its number, which SQLite gives. */
static const struct table new_history = {"history", history_columns + 1, HISTORY_TABLE_COLUMNS - 1,
                                         false};
static const struct table jobs = {"past_jobs", job_columns, COUNT_OF(job_columns), true};
static const struct table usage = {"usage", usage_columns, COUNT_OF(usage_columns), false};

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

/* Gives `take` the claim's use up to now, as a struct monthly_use for each month, and returns the
 * total. The length comes from the boot clock, so that setting the date bills nobody. */
static double split_by_month(const struct claim *claim, uid_t uid, struct moment now,
                             int (*take)(void *context, void *use), void *context)
{
    double total = 0;
    for (int64_t from = MAX(wall_time_of(claim->since, now), 0), end;
         from < now.wall && claim->cost > 0; from = end) {
        struct monthly_use use = {.month = month_of(from, &end), .uid = uid};
        use.gpu_seconds = (double)(MIN(end, now.wall) - from) / SECOND * claim->cost / WHOLE_GPU;
        take(context, &use);
        total += use.gpu_seconds;
    }
    return total;
}

/* Parameters are integers, so the seconds are passed as nanoseconds. */
static int charge_month(void *database, void *row)
{
    const struct monthly_use *use = row;
    database_write(database,
                   "INSERT INTO usage (month, uid, gpu_seconds) VALUES (?, ?, ? / 1e9) ON CONFLICT"
                   " (month, uid) DO UPDATE SET gpu_seconds = gpu_seconds + excluded.gpu_seconds",
                   NUMBERS(use->month, use->uid, llround(use->gpu_seconds * 1e9)));
    return 0;
}

double ledger_charge_claim(struct store *store, uid_t uid, const struct claim *claim,
                           struct moment now)
{
    return split_by_month(claim, uid, now, charge_month, &store->files->database);
}

void ledger_add_history(struct store *store, const struct session *session, struct moment now)
{
    struct past_session past = {.uid = session->owner.uid,
                                .created = session->created,
                                .granted = session->granted,
                                .ended = now.wall,
                                .gpu_seconds = session->gpu_seconds,
                                .job = session->job};
    SET_TEXT(past.id, session->id);
    SET_TEXT(past.request, session->request ? session->request : "");
    SET_TEXT(past.reason, end_reason_name(session->end_reason));
    gpu_set_format(session_gpus(session), ' ', past.gpus);
    table_put(&store->files->database, &new_history, &past);
    past.number = (uint64_t)sqlite3_last_insert_rowid(store->files->database.sqlite);
    if (*past.job.command || past.job.exit_status >= 0 || !isnan(past.job.utilization.average) ||
        !isnan(past.job.memory.peak))
        table_put(&store->files->database, &jobs, &past);
    int64_t too_old = (int64_t)past.number - HISTORY_MAX;
    if (too_old > 0)
        database_write(&store->files->database, "DELETE FROM history WHERE number <= ?",
                       NUMBERS(too_old));
}

struct sought {
    const char *id, *request;
    int64_t since;
    bool is_found;
};

static int stop_at_sought(void *context, void *row)
{
    struct sought *sought = context;
    const struct past_session *past = row;
    if (past->ended < sought->since)
        return 1;
    sought->is_found = !strcmp(past->id, sought->id) && !strcmp(past->request, sought->request);
    return sought->is_found;
}

/* This runs on the loop, so SQLite passes over the rows of other processes, and only so many. */
int ledger_has_cancelled(struct store *store, const char *id, const char *request, pid_t pid,
                         int64_t since)
{
    struct sought sought = {id, request, since};
    int result =
        table_read(&store->files->database, &history_of_version_1,
                   "WHERE number > (SELECT max(number) FROM history) - 20000 AND (ended <"
                   " ? OR reason = 'cancelled' AND instr(request, '=' || ?))"
                   " ORDER BY number DESC",
                   NUMBERS(since, pid), &(struct past_session){0}, stop_at_sought, &sought);
    return result < 0 ? result : sought.is_found;
}

static const struct table *history_of(const struct database *reader)
{
    return reader->version == 1 ? &history_of_version_1 : &history;
}

int alloc_history(const char *state_path, uint64_t after, unsigned limit,
                  int (*take)(void *context, void *past_session), void *context)
{
    struct database reader;
    int error = database_open_reader(&reader, state_path);
    if (!error)
        error = table_read(&reader, history_of(&reader), "WHERE number > ? ORDER BY number LIMIT ?",
                           NUMBERS((int64_t)after, limit),
                           &(struct past_session){.job = UNKNOWN_JOB}, take, context);
    database_close(&reader);
    return error;
}

struct recent {
    int64_t since;
    int (*take)(void *context, void *past_session);
    void *context;
    size_t taken;
    bool has_seen_older;
};

static int take_if_recent(void *context, void *row)
{
    struct recent *recent = context;
    if (((const struct past_session *)row)->ended <= recent->since) {
        recent->has_seen_older = true;
        return 0;
    }
    recent->taken++;
    return recent->take(recent->context, row);
}

/* In pieces, since a long read holds up checkpoints. Rows are in the order of their ends
 * unless the date was set back, so it takes a whole piece of older ones to stop. */
int alloc_history_since(const char *state_path, int64_t since, bool *is_whole,
                        int (*take)(void *context, void *past_session), void *context)
{
    struct database reader;
    struct recent recent = {since, take, context, .taken = 1};
    struct past_session row = {.number = INT64_MAX, .job = UNKNOWN_JOB};
    int error = database_open_reader(&reader, state_path);
    while (!error && recent.taken > 0) {
        recent.taken = 0;
        error = table_read(&reader, history_of(&reader),
                           "WHERE number < ? ORDER BY number DESC LIMIT 5000",
                           NUMBERS((int64_t)row.number), &row, take_if_recent, &recent);
    }
    database_close(&reader);
    *is_whole = recent.has_seen_older || row.number == 1 || row.number == INT64_MAX;
    return error;
}

struct use_list {
    struct moment now;
    struct monthly_use *rows;
    size_t count;
    int error;
};

static int add_use(void *context, void *use)
{
    struct use_list *list = context;
    struct monthly_use *added = APPEND(list->rows, list->count);
    if (added)
        *added = *(const struct monthly_use *)use;
    else
        list->error = -ENOMEM;
    return list->error;
}

static int add_live_use(void *context, void *row)
{
    const struct live_claim *held = row;
    struct use_list *list = context;
    split_by_month(&held->claim, held->uid, list->now, add_use, list);
    return list->error;
}

/* In one transaction, or a claim that ends in between would count twice or not at all. */
static int read_uses(const char *state_path, struct use_list *list)
{
    struct database reader;
    int error = database_open_reader(&reader, state_path);
    if (!error)
        error = database_execute(&reader, "BEGIN");
    if (!error)
        error = table_read(&reader, &usage, "", NULL, &(struct monthly_use){0}, add_use, list);
    if (!error)
        error = table_read(&reader, &live, "", NULL, &(struct live_claim){0}, add_live_use, list);
    database_close(&reader);
    return error;
}

static int compare_uses(const void *a, const void *b)
{
    const struct monthly_use *first = a, *second = b;
    return first->month != second->month ? COMPARE(first->month, second->month)
                                         : COMPARE(first->uid, second->uid);
}

int alloc_usage(const char *state_path, struct moment now, struct monthly_use **rows, size_t *count)
{
    struct use_list list = {.now = now};
    int error = read_uses(state_path, &list);
    if (error) {
        free(list.rows);
        return error;
    }
    if (list.count > 1)
        qsort(list.rows, list.count, sizeof(*list.rows), compare_uses);
    *rows = list.rows;
    *count = 0;
    for (size_t i = 0; i < list.count; i++) {
        if (*count > 0 && compare_uses(&list.rows[*count - 1], &list.rows[i]) == 0)
            list.rows[*count - 1].gpu_seconds += list.rows[i].gpu_seconds;
        else
            list.rows[(*count)++] = list.rows[i];
    }
    return 0;
}
