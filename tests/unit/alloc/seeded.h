/* Random numbers for tests that must repeat. GPUFS_MODEL_SEED and GPUFS_MODEL_STEPS choose another
 * or a longer run. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

enum { DEFAULT_STEPS = 20000 };

static inline uint64_t number_from_environment(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

static inline uint64_t chosen_seed(void)
{
    return number_from_environment("GPUFS_MODEL_SEED", 1);
}

static inline uint64_t chosen_steps(void)
{
    return number_from_environment("GPUFS_MODEL_STEPS", DEFAULT_STEPS);
}

/* SplitMix64, so that a seed means the same with every libc. */
static inline unsigned random_below(uint64_t *state, unsigned limit)
{
    uint64_t x = *state += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return (unsigned)((x ^ x >> 31) % limit);
}
