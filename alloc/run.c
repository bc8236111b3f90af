/* Running the scheduler, and everything else that is due by the clock. */
#include "internal.h"

/* How often the database is told the time while sessions exist; see struct host_record. */
#define HEARTBEAT (10 * MINUTE)

/* After a failure the other sessions get another pass. Past either limit the fault is taken to be
 * the disk's, and the rest of the run tries to write nothing. */
enum { FAILED_COMMITS_MAX = 2, FAILED_PASSES_MAX = 64 };

int decide_after_scans(struct alloc *alloc, const struct host_view *view, struct moment now,
                       struct decisions *decisions, struct refusal *why)
{
    const struct host *host = &alloc->host;
    for (struct gpu_set scanned = {0};; decisions_done(decisions)) {
        if (schedule(view, now, decisions) < 0)
            return REFUSE_NO_MEMORY(why);
        struct gpu_set gpus = gpu_set_minus(decisions->gpus_to_scan, scanned);
        struct gpu_set was_busy = host->busy;
        if (gpu_set_empty(gpus) || !alloc->hooks.scan)
            return 0;
        alloc->hooks.scan(alloc->hooks.scan_context, gpus);
        scanned = gpu_set_or(scanned, gpus);
        /* The usual case: these GPUs had no foreign process, and still have none. */
        if (memcmp(&was_busy, &host->busy, sizeof(was_busy)) == 0 &&
            gpu_set_empty(gpu_set_and(gpus, host->busy)))
            return 0;
    }
}

/* Keeps the sessions whose change failed out of the next passes, so that others can go on.
 * Returns whether it was the commit that failed. */
static bool postpone(struct calendar *calendar, const struct decisions *decisions,
                     struct moment now)
{
    bool any_was_refused = false;
    for (size_t i = 0; i < decisions->change_count; i++)
        any_was_refused |= decisions->changes[i].was_refused;
    for (size_t i = 0; i < decisions->change_count; i++) {
        const struct change *change = &decisions->changes[i];
        if (change->was_refused || !any_was_refused)
            change->session->retry_at = now.boot + RETRY_PAUSE;
        /* A waiter is marked as over, so that it cannot be granted before the retry. A holder is
         * not, since its owner may still renew the lease. */
        if (change->kind == CHANGE_ENDED && change->session->waiter) {
            change->session->end_reason = change->next.end_reason;
            calendar->queue_due = calendar->deadlines_due = 0;
        }
    }
    return !any_was_refused;
}

static int64_t scheduler_due(const struct host *host)
{
    return MIN(host->calendar.queue_due, host->calendar.deadlines_due);
}

static int run_scheduler(struct alloc *alloc, struct moment now, struct refusal *why)
{
    struct calendar *calendar = &alloc->host.calendar;
    struct refusal later;
    int first_error = 0;
    for (unsigned failures = 0, failed_commits = 0; scheduler_due(&alloc->host) <= now.boot;) {
        bool gives_up = failures >= FAILED_PASSES_MAX || failed_commits >= FAILED_COMMITS_MAX;
        struct host_view view = {&alloc->host, .cannot_write = gives_up};
        struct decisions decisions;
        struct refusal *cause = first_error ? &later : why;
        int error = decide_after_scans(alloc, &view, now, &decisions, cause);
        if (error) {
            calendar->queue_due = MAX(calendar->queue_due, now.boot + RETRY_PAUSE);
            calendar->deadlines_due = MAX(calendar->deadlines_due, now.boot + RETRY_PAUSE);
        } else if ((error = apply(alloc, &decisions, now, cause))) {
            failed_commits += postpone(calendar, &decisions, now);
            failures++;
        }
        decisions_done(&decisions);
        first_error = first_error ? first_error : error;
    }
    return first_error;
}

static int64_t heartbeat_due(const struct alloc *alloc)
{
    return alloc->host.session_count > 0 ? alloc->store.record.written.boot + HEARTBEAT : NEVER;
}

static int keep_durable(struct alloc *alloc, struct moment now, struct refusal *why)
{
    struct store *store = &alloc->store;
    if (heartbeat_due(alloc) <= now.boot) {
        store->record.written = now; /* a failed beat is not worth repeating */
        store_begin(store, true);
        return store_commit(store, now, why);
    }
    if (store->sync_due > now.boot)
        return 0;
    int error = database_sync(&store->database, why);
    store->sync_due = error ? now.boot + RETRY_PAUSE : NEVER;
    return error;
}

int alloc_run(struct alloc *alloc, struct moment now, struct refusal *why)
{
    struct refusal later;
    int error = run_scheduler(alloc, now, why);
    int sync_error = keep_durable(alloc, now, error ? &later : why);
    return error ? error : sync_error;
}

int64_t alloc_next_due(const struct alloc *alloc)
{
    return MIN(scheduler_due(&alloc->host), MIN(alloc->store.sync_due, heartbeat_due(alloc)));
}
