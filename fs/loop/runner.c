#include "runner.h"

#include "fs/util/log.h"

void runner_catch_up(struct runner *runner)
{
    struct moment now = moment_now();
    if (alloc_next_due(runner->alloc) <= now.boot) {
        struct refusal why;
        int error = alloc_run(runner->alloc, now, &why);
        if (error && error != runner->last_error)
            log_line(LOG_ERR, "%s; trying again every second", why.sentence);
        runner->last_error = error;
    }
    runner->after(runner->context);
    /* A timer that fires early does no harm, so it is only ever brought forward. */
    int64_t due = alloc_next_due(runner->alloc);
    if (due < runner->timer_due) {
        runner->timer_due = due;
        wake_at(runner->timer, due);
    }
}

void runner_catch_up_soon(struct runner *runner)
{
    sd_event_source_set_enabled(runner->soon, SD_EVENT_ONESHOT);
}

static int on_soon(sd_event_source *source, void *runner)
{
    runner_catch_up(runner);
    return 0;
}

static int on_timer(sd_event_source *source, uint64_t time, void *context)
{
    struct runner *runner = context;
    runner->timer_due = NEVER;
    runner_catch_up(runner);
    return 0;
}

int runner_start(struct runner *runner)
{
    int error = sd_event_add_time(runner->loop, &runner->timer, CLOCK_BOOTTIME, 0, 5 * MILLISECOND,
                                  on_timer, runner);
    if (error >= 0)
        error = sd_event_add_defer(runner->loop, &runner->soon, on_soon, runner);
    if (error >= 0)
        error = sd_event_source_set_priority(runner->timer, PRIORITY_DUE);
    if (error >= 0)
        error = sd_event_source_set_priority(runner->soon, PRIORITY_DUE);
    return MIN(error, 0);
}

void runner_done(struct runner *runner)
{
    sd_event_source_unref(runner->timer);
    sd_event_source_unref(runner->soon);
}
