/* What the back ends share in telling whether a card works. */
#pragma once

#include "probe/sysfs/pci.h"
#include "readings.h"

#define HEALTHY ((struct health){.state = HEALTH_OK})

PRINTF_LIKE(2, 3) struct health health_because(enum health_state state, const char *format, ...);

/* Failed if the kernel's PCI core shows that, else unknown. Never slow, and wakes nothing. */
struct health health_on_bus(const struct device *device, enum scan_depth depth);
