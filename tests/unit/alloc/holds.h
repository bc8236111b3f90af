/* Judges the hold-back rule of docs/using/queue.md in hindsight, from the whole record of one
 * waiter's bookings. It predicts nothing and does not read the scheduler's timers: it cuts the
 * record into holds and pauses, and checks what the manual says of each. */
#pragma once

#include "reference.h"

#include <stddef.h>

struct hold_verdict {
    const char *objection; /* NULL while the rule was kept */
    const struct ref_sighting *at;
    unsigned lapses, resumptions;
};

/* The record runs from the waiter's arrival or a restart, and has one sighting for each pass. */
struct hold_verdict judge_holds(const struct ref_sighting *record, size_t count);
