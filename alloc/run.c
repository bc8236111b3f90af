/* Running the scheduler, and everything else that is due by the clock. */
#include "alloc/forecast/forecast.h"
#include "internal.h"

/* How often the database is told the time while sessions exist; see struct host_record. */
#define HEARTBEAT (10 * MINUTE)

/* After a failure the other sessions get another pass. Past either limit the fault is taken to be
 * the disk's, and the remaining passes try to write nothing. */
enum { FAILED_COMMITS_MAX = 2, FAILED_PASSES_MAX = 64 };

int decide_after_scans(struct alloc *alloc, const struct pass_input *view, struct moment now,
                       struct decisions *decisions, struct refusal *why)
{
    const struct host *host = &alloc->host;
    for (struct gpu_set scanned = {0};; decisions_done(decisions)) {
        if (schedule(view, now, decisions) < 0)
            return REFUSE_NO_MEMORY(why);
        struct gpu_set gpus = gpu_set_minus(decisions->gpus_to_scan, scanned);
        uint64_t findings = host->findings;
        if (gpu_set_empty(gpus) || !alloc->hooks.scan)
            return 0;
        alloc->hooks.scan(alloc->hooks.scan_context, gpus);
        scanned = gpu_set_or(scanned, gpus);
        /* The usual case: these GPUs are as they were, and have no foreign process. */
        if (findings == host->findings && !gpu_sets_meet(gpus, host->busy))
            return 0;
    }
}

/* Keeps the waiters whose change failed out of the next passes, so that others can go on. */
static void postpone(struct alloc *alloc, const struct decisions *decisions, struct moment now)
{
    bool any_was_refused = false;
    for (size_t i = 0; i < decisions->change_count; i++)
        any_was_refused |= decisions->changes[i].was_refused;
    for (size_t i = 0; i < decisions->change_count; i++) {
        const struct change *change = &decisions->changes[i];
        if (change->was_refused || !any_was_refused)
            change->session->retry_at = now.boot + RETRY_PAUSE;
        if (change->kind == CHANGE_ENDED)
            session_mark_over(&alloc->host, change->session, change->next.end_reason);
    }
    alloc->failed_passes++;
    alloc->failed_commits += !any_was_refused;
}

/* A reservation begins by the wall clock, and so is not among the other deadlines. */
static int64_t deadlines_due(const struct alloc *alloc, struct moment now)
{
    const struct session *first = TAILQ_FIRST(&alloc->host.reservations);
    while (first && !reservation_is_waiting_to_begin(first))
        first = TAILQ_NEXT(first, links.reservation);
    int64_t start = first ? boot_time_of(first->period.start, now) : NEVER;
    return MAX(MIN(host_next_deadline(&alloc->host), start), alloc->deadlines_retry_at);
}

static int run_pass(struct alloc *alloc, struct moment now, struct refusal *why)
{
    struct pass_input view = {&alloc->host,
                              .meets_deadlines = deadlines_due(alloc, now) <= now.boot,
                              .cannot_write = alloc->failed_passes >= FAILED_PASSES_MAX ||
                                              alloc->failed_commits >= FAILED_COMMITS_MAX};
    struct calendar *calendar = &alloc->host.calendar;
    struct decisions decisions;
    int error = decide_after_scans(alloc, &view, now, &decisions, why);
    bool is_decided = !error;
    if (is_decided)
        error = apply(alloc, &decisions, now, why);
    if (error == -EINPROGRESS && alloc_awaits_disk(alloc)) {
        error = 0;
    } else if (error && view.meets_deadlines) {
        alloc->deadlines_retry_at = now.boot + RETRY_PAUSE;
        /* A waiter whose time is over gives up its bookings all the same. */
        for (size_t i = 0; i < decisions.change_count; i++)
            queue_forget_bookings_of(&alloc->host, decisions.changes[i].session);
    } else if (error && is_decided) {
        postpone(alloc, &decisions, now);
    } else if (error) {
        calendar->queue_due = now.boot + RETRY_PAUSE;
    }
    decisions_done(&decisions);
    return error ? error : decisions.is_partial;
}

static int64_t heartbeat_due(const struct alloc *alloc)
{
    return alloc->host.session_count > 0 ? alloc->store.record.written.boot + HEARTBEAT : NEVER;
}

static int beat(struct store *store, struct moment now, struct refusal *why)
{
    store->record.written = now; /* a failed beat is not worth repeating */
    store_begin(store);
    store_put_accounts(store, now);
    return store_commit(store, now, why);
}

static int64_t scheduler_due(const struct alloc *alloc, struct moment now)
{
    return MIN(alloc->host.calendar.queue_due, deadlines_due(alloc, now));
}

int alloc_run(struct alloc *alloc, struct moment now, struct refusal *why)
{
    int error = 0;
    if (scheduler_due(alloc, now) <= now.boot)
        error = run_pass(alloc, now, why);
    else if (heartbeat_due(alloc) <= now.boot)
        error = beat(&alloc->store, now, why);
    if (scheduler_due(alloc, now) > now.boot)
        alloc->failed_passes = alloc->failed_commits = 0;
    /* The disk is busy, or it fails and alloc_disk_finish() has reported that. */
    return error == -EINPROGRESS ? 0 : error;
}

int64_t alloc_next_due(const struct alloc *alloc, struct moment now)
{
    return MIN(scheduler_due(alloc, now), heartbeat_due(alloc));
}

const struct forecast *alloc_forecast(struct alloc *alloc, struct moment now)
{
    if (now.boot >= alloc->forecast_expires ||
        alloc->forecast_generation != alloc->host.generation) {
        forecast_make(&alloc->host, now, &alloc->forecast);
        alloc->forecast_expires = now.boot + SECOND;
        alloc->forecast_generation = alloc->host.generation;
    }
    return &alloc->forecast;
}
