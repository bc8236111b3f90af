/* Waiting for something, in a way that lets its source know nothing of who waits. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

struct listener {
    /* `error` is 0, or a negative errno if what it waits for is gone for good. It may make this
     * listener listen elsewhere, or free it. */
    void (*wake)(struct listener *listener, int error);
    LIST_ENTRY(listener) link;
    bool is_listening;
};

LIST_HEAD(listeners, listener);

/* Moves it to `list`, or to none. */
static inline void listen_to(struct listener *listener, struct listeners *list)
{
    if (listener->is_listening)
        LIST_REMOVE(listener, link);
    if (list)
        LIST_INSERT_HEAD(list, listener, link);
    listener->is_listening = list;
}

/* Wakes them all. They go on listening. */
static inline void listeners_wake(struct listeners *list)
{
    for (struct listener *listener = LIST_FIRST(list), *next; listener; listener = next) {
        next = LIST_NEXT(listener, link);
        listener->wake(listener, 0);
    }
}

/* Takes each off the list, then wakes it. */
static inline void listeners_dismiss(struct listeners *list, int error)
{
    for (struct listener *listener = LIST_FIRST(list), *next; listener; listener = next) {
        next = LIST_NEXT(listener, link);
        listen_to(listener, NULL);
        listener->wake(listener, error);
    }
}
