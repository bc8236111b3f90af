/* Finding a shared library as the dynamic loader would, without loading it. */
#pragma once

#include "runtimes.h"
#include "sysfs.h"

/* The bytes of glibc's /etc/ld.so.cache, followed by a NUL. */
struct loader_cache {
    char *bytes; /* NULL without a cache; the caller frees it */
    size_t size;
};

struct loader_cache loader_cache_read(struct sysfs *sysfs);

/* The path in the next entry from *position on that has this word size and whose name is `name`,
 * with or without a version after it; NULL at the end. The bytes may be anything. */
const char *loader_cache_next(const struct loader_cache *cache, const char *name, size_t *position);

/* Whether `path` leads to a regular file. */
bool library_exists(const char *path);

/* Both look for `name`, with or without a version after it, and leave `path` empty if it is not
 * there. The first asks the cache, or where there is none the loader's usual folders. */
bool library_find(struct sysfs *sysfs, const struct loader_cache *cache, const char *name,
                  char path[LIBRARY_PATH_SIZE]);
bool library_find_in(struct sysfs *sysfs, const char *folder, const char *name,
                     char path[LIBRARY_PATH_SIZE]);
