/* The files of a database, held in memory. These functions fail the test on an error. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { IMAGE_FILES = 3, IMAGE_FILE_MAX = 128 << 10 };

struct image {
    struct image_file {
        size_t size; /* 0 for a file that is not there */
        char bytes[IMAGE_FILE_MAX];
    } files[IMAGE_FILES];
};

/* Which of the files of the database at `path` has this name, or -1. */
int image_file_index(const char *path, const char *name);

void image_read(struct image *image, const char *path);
void image_write(const struct image *image, const char *path);
void image_copy(struct image *to, const struct image *from);
bool image_equal(const struct image *a, const struct image *b);

/* Takes some sectors of `image` back to how they are in `older`. */
void image_tear(struct image *image, const struct image *older, unsigned seed);
