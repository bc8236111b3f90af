#include "card_cache.h"

#include "readings.h"

#include <pthread.h>
#include <stdatomic.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct card_cache awaited = {.value_size = sizeof(bool)};
static struct card_cache left_alone = {.value_size = sizeof(bool)};
static atomic_uint changes;

struct entry {
    char pci[PCI_ADDRESS_SIZE];
    char value[];
};

static struct entry *entry_at(const struct card_cache *cache, size_t index)
{
    return (struct entry *)(cache->entries + index * (sizeof(struct entry) + cache->value_size));
}

static struct entry *find(const struct card_cache *cache, const char *pci)
{
    for (size_t i = 0; i < cache->count; i++)
        if (strcmp(entry_at(cache, i)->pci, pci) == 0)
            return entry_at(cache, i);
    return NULL;
}

bool card_cache_get(const struct card_cache *cache, const char *pci, void *value)
{
    pthread_mutex_lock(&lock);
    const struct entry *entry = find(cache, pci);
    if (entry)
        memcpy(value, entry->value, cache->value_size);
    pthread_mutex_unlock(&lock);
    return entry != NULL;
}

void card_cache_put(struct shortage *shortage, struct card_cache *cache, const char *pci,
                    const void *value)
{
    pthread_mutex_lock(&lock);
    struct entry *entry = find(cache, pci);
    if (!entry)
        entry = array_append(&cache->entries, &cache->count, sizeof(*entry) + cache->value_size);
    if (shortage_if_null(shortage, entry)) {
        SET_TEXT(entry->pci, pci);
        memcpy(entry->value, value, cache->value_size);
    }
    pthread_mutex_unlock(&lock);
}

void card_await_waking(const char *pci, bool is_awaited)
{
    card_cache_put(NULL, &awaited, pci, &is_awaited);
}

void card_note_change(void)
{
    changes++;
}

uint64_t card_count_changes(void)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < awaited.count; i++) {
        struct entry *card = entry_at(&awaited, i);
        if (*card->value && !pci_is_asleep(NULL, card->pci)) {
            *card->value = false;
            changes++;
        }
    }
    pthread_mutex_unlock(&lock);
    return changes;
}

bool card_is_left_alone(const char *pci)
{
    bool is_left_alone = false;
    card_cache_get(&left_alone, pci, &is_left_alone);
    return is_left_alone;
}

static bool is_among(const char *pci, const char *const *cards, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(cards[i], pci) == 0)
            return true;
    return false;
}

void probe_leave_alone(const char *const *cards, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!card_is_left_alone(cards[i])) {
            card_cache_put(NULL, &left_alone, cards[i], &(bool){true});
            changes++;
        }
    }
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < left_alone.count; i++) {
        struct entry *card = entry_at(&left_alone, i);
        if (*card->value && !is_among(card->pci, cards, count)) {
            *card->value = false;
            changes++;
        }
    }
    pthread_mutex_unlock(&lock);
}
