/* What differs between vendors. */
#pragma once

#include "scan.h"

/* What a driver says about the way between two of its devices. */
struct reported_link {
    bool fabric;
    uint16_t weight; /* 0 if it gives none */
};

struct backend {
    const char *brand; /* as model names start */
    /* Adds the vendor's candidates, with their runtime indices, and its shared nodes. */
    void (*discover)(struct scan *scan);
    /* NULL if the driver says nothing about links. */
    struct reported_link (*link)(const struct candidate *a, const struct candidate *b);
};

extern const struct backend amd_backend, nvidia_backend, intel_backend;
extern const struct backend *const backends[VENDOR_COUNT];
