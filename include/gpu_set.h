/* A set of GPU numbers. */
#pragma once

#include "inventory.h"

#include <stdio.h>

enum { GPU_SET_WORDS = GPU_MAX / 64, GPU_LIST_SIZE = GPU_MAX * 4 };

struct gpu_set {
    uint64_t words[GPU_SET_WORDS];
};

#define FOR_EACH_GPU(number, set)                                                                  \
    for (unsigned number = gpu_set_next(set, 0); (number) < GPU_MAX;                               \
         (number) = gpu_set_next(set, (number) + 1))

static inline void gpu_set_add(struct gpu_set *set, unsigned number)
{
    set->words[number / 64] |= UINT64_C(1) << (number % 64);
}

static inline struct gpu_set gpu_set_of(unsigned number)
{
    struct gpu_set set = {0};
    gpu_set_add(&set, number);
    return set;
}

static inline void gpu_set_remove(struct gpu_set *set, unsigned number)
{
    set->words[number / 64] &= ~(UINT64_C(1) << (number % 64));
}

static inline bool gpu_set_has(struct gpu_set set, unsigned number)
{
    return number < GPU_MAX && (set.words[number / 64] >> (number % 64) & 1);
}

/* The lowest member that is at least `from`, or GPU_MAX. */
static inline unsigned gpu_set_next(struct gpu_set set, unsigned from)
{
    for (; from < GPU_MAX; from = (from / 64 + 1) * 64) {
        uint64_t rest = set.words[from / 64] >> (from % 64);
        if (rest)
            return from + (unsigned)__builtin_ctzll(rest);
    }
    return GPU_MAX;
}

static inline bool gpu_set_empty(struct gpu_set set)
{
    return gpu_set_next(set, 0) == GPU_MAX;
}

static inline unsigned gpu_set_count(struct gpu_set set)
{
    unsigned count = 0;
    for (unsigned i = 0; i < GPU_SET_WORDS; i++)
        count += (unsigned)__builtin_popcountll(set.words[i]);
    return count;
}

static inline struct gpu_set gpu_set_or(struct gpu_set a, struct gpu_set b)
{
    for (unsigned i = 0; i < GPU_SET_WORDS; i++)
        a.words[i] |= b.words[i];
    return a;
}

static inline struct gpu_set gpu_set_and(struct gpu_set a, struct gpu_set b)
{
    for (unsigned i = 0; i < GPU_SET_WORDS; i++)
        a.words[i] &= b.words[i];
    return a;
}

static inline struct gpu_set gpu_set_minus(struct gpu_set a, struct gpu_set b)
{
    for (unsigned i = 0; i < GPU_SET_WORDS; i++)
        a.words[i] &= ~b.words[i];
    return a;
}

static inline bool gpu_sets_meet(struct gpu_set a, struct gpu_set b)
{
    return !gpu_set_empty(gpu_set_and(a, b));
}

static inline bool gpu_set_within(struct gpu_set part, struct gpu_set whole)
{
    return gpu_set_empty(gpu_set_minus(part, whole));
}

/* Returns `text`. */
static inline const char *gpu_set_format(struct gpu_set set, char separator,
                                         char text[GPU_LIST_SIZE])
{
    size_t used = 0;
    FOR_EACH_GPU(number, set)
        used += (size_t)snprintf(text + used, GPU_LIST_SIZE - used, "%u%c", number, separator);
    text[used ? used - 1 : 0] = '\0';
    return text;
}
