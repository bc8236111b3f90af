/* What the GPUs are doing now.
 *
 * These calls can be slow, and can hang with their GPU, so they belong on a worker thread. Several
 * may run at once, also beside probe_host(). None wakes a sleeping GPU. */
#pragma once

#include "inventory.h"

#include <math.h>
#include <sys/types.h>

enum reading {
    READING_UTILIZATION,  /* percent */
    READING_MEMORY_USED,  /* bytes */
    READING_TEMPERATURE,  /* degrees Celsius */
    READING_POWER,        /* watts */
    READING_CLOCK,        /* MHz */
    READING_MEMORY_CLOCK, /* MHz */
    READING_COUNT,
};

struct readings {
    double values[READING_COUNT]; /* NAN where unknown */
    bool asleep;
};

/* Fills readings[0..count) for the devices of one card. A partition without a sensor of its own
 * gets its card's value, except for memory. What cannot be read is unknown. */
void probe_readings(const struct device *devices, size_t count, struct readings *readings);

#define UNKNOWN_UID ((uid_t)-1)
#define UNKNOWN_MEMORY UINT64_MAX

static inline double bytes_or_nan(uint64_t memory)
{
    return memory == UNKNOWN_MEMORY ? NAN : (double)memory;
}

/* Where a process came from. All of it is 0 if /proc does not show the process. */
struct origin {
    uint64_t start_time;
    /* The job_tag() of the session that its GPUFS_SESSION names, or else gpufs-run's mark, or else
     * that of its nearest ancestor with the variable; 0 for none. */
    uint32_t tag;
    pid_t lineage[12];          /* itself, then its ancestors of the same user, then zeros */
    uid_t user;                 /* its own, or whoever made its rootless container */
    bool is_in_roots_container; /* or held service: there a uid does not tell for whom it runs */
    bool may_be_contained;      /* by its cgroup's name */
};

/* A process that has memory or a queue on a device. It chooses its name: escape that. */
struct gpu_process {
    pid_t pid;
    uid_t uid;       /* real, or UNKNOWN_UID if /proc does not show the process */
    uint64_t memory; /* bytes on this device, or UNKNOWN_MEMORY */
    char name[16];   /* its comm; empty if unknown */
    struct origin origin;
};

struct process_list {
    bool is_known; /* false if there is no way to tell who uses the device */
    size_t count;
    struct gpu_process *processes; /* by pid; the caller frees it */
};

enum scan_depth {
    /* Fast enough to precede every grant. It may miss a process that only a search of all of /proc
     * would find, but it always notices that a known one is gone. */
    SCAN_QUICK,
    /* Also searches /proc, if that was not done lately: its cost stays under 0.2% of a core. */
    SCAN_ROUTINE,
    /* Also searches /proc, since someone is reading the result. */
    SCAN_THOROUGH,
};

/* The causes of a failure that are told in a way of their own. */
#define CAUSE_UNBOUND "it is no longer bound to the driver"
#define CAUSE_CHANGED "it has changed, and is being looked at anew"

/* Follows the cause of a health that is unknown. */
#define HIDDEN_BY_FAULT                                                                            \
    "Health, readings and processes are unknown, so an occupied GPU can be granted."

/* What a scan tells of a device, beside its processes. */
struct condition {
    struct health health;
    uint64_t memory_used; /* bytes, or UNKNOWN_MEMORY */
};

#define UNKNOWN_CONDITION ((struct condition){.memory_used = UNKNOWN_MEMORY})

/* Fills lists[0..count) and conditions[0..count) for all the devices of one card; only one call per
 * card runs at a time. Returns 0, or a negative errno and no lists. */
int probe_scan(const struct device *devices, size_t count, enum scan_depth depth,
               struct process_list *lists, struct condition *conditions);

/* Scans every card, and fills conditions[0..inventory->count). Returns 0 or a negative errno. */
int probe_conditions(const struct inventory *inventory, struct condition *conditions);

/* True if SCAN_QUICK would certainly find no process on the device, and nothing wrong with it. It
 * then fills in the condition. It reads only the kernel's counters, so it cannot hang. */
bool probe_is_plainly_unused(const struct device *device, struct condition *condition);

/* Names, by PCI address, all the cards on which an admin may be working. The next scan or discovery
 * has NVML let go of them, and none opens them again. Never slow. */
void probe_leave_alone(const char *const *cards, size_t count);

/* Changes when a driver rearranges its devices, which not every driver announces. Never slow. */
uint64_t probe_generation(void);
