/* What the back ends share in telling whether a card works. */
#pragma once

#include "probe/sysfs/pci.h"
#include "readings.h"

#define HEALTHY ((struct health){.state = HEALTH_OK})

PRINTF_LIKE(2, 3) struct health health_because(enum health_state state, const char *format, ...);

/* Failed if the kernel's PCI core shows that, else unknown. Never slow, and wakes nothing.
 * `driver_says_ok` outweighs all but a change since discovery. */
struct health health_on_bus(const struct device *device, enum scan_depth depth,
                            bool driver_says_ok);

/* The pauses between attempts. All zero allows one at once. */
struct backoff {
    int64_t pause, retry_at;
};

/* Returns false if a pause is under way. Otherwise it begins one, twice as long as the last. */
bool backoff_begin(struct backoff *backoff, int64_t longest);

/* What a card last said of itself. */
struct verdict {
    struct health health;
    struct backoff backoff;
};

/* Whether to wake a sleeping card and ask it: only if it has failed, since nobody else would use
 * it, and after ever longer pauses. */
bool verdict_is_worth_waking(struct verdict *verdict);
