#include "card_cache.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct card_cache awaited = {.value_size = sizeof(bool)};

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

uint64_t card_count_wakings(void)
{
    static uint64_t wakings;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < awaited.count; i++) {
        struct entry *card = entry_at(&awaited, i);
        if (*card->value && !pci_is_asleep(NULL, card->pci)) {
            *card->value = false;
            wakings++;
        }
    }
    uint64_t count = wakings;
    pthread_mutex_unlock(&lock);
    return count;
}
