/* Stands in front of the allocator. Unlike the linker's --wrap, this also reaches what SQLite,
 * libfuse and the C library allocate. */
#include "fault.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The loader allocates before the sanitizers are ready. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))
#define NEXT(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)

extern typeof(malloc) __libc_malloc, __interceptor_malloc __attribute__((weak));
extern typeof(calloc) __libc_calloc, __interceptor_calloc __attribute__((weak));
extern typeof(realloc) __libc_realloc, __interceptor_realloc __attribute__((weak));

struct fault *allocation_fault = &(struct fault){0};
static __thread bool is_main_thread;

__attribute__((constructor)) static void mark_main_thread(void)
{
    is_main_thread = true;
}

EARLY static bool fails(void)
{
    if (allocation_fault->countdown == 0 || !is_main_thread || !fault_strikes(allocation_fault))
        return false;
    errno = ENOMEM;
    return true;
}

EARLY void *malloc(size_t size)
{
    return fails() ? NULL : NEXT(malloc)(size);
}

EARLY void *calloc(size_t nmemb, size_t size)
{
    return fails() ? NULL : NEXT(calloc)(nmemb, size);
}

EARLY void *realloc(void *ptr, size_t size)
{
    return size > 0 && fails() ? NULL : NEXT(realloc)(ptr, size);
}

/* AddressSanitizer's own versions of these two would not pass through the ones above. */

void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
    size_t bytes;
    return __builtin_mul_overflow(nmemb, size, &bytes) ? NULL : realloc(ptr, bytes);
}

char *strdup(const char *s)
{
    size_t size = strlen(s) + 1;
    char *copy = malloc(size);
    return copy ? memcpy(copy, s, size) : NULL;
}
