/* Device programs of cgroup v2, which decide who may open a character device. A process needs the
 * consent of all on its cgroup and above. Functions return a negative errno on failure. Those that
 * create or load return a descriptor, which the caller closes, or -EDQUOT if the limit of locked
 * memory is in the way and cannot be lifted. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* An entry with this uid marks a device as guarded. One with a real uid lets that user open it. */
#define DEVICE_GUARDED ((uid_t)-1)

/* The names of gpufs's programs start so. */
#define DEVICE_PROGRAM_PREFIX "gpufs_"

enum { DEVICE_PROGRAM_NAME_SIZE = 16 };

int device_map_create(unsigned entries);
int device_map_set(int map, uid_t uid, dev_t device, bool is_present);

/* Lets a user open a guarded device only if the map says so, and leaves root and every other device
 * alone. The program keeps the map alive. */
int device_program_load(int map, const char name[DEVICE_PROGRAM_NAME_SIZE]);

/* Allows one device, or refuses all that have its major number. */
struct device_rule {
    dev_t device;
    bool is_allowed;
};

enum { DEVICE_RULES_MAX = 2100 };

/* For root too. The first rule that matches decides, and without one a device is allowed. It
 * allocates nothing, so that a fence can be shut when memory has run out. */
int device_program_load_rules(const struct device_rule *rules, size_t rule_count,
                              const char name[DEVICE_PROGRAM_NAME_SIZE]);

/* An attachment keeps the program alive. */
int device_program_attach(int program, int cgroup);
/* Call it only for a cgroup that has this program: from a cgroup that allows just one program, the
 * kernel removes that one, whichever is named. */
int device_program_detach(int program, int cgroup);

/* Whether a program of that name is loaded, other than `spared`, which may be -1. */
bool device_program_has_others(const char name[DEVICE_PROGRAM_NAME_SIZE], int spared);
/* Detaches all such programs from this cgroup. */
int device_program_detach_others(int cgroup, const char name[DEVICE_PROGRAM_NAME_SIZE], int spared);

/* Whether a program that is not gpufs's is attached to this cgroup: 1, 0 or an error. */
int device_program_has_foreign(int cgroup);
