/* What gpufs-run tells its user. */
#pragma once

#include "basics.h"

enum exit_status {
    EXIT_NO_GPU = 75, /* EX_TEMPFAIL */
    EXIT_OWN_FAILURE = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

/* Writes one line to stderr. Bytes that a terminal could obey are shown as \xNN. */
PRINTF_LIKE(1, 2) void report(const char *format, ...);

/* Reports, and yields the negative of `error`. */
#define FAIL(error, ...) (report(__VA_ARGS__), -(error))
