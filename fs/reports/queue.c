/* What is to come: the waiters, and the calendar. A line each. */
#include "cells.h"
#include "reports.h"

void report_waiter(const struct session_copy *waiter, const char *owner, struct moment now,
                   FILE *out)
{
    char request[REQUEST_TEXT_SIZE], cause[4 * WAITS_FOR_SIZE], time[TIME_TEXT_SIZE];
    bool is_reserved = waiter->state == SESSION_RESERVED;
    (void)fprintf(out, "%u %s %s %s : waits for %s%s%s\n", waiter->position, waiter->id,
                  name_as_word(owner).text, session_copy_request(waiter, request),
                  is_reserved ? "its reservation to begin" : ESCAPED(waiter->waits_for, cause),
                  waiter->start ? "; expected to start at " : "",
                  waiter->start ? format_start(waiter->start, now, time) : "");
}

int report_queue(struct snapshot *snapshot, FILE *out)
{
    for (size_t i = 0; i < snapshot->waiter_count; i++) {
        const struct session_copy *waiter = &snapshot->sessions[i];
        report_waiter(waiter, name_in(&snapshot->names, waiter->uid), snapshot->now, out);
    }
    return 0;
}

static int64_t from_of(const struct session_copy *session)
{
    return session->granted ? session->granted : session->held->period.start;
}

static int earliest_first(const void *left, const void *right)
{
    const struct session_copy *a = left, *b = right;
    return from_of(a) != from_of(b) ? COMPARE(from_of(a), from_of(b)) : COMPARE(a->key, b->key);
}

int report_calendar(struct snapshot *snapshot, FILE *out)
{
    qsort(snapshot->sessions, snapshot->session_count, sizeof(*snapshot->sessions), earliest_first);
    for (size_t i = 0; i < snapshot->session_count; i++) {
        const struct session_copy *session = &snapshot->sessions[i];
        const struct held *held = session->held;
        char from[TIME_TEXT_SIZE], until[TIME_TEXT_SIZE], gpus[GPU_LIST_SIZE];
        int64_t end = session->granted ? held->lease_end : held->period.until;
        if (end && !*session->outer)
            (void)fprintf(
                out, "%s %s %s %s %s\n", format_time(from_of(session), from),
                format_time(end, until),
                gpu_set_format(session->granted ? session_copy_gpus(session) : held->period.gpus,
                               ',', gpus),
                name_as_word(name_in(&snapshot->names, session->uid)).text, session->id);
    }
    return 0;
}
