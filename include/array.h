/* Arrays that grow by one. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Adds a zeroed element and returns it, or NULL. The room doubles whenever the count reaches a
 * power of two, so the array must start as NULL and grow only here. */
static inline void *array_append(void *array_variable, size_t *count, size_t size)
{
    void **array = array_variable;
    bool is_full = (*count & (*count - 1)) == 0;
    char *grown = is_full ? reallocarray(*array, *count ? 2 * *count : 1, size) : *array;
    if (!grown)
        return NULL;
    *array = grown;
    return memset(grown + size * (*count)++, 0, size);
}

#define APPEND(array, count) array_append(&(array), &(count), sizeof(*(array)))
