/* What the libFuzzer targets share. Each checks with assert(), and the sanitizers do the rest. */
#pragma once

#undef NDEBUG

#include "basics.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define IS_TERMINATED(array) (memchr(array, '\0', sizeof(array)) != NULL)

/* The input up to its first NUL, with no room to spare. The caller frees it. */
static inline char *input_as_text(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    assert(text);
    return text;
}
