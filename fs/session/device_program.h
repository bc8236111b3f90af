/* A cgroup v2 device program that lets a user open a guarded device only if its map says so.
 * It leaves root and every other device alone. Functions return 0, or where they make something
 * its descriptor, or a negative errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* An entry for this user marks a device as guarded. */
#define BPF_FENCE_GUARD ((uid_t)-1)

enum { BPF_FENCE_NAME_SIZE = 16 };

int bpf_fence_make_map(unsigned entries);
int bpf_fence_set(int map, uid_t uid, dev_t device, bool is_present);

/* The program keeps the map alive, and an attachment keeps the program. */
int bpf_fence_make_program(int map, const char name[BPF_FENCE_NAME_SIZE]);
int bpf_fence_attach(int program, int cgroup);
/* Only where it is attached: from a cgroup that allows just one program, the kernel removes that
 * one, whichever is named. */
int bpf_fence_detach(int program, int cgroup);

/* Whether a program of that name is loaded, other than `spared`, which may be -1. */
bool bpf_fence_has_others(const char name[BPF_FENCE_NAME_SIZE], int spared);
/* Detaches those from this cgroup. */
int bpf_fence_detach_others(int cgroup, const char name[BPF_FENCE_NAME_SIZE], int spared);
