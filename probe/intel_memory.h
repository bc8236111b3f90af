/* The memory queries of i915 and xe. */
#pragma once

#include "readings.h"

struct intel_memory {
    uint64_t total; /* bytes; the system's for a GPU without its own; 0 if unknown */
    uint64_t used;  /* bytes of its own, or UNKNOWN_MEMORY */
};

/* Opens the device's render node, which wakes it. */
struct intel_memory intel_memory_query(const struct device *device);
