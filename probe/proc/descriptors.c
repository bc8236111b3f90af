#include "descriptors.h"

#include <ctype.h>
#include <pthread.h>

/* Limits for each process, so that none can make a search slow or large. */
enum { DESCRIPTORS_SEARCHED = 16384, DESCRIPTORS_KEPT = 256 };

/* The pause after a search: at least `least`, and `times_cost` times the CPU time it took. */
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
    int64_t end, cost; /* of the last one */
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
    static const char nvidia[] = "/dev/nvidia";
    return has_prefix(path, "/dev/dri/") ||
           (has_prefix(path, nvidia) && isdigit((unsigned char)path[strlen(nvidia)]));
}

static void search_process(struct shortage *shortage, pid_t pid, struct descriptors *found)
{
    AUTO_CLOSEDIR DIR *folder = sysfs_open_folder(shortage, PATH("/proc/%d/fd", pid));
    size_t first = found->count, searched = 0;
    bool has_kfd = false;
    for (struct dirent *entry;
         folder && searched++ < DESCRIPTORS_SEARCHED && (entry = readdir(folder));) {
        struct descriptor descriptor = {.pid = pid, .fd = numbered_name_parse(entry->d_name, "")};
        if (descriptor.fd < 0 || !read_path(dirfd(folder), entry->d_name, &descriptor))
            continue;
        has_kfd |= strcmp(descriptor.path, "/dev/kfd") == 0;
        if (is_gpu_node(descriptor.path) && found->count - first < DESCRIPTORS_KEPT)
            APPEND_VALUE(shortage, found->items, found->count, descriptor);
    }
    for (size_t i = first; i < found->count; i++)
        found->items[i].process_has_kfd = has_kfd;
}

static struct descriptors search_all(struct shortage *shortage)
{
    struct descriptors found = {0};
    pid_t self = getpid();
    AUTO_LISTING struct listing names = sysfs_list(shortage, "/proc");
    for (size_t i = 0; i < names.count && !shortage->error; i++) {
        pid_t pid = numbered_name_parse(names.entries[i]->d_name, "");
        if (pid > 0 && pid != self)
            search_process(shortage, pid, &found);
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

static void run_search(struct shortage *shortage)
{
    search.is_running = true;
    pthread_mutex_unlock(&search.lock);
    int64_t start = clock_microseconds(CLOCK_THREAD_CPUTIME_ID);
    struct descriptors found = search_all(shortage);
    pthread_mutex_lock(&search.lock);
    if (shortage->error) {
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

struct descriptors descriptors_get(struct shortage *shortage, enum scan_depth depth)
{
    struct descriptors copy = {0};
    pthread_mutex_lock(&search.lock);
    if (!search.is_running && is_due(depth))
        run_search(shortage);
    else if (depth == SCAN_THOROUGH || (depth == SCAN_ROUTINE && !search.has_run))
        await_search();
    size_t size = search.found.count * sizeof(*copy.items);
    if (size > 0 && (copy.items = shortage_if_null(shortage, malloc(size)))) {
        memcpy(copy.items, search.found.items, size);
        copy.count = search.found.count;
    }
    pthread_mutex_unlock(&search.lock);
    return copy;
}

bool descriptor_is_still_open(const struct descriptor *descriptor)
{
    const char *link = PATH("/proc/%d/fd/%d", descriptor->pid, descriptor->fd);
    struct descriptor now;
    return read_path(AT_FDCWD, link, &now) && strcmp(now.path, descriptor->path) == 0;
}

bool descriptors_cover_all_users(void)
{
    return geteuid() == 0;
}
