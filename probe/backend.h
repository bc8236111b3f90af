/* What differs between vendors. */
#pragma once

#include "readings.h"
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
    bool weighs_links;
    /* Changes when the driver rearranges its devices. NULL if it never does. */
    uint64_t (*generation)(void);

    /* The next two get the devices of one card. */
    /* Fills in what it can of readings that are all unknown but for `asleep`. */
    void (*read)(const struct device *devices, size_t count, struct readings *readings);
    /* Fills in `is_known` and the pid and memory of each process, in lists that are empty. */
    void (*find_users)(struct sysfs *sysfs, const struct device *devices, size_t count,
                       enum scan_depth depth, struct process_list *lists);

    /* NULL if it always takes a question that may hang. */
    bool (*is_plainly_unused)(const struct device *device);
};

extern const struct backend amd_backend, nvidia_backend, intel_backend;
extern const struct backend *const backends[VENDOR_COUNT];
