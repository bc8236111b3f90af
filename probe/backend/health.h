/* What the back ends share in telling whether a card works. */
#pragma once

#include "probe/sysfs/pci.h"
#include "readings.h"

#define HEALTHY ((struct health){.state = HEALTH_OK})

PRINTF_LIKE(2, 3) struct health health_because(enum health_state state, const char *format, ...);

/* Failed if the kernel's PCI core shows that, else unknown. Never slow, and wakes nothing.
 * `answers` says that NVML finds the card well, which outweighs all but a change since discovery.
 */
struct health health_on_bus(const struct device *device, enum scan_depth depth, bool answers);

/* What a card last said of itself. */
struct verdict {
    struct health health;
    int64_t pause, retry_at;
};

/* Whether to wake a sleeping card and ask it: only if it has failed, since nobody else would use
 * it, and after ever longer pauses. */
bool verdict_is_worth_waking(struct verdict *verdict);
