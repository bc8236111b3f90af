/* Text that came from users, and times, made safe to print. */
#pragma once

#include "basics.h"
#include "hash.h"

enum { TIME_TEXT_SIZE = 32, PROCESS_NAME_TEXT_SIZE = 68 };

/* Keeps printable UTF-8, and writes every other byte as \xNN, so that the result is one line that
 * cannot steer a terminal. What does not fit is cut. Returns `safe`. */
const char *text_escape(const char *text, char *safe, size_t size);
#define ESCAPED(text, safe) text_escape(text, safe, sizeof(safe))

/* As 2026-12-25T09:30:00Z. Returns `text`. */
const char *format_time(int64_t wall, char text[TIME_TEXT_SIZE]);

/* Prints a number without an exponent and with at most three decimals, or "unknown" for NAN. */
void print_figure(FILE *out, double figure);

/* Cuts off blanks and line ends in place, and returns the rest. */
char *text_trim(char *text);

/* Skips a byte order mark. */
char *text_skip_bom(char *text);

/* Text in memory, written through a stream by one thread. */
struct text {
    FILE *stream;
    char *bytes; /* the caller frees it after text_finish() succeeds */
    size_t size, room;
};

/* Both return 0 or -ENOMEM. text_finish() also passes on `error`, and frees all on any error. */
int text_start(struct text *text);
int text_finish(struct text *text, int error);
