/* Running the allocator's due work from the event loop. */
#pragma once

#include "alloc.h"

#include <systemd/sd-event.h>

/* A caller who has seen a process exit must find its session gone, so exits go before requests,
 * whose priority is 0. */
enum { PRIORITY_EXITS = -20, PRIORITY_DUE = -10 };

struct runner {
    /* The caller sets these. `after` is called after each catching up. */
    sd_event *loop;
    struct alloc *alloc;
    void (*after)(void *context);
    void *context;

    sd_event_source *timer, *soon;
    int64_t timer_due;
    int last_error; /* to log it once */
};

/* Has one of the loop's timers fire once, at this time on the boot clock. */
static inline void wake_at(sd_event_source *timer, int64_t time)
{
    sd_event_source_set_time(timer, (uint64_t)time);
    sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

/* Returns 0 or a negative errno. runner_done() is due either way. */
int runner_start(struct runner *runner);
void runner_done(struct runner *runner);

/* Does what is due, so that an answer reflects it, and sets the timer for what comes next. */
void runner_catch_up(struct runner *runner);
/* Has the loop do that, after the exits that are pending. */
void runner_catch_up_soon(struct runner *runner);
