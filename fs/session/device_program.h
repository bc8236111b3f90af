/* A cgroup v2 device program that lets a user open a guarded device only if its map says so.
 * It leaves root and every other device alone. Functions return a negative errno on failure. Those
 * that create or load return a descriptor, which the caller closes, or -EDQUOT if the limit of
 * locked memory is in the way and cannot be lifted. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* An entry with this uid marks a device as guarded. One with a real uid lets that user open it. */
#define DEVICE_GUARDED ((uid_t)-1)

enum { DEVICE_PROGRAM_NAME_SIZE = 16 };

int device_map_create(unsigned entries);
int device_map_set(int map, uid_t uid, dev_t device, bool is_present);

/* The program keeps the map alive, and an attachment keeps the program. */
int device_program_load(int map, const char name[DEVICE_PROGRAM_NAME_SIZE]);
int device_program_attach(int program, int cgroup);
/* Call it only for a cgroup that has this program: from a cgroup that allows just one program, the
 * kernel removes that one, whichever is named. */
int device_program_detach(int program, int cgroup);

/* Whether a program of that name is loaded, other than `spared`, which may be -1. */
bool device_program_has_others(const char name[DEVICE_PROGRAM_NAME_SIZE], int spared);
/* Detaches all such programs from this cgroup. */
int device_program_detach_others(int cgroup, const char name[DEVICE_PROGRAM_NAME_SIZE], int spared);
