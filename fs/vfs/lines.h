/* Turning the writes to one descriptor into lines.
 *
 * A write that ends without a newline may be a whole line, as from `printf job1`, or may have been
 * cut anywhere, as by dd. The first must be acted on at once, since only write() can tell a shell
 * of a refusal. The second must not be. So the end of a write is held back if the write looks like
 * a block of a list. Otherwise it is taken, and taken back should the next write continue it. */
#pragma once

#include "refusal.h"

enum { LINE_SIZE_LIMIT = 4096 };

/* A pause this long ends a line as a newline does, unless it is part of a list in blocks. */
#define LINE_PAUSE SECOND

enum line_state {
    LINE_ENDED,
    LINE_OPEN,    /* the last write had no newline at its end, and was acted on */
    LINE_SPOILED, /* the start of this line was refused, so its rest is too */
    LINE_HELD,    /* its start waits for the rest */
};

/* What a descriptor remembers beside its state, and what a restart loses. It starts as all zero. */
struct line_memory {
    char *held; /* its owner frees it */
    bool comes_in_blocks;
    size_t written;
    int64_t written_at;
    bool was_refused;
};

/* A write; or, without data, the end of the held line. */
struct chunk {
    const char *data;
    size_t size;
    int64_t time;
    bool may_be_list;
    bool starts_afresh; /* the writer has gone back to the start, or has read an answer */
    bool can_read;      /* its descriptor is open for reading too */
    bool is_impatient;  /* through a descriptor with O_NONBLOCK */
    bool is_block;      /* known to be cut without regard to lines, whatever its size */
};

/* The lines of one chunk. */
struct lines {
    bool must_undo;     /* it continues a line that was acted on, and has no lines */
    bool is_blank;      /* it has no lines, and ends none */
    bool seems_cut_off; /* the closing of a list that stopped at the end of a block */

    char *text;
    size_t at, after_line, end; /* what lies beyond `end` is held */
    bool is_list, began_held, ends_line;
    enum line_state after_refusal;
};

/* Returns 0, -EINVAL, -ESTALE or -ENOMEM. Either way, lines_end() is due. */
int lines_begin(struct lines *lines, enum line_state state, const struct line_memory *memory,
                const struct chunk *chunk, struct refusal *why);
/* Gives the next line that is not blank, trimmed, until lines_advance(). Returns 1, 0 if there is
 * none, or -E2BIG. */
int lines_peek(struct lines *lines, char line[LINE_SIZE_LIMIT], struct refusal *why);
void lines_advance(struct lines *lines);
/* Whether that line could be the start of a longer one, and lines_hold() can then keep it. */
bool lines_may_hold(const struct lines *lines);
void lines_hold(struct lines *lines);
/* Whether its start was kept so, and the rest has come with this chunk. */
bool lines_was_held(const struct lines *lines);
/* Returns the descriptor's new state. */
enum line_state lines_end(struct lines *lines, struct line_memory *memory,
                          const struct chunk *chunk, bool was_refused);
