/* The loop's timers. They are on the boot clock, and fire once each time that they are set. */
#pragma once

#include "basics.h"

#include <systemd/sd-event.h>

/* It first fires at `time`, which may be past or NEVER, and is always up to `slack` late. Returns 0
 * or a negative errno. */
static inline int timer_new(sd_event *loop, sd_event_source **timer, int64_t time, int64_t slack,
                            sd_event_time_handler_t fire, void *context)
{
    int error = sd_event_add_time(loop, timer, CLOCK_BOOTTIME, (uint64_t)time, (uint64_t)slack,
                                  fire, context);
    return MIN(error, 0);
}

static inline void wake_at(sd_event_source *timer, int64_t time)
{
    sd_event_source_set_time(timer, (uint64_t)time);
    sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

static inline void wake_after(sd_event_source *timer, int64_t pause)
{
    wake_at(timer, moment_now().boot + pause);
}
