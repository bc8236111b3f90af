/* What a DRM descriptor's /proc/PID/fdinfo tells, in the kernel's drm-usage-stats format. */
#pragma once

#include "readings.h"

enum { ENGINES_MAX = 10 };

/* A class of engines. */
struct engine_use {
    char name[16];
    uint64_t busy;     /* nanoseconds, or cycles if there is an `elapsed` */
    uint64_t elapsed;  /* cycles; 0 if the driver counts in time */
    unsigned capacity; /* engines in the class */
};

/* One opening of a DRM node, however many descriptors stand for it. */
struct drm_usage {
    uint64_t client;
    char pci[PCI_ADDRESS_SIZE]; /* empty for a node that is no PCI function's */
    /* Resident bytes in the card's own memory and in the system's, or UNKNOWN_MEMORY. */
    uint64_t local_memory, system_memory;
    size_t engine_count;
    struct engine_use engines[ENGINES_MAX];
};

/* Takes any terminated string. Returns false if it describes no DRM client. */
bool fdinfo_parse(const char *text, struct drm_usage *usage);

/* NULL if the driver does not report it. */
const struct engine_use *drm_usage_engine(const struct drm_usage *usage, const char *name);

/* The utilisation, in percent, of the busiest class of engines between two samples of a device's
 * clients. It is 0 without clients, and NAN if none reports an engine both times. */
double engine_load(const struct drm_usage *before, size_t before_count,
                   const struct drm_usage *after, size_t after_count, int64_t microseconds);
