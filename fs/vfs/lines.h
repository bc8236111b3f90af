/* Turning the writes to one descriptor into lines. */
#pragma once

#include "refusal.h"

enum { WRITE_SIZE_LIMIT = 4096 };

enum line_state {
    LINE_ENDED,
    LINE_OPEN,    /* the last write had no newline at its end */
    LINE_SPOILED, /* the start of this line was refused, so its rest is too */
};

struct line_reader {
    void *context;
    /* Gets a trimmed line that it may cut up; an empty one stands for a blank write. */
    int (*take)(void *context, char *line, struct refusal *why);
    /* Takes back the last line, if that was accepted. Returns 0, or why it still stands. */
    int (*undo)(void *context, struct refusal *why);
};

/* Returns 0, -E2BIG, -EINVAL or the reader's first error. Lines before that one stand. */
int lines_write(enum line_state *state, const char *data, size_t size,
                const struct line_reader *reader, struct refusal *why);
