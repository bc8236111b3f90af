#include "runtime_libraries.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define CACHE_MAGIC "glibc-ld.so.cache1.1"
#define CACHE_SIZE_MAX (16 * MIB)

struct cache_header {
    char magic[sizeof(CACHE_MAGIC) - 1];
    uint32_t count;
    uint32_t unused[6];
};

struct cache_entry {
    uint32_t flags;
    uint32_t name, path; /* offsets from the header */
    uint32_t unused[3];
};

/* Set for every 64-bit architecture, and clear for the i386 libraries that games bring along. */
enum { CACHE_ARCHITECTURE_BITS = 0xff00 };

struct loader_cache loader_cache_read(struct sysfs *sysfs)
{
    struct stat file;
    AUTO_CLOSE int fd = open("/etc/ld.so.cache", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        sysfs_note_error(sysfs, -errno);
    if (fd < 0 || fstat(fd, &file) < 0 || (uint64_t)file.st_size > CACHE_SIZE_MAX)
        return (struct loader_cache){0};
    struct loader_cache cache = {.bytes = malloc((size_t)file.st_size + 1)};
    if (!cache.bytes) {
        sysfs_note_error(sysfs, -ENOMEM);
        return cache;
    }
    ssize_t length = read(fd, cache.bytes, (size_t)file.st_size);
    cache.size = (size_t)MAX(length, 0);
    cache.bytes[cache.size] = '\0';
    return cache;
}

static bool is_version_of(const char *file, const char *name)
{
    size_t length = strlen(name);
    return strncmp(file, name, length) == 0 && (file[length] == '\0' || file[length] == '.');
}

const char *loader_cache_next(const struct loader_cache *cache, const char *name, size_t *position)
{
    struct cache_header header;
    /* Before glibc 2.32, a table in an older format comes first. */
    const char *start =
        cache->bytes ? memmem(cache->bytes, cache->size, CACHE_MAGIC, sizeof(header.magic)) : NULL;
    size_t size = start ? cache->size - (size_t)(start - cache->bytes) : 0;
    if (size < sizeof(header))
        return NULL;
    memcpy(&header, start, sizeof(header));
    size_t count = MIN(header.count, (size - sizeof(header)) / sizeof(struct cache_entry));
    while (*position < count) {
        struct cache_entry entry;
        memcpy(&entry, start + sizeof(header) + (*position)++ * sizeof(entry), sizeof(entry));
        bool fits = sizeof(void *) < 8 || (entry.flags & CACHE_ARCHITECTURE_BITS);
        if (fits && entry.name < size && entry.path < size &&
            is_version_of(start + entry.name, name))
            return start + entry.path;
    }
    return NULL;
}

bool library_exists(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode);
}

bool library_find_in(struct sysfs *sysfs, const char *folder, const char *name,
                     char path[LIBRARY_PATH_SIZE])
{
    AUTO_CLOSEDIR DIR *directory = opendir(folder);
    if (!directory)
        sysfs_note_error(sysfs, -errno);
    *path = '\0';
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        char found[LIBRARY_PATH_SIZE];
        if (!is_version_of(entry->d_name, name))
            continue;
        (void)snprintf(found, sizeof(found), "%s/%s", folder, entry->d_name);
        /* The first by name, so that the answer does not depend on the folder's order. */
        if ((!*path || strcmp(found, path) < 0) && library_exists(found))
            memcpy(path, found, sizeof(found));
    }
    return *path;
}

bool library_find(struct sysfs *sysfs, const struct loader_cache *cache, const char *name,
                  char path[LIBRARY_PATH_SIZE])
{
    static const char *const usual_folders[] = {"/usr/local/lib", "/usr/lib64", "/usr/lib"};
    size_t position = 0;
    for (const char *cached; (cached = loader_cache_next(cache, name, &position));) {
        (void)snprintf(path, LIBRARY_PATH_SIZE, "%s", cached);
        if (library_exists(path))
            return true;
    }
    *path = '\0';
    for (size_t i = 0; !cache->bytes && i < COUNT_OF(usual_folders); i++)
        if (library_find_in(sysfs, usual_folders[i], name, path))
            return true;
    return false;
}
