/* Reading /sys, /proc and /dev, where any file may be missing or unreadable. */
#pragma once

#include "array.h"
#include "fields.h"

#include <errno.h>
#include <fcntl.h>

enum { SYSFS_PATH_SIZE = 512, SYSFS_FILE_SIZE = 4097 };

/* A call that fails for want of memory or descriptors says nothing about the hardware. It is
 * recorded here, so that callers can treat every failure as "unknown" and check once, at the end.
 * A caller for whom "unknown" is good enough passes NULL. */
struct shortage {
    int error; /* 0, -ENOMEM, -EMFILE or -ENFILE */
};

/* Records `result` if it is one of those errors, and returns it. */
int shortage_record(struct shortage *shortage, int result);

/* Records -ENOMEM if `allocated` is NULL, and returns it. */
static inline void *shortage_if_null(struct shortage *shortage, void *allocated)
{
    shortage_record(shortage, allocated ? 0 : -ENOMEM);
    return allocated;
}

/* Adds an element to an array as APPEND does, or records the shortage. */
#define APPEND_VALUE(shortage, array, count, value)                                                \
    (shortage_if_null(shortage, APPEND(array, count)) ? (void)((array)[(count)-1] = (value))       \
                                                      : (void)0)

/* Formats a path, which lasts until the end of the enclosing block. */
#define PATH(...) sysfs_path((char[SYSFS_PATH_SIZE]){0}, __VA_ARGS__)
PRINTF_LIKE(2, 3) const char *sysfs_path(char path[SYSFS_PATH_SIZE], const char *format, ...);

/* Both fill `text` with the start of a file and terminate it. They return the length, which is
 * size - 1 if there may be more, or a negative errno and an empty text. */
int sysfs_read(struct shortage *shortage, const char *path, char *text, size_t size);
int sysfs_read_at(struct shortage *shortage, int folder, const char *path, char *text, size_t size);

/* The first line, as copy_first_line() leaves it; empty on failure. */
void sysfs_read_line(struct shortage *shortage, const char *path, char *line, size_t size);

uint64_t sysfs_read_number(struct shortage *shortage, const char *path, int base,
                           uint64_t otherwise);

/* Returns `target`: where the symlink points, as it is written; empty on failure. */
char *sysfs_read_link(struct shortage *shortage, const char *path, char target[SYSFS_PATH_SIZE]);

/* Whether `path` leads to a file of that type, such as S_IFCHR. */
bool sysfs_has_type(struct shortage *shortage, const char *path, mode_t type);

/* Both return NULL on failure. The caller closes the result. */
FILE *sysfs_open(struct shortage *shortage, const char *path);
DIR *sysfs_open_folder(struct shortage *shortage, const char *path);

struct listing {
    size_t count;
    struct dirent **entries;
};

#define AUTO_LISTING __attribute__((cleanup(listing_done)))

/* A folder's entries with numbers in numeric order, without dot files; empty on failure. The
 * caller releases it with listing_done(). */
struct listing sysfs_list(struct shortage *shortage, const char *folder);
void listing_done(struct listing *listing);
