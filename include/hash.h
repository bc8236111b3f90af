/* FNV-1a. It tells texts apart, and is no defence against a chosen collision. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The hash of a text that goes on with these bytes. */
static inline uint64_t text_hash_more(uint64_t hash, const char *bytes, size_t size)
{
    /* NOLINTBEGIN(clang-analyzer-core.*): it takes the bytes of a number for unset */
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (unsigned char)bytes[i]) * UINT64_C(0x100000001b3);
    /* NOLINTEND(clang-analyzer-core.*) */
    return hash;
}

static inline uint64_t text_hash(const char *bytes, size_t size)
{
    return text_hash_more(UINT64_C(0xcbf29ce484222325), bytes, size);
}
