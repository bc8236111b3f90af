/* What was measured of the holders and their GPUs, kept for the next daemon. It has a table of its
 * own, so that it costs a grant or a release nothing. */
#include "columns.h"
#include "store.h"

/* Measurements are stored this often, and a shorter idle spell is not worth storing. */
#define INTERVAL MINUTE
/* A job may have worked while no daemon looked, so after a longer gap nothing counts as idle. */
#define LONGEST_GAP (5 * MINUTE)

struct measurement {
    uint64_t session;
    struct job_record job;
};

static const struct column columns[] = {
    COLUMN("session", struct measurement, session),
    COLUMN("utilization_average", struct measurement, job.utilization.average),
    COLUMN("utilization_peak", struct measurement, job.utilization.peak),
    COLUMN("utilization_seconds", struct measurement, job.utilization.seconds),
    COLUMN("memory_average", struct measurement, job.memory.average),
    COLUMN("memory_peak", struct measurement, job.memory.peak),
    COLUMN("memory_seconds", struct measurement, job.memory.seconds),
    COLUMN("idle", struct measurement, job.idle),
};

static const struct table measurements = {"measurements", columns, COUNT_OF(columns), false};

static int64_t worth_storing(int64_t idle)
{
    return idle >= INTERVAL ? idle : 0;
}

/* The end of a stored spell is written at once, or a crash would bring the spell back. */
void store_note_idle(struct store *store, int64_t *idle, int64_t value)
{
    if (value < worth_storing(*idle))
        store->measurements_due = 0;
    *idle = value;
}

void store_put_measurements(struct store *store)
{
    struct database *database = &store->files->database;
    database_write(database, "DELETE FROM measurements", NULL);
    FOR_EACH_HOLDER(holder, store->host) {
        struct measurement row = {holder->key, holder->job};
        row.job.idle = worth_storing(row.job.idle);
        if (!isnan(row.job.utilization.average) || !isnan(row.job.memory.average))
            table_put(database, &measurements, &row);
    }
    FOR_EACH_GPU(number, store->host->known)
        database_write(database, "UPDATE gpus SET idle = ?1 WHERE number = ?2 AND idle != ?1",
                       NUMBERS(worth_storing(store->host->gpus[number]->idle), number));
}

void store_keep_measurements(struct store *store, struct moment now)
{
    struct refusal unused;
    if (now.boot < store->measurements_due || TAILQ_EMPTY(&store->host->holders))
        return;
    store_begin(store);
    store_put_measurements(store);
    if (store_commit(store, now, &unused) != -EINPROGRESS)
        store->measurements_due = now.boot + INTERVAL;
}

/* Sessions may have ended since the rows were written. */
static int take_measurement(void *host, void *stored)
{
    const struct measurement *row = stored;
    struct session *session = host_session(host, row->session);
    if (session) {
        session->job.utilization = row->job.utilization;
        session->job.memory = row->job.memory;
        session->job.idle = row->job.idle;
    }
    return row->job.idle >= 0 ? 0 : -EPROTO;
}

static int take_idle_gpu(void *context, sqlite3_stmt *row)
{
    struct host *host = context;
    host->gpus[sqlite3_column_int(row, 0)]->idle = sqlite3_column_int64(row, 1);
    return 0;
}

int store_load_measurements(struct store *store, struct moment now)
{
    struct database *database = &store->files->database;
    struct host *host = store->host;
    int error = table_read(database, &measurements, "", NULL,
                           &(struct measurement){.job = UNKNOWN_JOB}, take_measurement, host);
    bool is_recent = !host->session_count || now.wall - store->record.written.wall <= LONGEST_GAP;
    store->measurements_due = is_recent ? now.boot + INTERVAL : 0;
    if (!error && is_recent)
        return database_read(database, "SELECT number, idle FROM gpus WHERE idle > 0", NULL,
                             take_idle_gpu, host);
    FOR_EACH_HOLDER(holder, host)
        holder->job.idle = 0;
    return error;
}
