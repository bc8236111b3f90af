/* A copy of each open file's state, in memory that outlives the daemon. Descriptors outlive it too,
 * and their credentials and answers must come from their open, not from whoever uses them next. */
#include "internal.h"

#include <stdatomic.h>
#include <sys/mman.h>

enum {
    FORMAT = 2, /* raise it when a record, or a type in it, changes its meaning */
    PLACES = HANDLES_MAX + HANDLES_PER_USER_MAX + 1,
};

/* A daemon can be killed between any two instructions, so each change ends in one atomic store. */
struct record {
    _Atomic uint64_t number; /* 0 in a free place */
    uint64_t node;
    uid_t uid;
    pid_t opener;
    atomic_bool current;
    struct handle_progress progress[2];
};

_Static_assert(sizeof(struct handle_progress) == 160, "a new layout needs a new FORMAT");

/* Only the pages that are in use take memory. */
struct shared {
    uint32_t format, record_size;
    uint32_t last_place; /* that was ever used; there is no place 0 */
    struct record records[PLACES];
};

struct handle_store {
    int fd;
    bool is_new;
    struct shared *shared;
    uint32_t free_count;
    uint32_t free_places[PLACES];
};

static struct shared *map(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_size != sizeof(struct shared))
        return NULL;
    void *memory = mmap(NULL, sizeof(struct shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static bool is_usable(const struct shared *shared)
{
    return shared && shared->format == FORMAT && shared->record_size == sizeof(struct record) &&
           shared->last_place < PLACES;
}

static void unmap_and_close(struct handle_store *store)
{
    if (store->shared)
        munmap(store->shared, sizeof(struct shared));
    close_descriptor(&store->fd);
}

struct handle_store *handle_store_open(int fd)
{
    struct handle_store *store = calloc(1, sizeof(*store));
    if (!store) {
        close_descriptor(&fd);
        return NULL;
    }
    store->fd = fd;
    store->shared = map(fd);
    if (is_usable(store->shared))
        return store;
    unmap_and_close(store);
    store->fd = memfd_create("gpufs-handles", MFD_CLOEXEC);
    store->shared = ftruncate(store->fd, sizeof(struct shared)) == 0 ? map(store->fd) : NULL;
    if (!store->shared) {
        handle_store_close(store);
        return NULL;
    }
    store->is_new = true;
    store->shared->format = FORMAT;
    store->shared->record_size = sizeof(struct record);
    return store;
}

void handle_store_close(struct handle_store *store)
{
    if (store)
        unmap_and_close(store);
    free(store);
}

int handle_store_new_fd(const struct handle_store *store)
{
    return store && store->is_new ? store->fd : -1;
}

void handle_store_restore(struct vfs *vfs, int fuse_fd,
                          void (*resume)(struct vfs *vfs, struct handle *handle))
{
    struct handle_store *store = vfs->store;
    for (uint32_t place = 1; store && place <= store->shared->last_place; place++) {
        struct record *record = &store->shared->records[place];
        const struct handle_progress *progress = &record->progress[record->current];
        struct handle *handle =
            record->number ? handle_reopen(&vfs->handles, record->number, record->node, record->uid)
                           : NULL;
        if (record->number && progress->poll_key)
            wire_wake_poller(fuse_fd, progress->poll_key);
        if (!handle) {
            record->number = 0;
            store->free_places[store->free_count++] = place;
            continue;
        }
        handle->place = place;
        handle->opener = record->opener;
        handle->progress = *progress;
        resume(vfs, handle);
    }
}

static void write_record(struct record *record, const struct handle *handle)
{
    bool spare = !record->current;
    record->progress[spare] = handle->progress;
    atomic_store_explicit(&record->current, spare, memory_order_release);
    record->node = handle->node;
    record->uid = handle->caller.uid;
    record->opener = handle->opener;
    atomic_store_explicit(&record->number, handle->number, memory_order_release);
}

void handle_store_save(struct handle_store *store, struct handle *handle)
{
    if (!store)
        return;
    if (!handle->place && store->free_count > 0)
        handle->place = store->free_places[--store->free_count];
    else if (!handle->place && store->shared->last_place + 1 < PLACES)
        handle->place = ++store->shared->last_place;
    if (handle->place)
        write_record(&store->shared->records[handle->place], handle);
}

void handle_store_forget(struct handle_store *store, const struct handle *handle)
{
    if (!store || !handle->place)
        return;
    store->shared->records[handle->place].number = 0;
    store->free_places[store->free_count++] = handle->place;
}
