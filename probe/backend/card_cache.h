/* What is kept about each card between calls: a back end's values, the changes that make a
 * discovery due, and which cards probe_leave_alone() has named. Any thread may use it; none waits
 * long. */
#pragma once

#include "probe/sysfs/pci.h"

/* Values by PCI address. Define it static, with only `value_size` set; it is never freed. */
struct card_cache {
    size_t value_size, count;
    char *entries;
};

/* Both copy the value. Without one, card_cache_get() returns false and leaves `value` alone. */
bool card_cache_get(const struct card_cache *cache, const char *pci, void *value);
void card_cache_put(struct shortage *shortage, struct card_cache *cache, const char *pci,
                    const void *value);

/* Says whether the card lacks facts only because it slept, so discovery is due once it wakes. */
void card_await_waking(const char *pci, bool is_awaited);

/* Makes a discovery due, since what the last one found no longer holds. */
void card_note_change(void);

/* How many changes were noted, and how many times an awaited card has been found awake. */
uint64_t card_count_changes(void);

/* See probe_leave_alone(). */
bool card_is_left_alone(const char *pci);
