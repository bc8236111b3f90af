/* Another process's environment, whose size and content that process chooses. */
#pragma once

#include <stddef.h>

/* What exec allows under the usual stack limit. The rest of a larger one is not searched. */
enum { ENVIRON_SEARCHED = 2 << 20 };

/* Copies the first value of `name` from a file of entries that end in NUL. `value` is empty if
 * there is none or it does not fit. Returns 0, or a negative errno and an empty value. */
int environ_read(const char *path, const char *name, char *value, size_t size);
