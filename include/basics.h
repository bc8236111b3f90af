/* Small helpers that every folder uses. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define OWNER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

#define BLANKS " \t"
#define DIGITS "0123456789"
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* Times are microseconds. */
#define MILLISECOND INT64_C(1000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define NEVER INT64_MAX
#define AT_ONCE INT64_C(0) /* as a deadline */

static inline int64_t clock_microseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

/* Deadlines follow the boot clock, which counts suspend and ignores changes of the date. */
struct moment {
    int64_t boot; /* CLOCK_BOOTTIME */
    int64_t wall; /* CLOCK_REALTIME */
};

static inline struct moment moment_now(void)
{
    return (struct moment){clock_microseconds(CLOCK_BOOTTIME), clock_microseconds(CLOCK_REALTIME)};
}

static inline int64_t boot_time_of(int64_t wall, struct moment now)
{
    return now.boot + (wall - now.wall);
}

static inline int64_t wall_time_of(int64_t boot, struct moment now)
{
    return now.wall + (boot - now.boot);
}

/* For the comparison functions of qsort() and tsearch(). */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* For structs whose first member is their key, so that a bare key can be sought. */
static inline int compare_leading_u64(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static inline int compare_leading_uid(const void *a, const void *b)
{
    return COMPARE(*(const uid_t *)a, *(const uid_t *)b);
}

static inline bool has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Fills a char array, cutting what does not fit. */
#define SET_TEXT(array, text) ((void)snprintf(array, sizeof(array), "%s", text))

/* Variables marked so are released when they leave scope. NULL and negative values are skipped. */
#define AUTO_FREE __attribute__((cleanup(free_pointer)))
#define AUTO_CLOSE __attribute__((cleanup(close_descriptor)))
#define AUTO_FCLOSE __attribute__((cleanup(close_stream)))
#define AUTO_CLOSEDIR __attribute__((cleanup(close_directory)))

static inline void free_pointer(void *variable)
{
    free(*(void **)variable);
}

static inline void close_descriptor(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

static inline void close_stream(FILE **stream)
{
    if (*stream)
        (void)fclose(*stream);
}

static inline void close_directory(DIR **directory)
{
    if (*directory)
        closedir(*directory);
}
