/* A binary heap of entries that lie inside their owners. It allocates nothing, and so cannot fail.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct heap_entry {
    int64_t rank;
    size_t place; /* 0 while it is not in the heap */
};

/* The lowest rank is at place 1, and those at 2N and 2N + 1 are no lower than that at N. The caller
 * gives `entries` room for one more than it will ever hold. */
struct heap {
    struct heap_entry **entries;
    size_t count;
};

static inline void heap_place(struct heap *heap, struct heap_entry *entry, size_t place)
{
    heap->entries[place] = entry;
    entry->place = place;
}

/* These two move a gap to where an entry of that rank belongs, and return its place. */

static inline size_t heap_rise(struct heap *heap, size_t place, int64_t rank)
{
    for (; place > 1 && heap->entries[place / 2]->rank > rank; place /= 2)
        heap_place(heap, heap->entries[place / 2], place);
    return place;
}

static inline size_t heap_sink(struct heap *heap, size_t place, int64_t rank)
{
    struct heap_entry **entries = heap->entries;
    for (size_t child; (child = 2 * place) <= heap->count; place = child) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it loses track of the count */
        child += child < heap->count && entries[child + 1]->rank < entries[child]->rank;
        if (entries[child]->rank >= rank) /* NOLINT(clang-analyzer-core.NullDereference) */
            break;
        heap_place(heap, entries[child], place);
    }
    return place;
}

/* Adds the entry, or moves it to where its new rank belongs. */
static inline void heap_set(struct heap *heap, struct heap_entry *entry, int64_t rank)
{
    size_t place = entry->place ? heap_sink(heap, entry->place, rank) : ++heap->count;
    entry->rank = rank;
    heap_place(heap, entry, heap_rise(heap, place, rank));
}

/* Does nothing if it is not in the heap. */
static inline void heap_remove(struct heap *heap, struct heap_entry *entry)
{
    if (!entry->place)
        return;
    struct heap_entry *last = heap->entries[heap->count--];
    if (last != entry) {
        last->place = entry->place;
        heap_set(heap, last, last->rank);
    }
    entry->place = 0;
}
