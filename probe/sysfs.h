/* Reading sysfs and its like during discovery, where any file may be missing or unreadable. */
#pragma once

#include "basics.h"

#include <stdbool.h>

enum { SYSFS_PATH_SIZE = 512, SYSFS_FILE_SIZE = 4097 };

/* A read that fails for want of memory or descriptors says nothing about the hardware. It is
 * remembered here, so that callers treat all failures alike and check once, at the end. */
struct sysfs {
    int shortage; /* 0, -ENOMEM, -EMFILE or -ENFILE */
};

/* Remembers `error`, a negative errno, if it is a shortage. */
void sysfs_note_error(struct sysfs *sysfs, int error);

/* Reads `folder`/`name`. Returns 0, or a negative errno and an empty text. */
int sysfs_read(struct sysfs *sysfs, const char *folder, const char *name, char *text, size_t size);

/* The first line, as text_copy_line() leaves it; empty on failure. */
void sysfs_read_line(struct sysfs *sysfs, const char *folder, const char *name, char *line,
                     size_t size);

uint64_t sysfs_read_number(struct sysfs *sysfs, const char *folder, const char *name, unsigned base,
                           uint64_t otherwise);

/* Where the symlink `folder`/`name` points, as it is written; empty on failure. */
void sysfs_read_link(struct sysfs *sysfs, const char *folder, const char *name,
                     char target[SYSFS_PATH_SIZE]);

bool sysfs_is_device_node(struct sysfs *sysfs, const char *path);

struct listing {
    size_t count;
    struct dirent **entries;
};

#define AUTO_LISTING __attribute__((cleanup(listing_done)))

/* A folder's entries with numbers in numeric order, without dot files; empty on failure. The
 * caller releases it with listing_done(). */
struct listing sysfs_list(struct sysfs *sysfs, const char *folder);
void listing_done(struct listing *listing);
