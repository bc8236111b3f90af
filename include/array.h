/* Arrays that grow by one. */
#pragma once

#include <stdlib.h>
#include <string.h>

/* Adds a zeroed element and returns it, or NULL. */
static inline void *array_append(void *array_variable, size_t *count, size_t size)
{
    void **array = array_variable;
    char *grown = reallocarray(*array, *count + 1, size);
    if (!grown)
        return NULL;
    *array = grown;
    return memset(grown + size * (*count)++, 0, size);
}

#define APPEND(array, count) array_append(&(array), &(count), sizeof(*(array)))
