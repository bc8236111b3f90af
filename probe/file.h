/* Reading the small files of /proc and /sys. */
#pragma once

#include <stddef.h>

/* Fills `text` with the start of a file and terminates it. Returns the length, which is size - 1
 * if there may be more, or a negative errno and an empty text. */
int file_read(const char *path, char *text, size_t size);

/* The same, for a path that starts at an open folder. */
int file_read_at(int folder, const char *path, char *text, size_t size);
