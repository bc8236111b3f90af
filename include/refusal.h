/* Why something was refused, in words for the person who asked. */
#pragma once

#include "basics.h"

#include <errno.h>
#include <stdarg.h>

struct refusal {
    char sentence[400]; /* may quote the caller's bytes: escape it before showing it */
};

PRINTF_LIKE(2, 3) static inline void refusal_set(struct refusal *why, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(why->sentence, sizeof(why->sentence), format, arguments);
    va_end(arguments);
}

/* Sets the sentence and yields the negative of `error`. */
#define REFUSE(why, error, ...) (refusal_set(why, __VA_ARGS__), -(error))
#define REFUSE_NO_MEMORY(why) REFUSE(why, ENOMEM, "gpufs is out of memory; try again")
