/* gpufs --verify: whether the vendors' own runtimes see exactly the GPUs that a job is granted. */
#pragma once

#include "fs/config/options.h"
#include "host.h"

/* Prints to standard output, mounts nothing and touches no state file. Returns the exit status:
 * 0 if some runtime was tried, all agreed and no GPU has failed. */
int verify_run(const struct options *options);

/* The program starts itself under this name to load a runtime, and must then call this function. */
#define VERIFY_CHILD_NAME "gpufs-verify"
_Noreturn void verify_child_main(const char *vendor);

/* The rest is for this folder. */

/* One device as a runtime reports it. Text may hold any bytes, and is empty if unknown. */
struct seen_device {
    unsigned domain, bus, slot, function;
    unsigned kfd_gpu_id; /* 0 if unknown */
    char uuid[40];       /* without "GPU-" or "MIG-" */
    char target[64];     /* AMD: the one whose code it would run */
};

enum sighting_kind {
    SIGHTING_BROKEN, /* it crashed, lacks a function, or failed after it had started */
    SIGHTING_HUNG,
    SIGHTING_ABSENT,
    SIGHTING_NO_START, /* also how CUDA and Level Zero say that they see no device */
    SIGHTING_LISTED,
};

/* What one runtime said under one environment. */
struct sighting {
    enum sighting_kind kind;
    char trouble[512]; /* unless it has listed its devices */
    char library[PATH_MAX];
    size_t count;
    struct seen_device devices[GPU_MAX];
};

/* runtimes.c */

struct vendor_runtime {
    const char *name;
    const char *selector;     /* the variable that it goes by */
    const char *libraries[2]; /* the first that loads is used */
    bool (*list)(void *library, struct sighting *sighting);
};

extern const struct vendor_runtime vendor_runtimes[VENDOR_COUNT];

/* Loads the runtime into this process, which it may hang or crash. */
void runtime_list_devices(enum vendor vendor, struct sighting *sighting);
/* A sentence on the usual cause of a sighting's trouble, or NULL. */
const char *runtime_hint(const char *trouble);

/* child.c */

/* Asks the runtime in a process of its own, with the NAME=value lines of `env` set. Whatever goes
 * wrong is in the sighting. */
void child_list_devices(enum vendor vendor, const char *env, struct sighting *sighting);

/* compare.c */

bool sighting_is_exactly(const struct sighting *sighting, const struct host *host,
                         struct gpu_set gpus);
/* How much to show of a UUID or an index that ends at a comma or a line's end. */
int brief_length(const char *uuid);
/* Each writes one cell of the table. */
void print_sighting(const struct sighting *sighting, FILE *out);
void print_granted(const struct host *host, struct gpu_set gpus, FILE *out);
