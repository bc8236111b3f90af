/* Intel's back end, and what its files share. */
#pragma once

#include "probe/backend/backend.h"

extern const struct backend intel_backend;

struct intel_memory {
    uint64_t total; /* bytes; the system's for a GPU without its own; 0 if unknown */
    uint64_t used;  /* bytes of its own, or UNKNOWN_MEMORY */
};

/* Both open the device's render node, which wakes it. */
struct intel_memory intel_memory_query(const struct device *device);
struct health intel_health_query(const struct device *device);

/* The members of intel_backend. */
void intel_read(const struct device *devices, size_t count, struct readings *readings);
void intel_scan(struct shortage *shortage, const struct device *devices, size_t count,
                enum scan_depth depth, struct process_list *lists, struct condition *conditions);
