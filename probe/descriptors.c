#include "descriptors.h"

#include "basics.h"
#include "text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>

/* What one process can make a search cost. */
enum { DESCRIPTORS_SEARCHED = 16384, DESCRIPTORS_KEPT = 256 };

/* After a search, the next waits at least so long, and so many times its processor time. */
static const struct {
    int64_t least, times_cost;
} pauses[] = {
    [SCAN_ROUTINE] = {5 * SECOND, 1000},
    [SCAN_THOROUGH] = {200 * MILLISECOND, 10},
};

static struct {
    pthread_mutex_t lock; /* not held during a search */
    pthread_cond_t finished;
    bool is_running, has_run;
    int64_t end, cost;
    struct descriptors found;
} search = {.lock = PTHREAD_MUTEX_INITIALIZER, .finished = PTHREAD_COND_INITIALIZER};

/* Following the link instead would call on a filesystem, which may hang or be our own. */
static bool read_path(int folder, const char *link, struct descriptor *descriptor)
{
    ssize_t length = readlinkat(folder, link, descriptor->path, sizeof(descriptor->path));
    if (length < 0 || (size_t)length == sizeof(descriptor->path))
        return false;
    descriptor->path[length] = '\0';
    return true;
}

static bool is_gpu_node(const char *path)
{
    static const char drm[] = "/dev/dri/", nvidia[] = "/dev/nvidia";
    return strncmp(path, drm, strlen(drm)) == 0 || (strncmp(path, nvidia, strlen(nvidia)) == 0 &&
                                                    isdigit((unsigned char)path[strlen(nvidia)]));
}

static void append(struct sysfs *sysfs, struct descriptors *list, const struct descriptor *items,
                   size_t count)
{
    if (count == 0)
        return;
    struct descriptor *all = reallocarray(list->items, list->count + count, sizeof(*all));
    if (!all) {
        sysfs_note_error(sysfs, -ENOMEM);
        return;
    }
    memcpy(all + list->count, items, count * sizeof(*items));
    list->items = all;
    list->count += count;
}

static void search_process(struct sysfs *sysfs, pid_t pid, struct descriptors *found)
{
    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/%d/fd", pid);
    AUTO_CLOSEDIR DIR *folder = opendir(path);
    if (!folder) {
        sysfs_note_error(sysfs, -errno);
        return;
    }
    struct descriptor kept[DESCRIPTORS_KEPT];
    size_t count = 0, searched = 0;
    bool has_kfd = false;
    for (struct dirent *entry; searched++ < DESCRIPTORS_SEARCHED && (entry = readdir(folder));) {
        struct descriptor descriptor = {.pid = pid, .fd = text_to_int(entry->d_name)};
        if (descriptor.fd < 0 || !read_path(dirfd(folder), entry->d_name, &descriptor))
            continue;
        has_kfd |= strcmp(descriptor.path, "/dev/kfd") == 0;
        if (is_gpu_node(descriptor.path) && count < COUNT_OF(kept))
            kept[count++] = descriptor;
    }
    for (size_t i = 0; i < count; i++)
        kept[i].process_has_kfd = has_kfd;
    append(sysfs, found, kept, count);
}

static struct descriptors search_all(struct sysfs *sysfs)
{
    struct descriptors found = {0};
    pid_t self = getpid();
    AUTO_LISTING struct listing names = sysfs_list(sysfs, "/proc");
    for (size_t i = 0; i < names.count && !sysfs->shortage; i++) {
        pid_t pid = text_to_int(names.entries[i]->d_name);
        if (pid > 0 && pid != self)
            search_process(sysfs, pid, &found);
    }
    return found;
}

/* This and the next two are called with the lock held. */
static bool is_due(enum scan_depth depth)
{
    if (depth == SCAN_QUICK)
        return false;
    int64_t pause = MAX(pauses[depth].least, search.cost * pauses[depth].times_cost);
    return !search.has_run || clock_microseconds(CLOCK_MONOTONIC) - search.end >= pause;
}

static void run_search(struct sysfs *sysfs)
{
    search.is_running = true;
    pthread_mutex_unlock(&search.lock);
    int64_t start = clock_microseconds(CLOCK_THREAD_CPUTIME_ID);
    struct descriptors found = search_all(sysfs);
    pthread_mutex_lock(&search.lock);
    if (sysfs->shortage) {
        free(found.items);
    } else {
        free(search.found.items);
        search.found = found;
        search.has_run = true;
        search.cost = clock_microseconds(CLOCK_THREAD_CPUTIME_ID) - start;
        search.end = clock_microseconds(CLOCK_MONOTONIC);
    }
    search.is_running = false;
    pthread_cond_broadcast(&search.finished);
}

/* For a second at most, so that a search that hangs holds up no other card. */
static void await_search(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec++;
    int error = 0;
    while (search.is_running && !error)
        error = pthread_cond_clockwait(&search.finished, &search.lock, CLOCK_MONOTONIC, &deadline);
}

struct descriptors descriptors_get(struct sysfs *sysfs, enum scan_depth depth)
{
    struct descriptors copy = {0};
    pthread_mutex_lock(&search.lock);
    if (!search.is_running && is_due(depth))
        run_search(sysfs);
    else if (depth == SCAN_THOROUGH || (depth == SCAN_ROUTINE && !search.has_run))
        await_search();
    append(sysfs, &copy, search.found.items, search.found.count);
    pthread_mutex_unlock(&search.lock);
    return copy;
}

bool descriptor_is_still_open(const struct descriptor *descriptor)
{
    char link[48];
    (void)snprintf(link, sizeof(link), "/proc/%d/fd/%d", descriptor->pid, descriptor->fd);
    struct descriptor now;
    return read_path(AT_FDCWD, link, &now) && strcmp(now.path, descriptor->path) == 0;
}

bool descriptors_cover_all_users(void)
{
    return geteuid() == 0;
}
