/* What one call leaves for the next about a card. Any thread may use it, and none waits long. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum memo_kind {
    MEMO_NVIDIA_CARD,
    MEMO_NVIDIA_HAS_USERS,
    MEMO_INTEL_MEMORY,
    MEMO_INTEL_COUNTERS,
};

/* Both copy `size` bytes, which are the same for all memos of a kind. memo_get() returns false, and
 * leaves `content` alone, if there is none. memo_put() returns 0 or -ENOMEM. */
bool memo_get(enum memo_kind kind, const char *pci, void *content, size_t size);
int memo_put(enum memo_kind kind, const char *pci, const void *content, size_t size);

/* Notes whether discovery lacks facts about the card only because it slept. */
void memo_await_waking(const char *pci, bool awaits);

/* How many times an awaited card was found awake. */
uint64_t memo_count_wakings(void);
