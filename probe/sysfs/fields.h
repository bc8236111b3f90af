/* Parsers for the text that the kernel prints. They take any terminated string, allocate nothing
 * and touch no file. */
#pragma once

#include "basics.h"

/* Reads unsigned digits of base 10, or of base 16 with or without "0x", and moves *cursor past
 * them. Returns false, and changes nothing, if there are none or they overflow. */
bool cursor_take_digits(const char **cursor, int base, uint64_t *number);

/* The same for the next word of the line, which must be all number. *cursor may be NULL. */
bool cursor_take_number(const char **cursor, int base, uint64_t *number);

/* The value on the first line whose first word is `key`, or NULL. It ends where that line does. */
const char *field_find(const char *text, const char *key);

/* That value as a decimal number, or `otherwise`. */
uint64_t field_number(const char *text, const char *key, uint64_t otherwise);

/* N if all of `name` is `prefix` and the decimal number N, as in "renderD128"; else -1. */
int numbered_name_parse(const char *name, const char *prefix);

/* Copies the first line of `text`, trimmed, cut to fit, and with '?' for what is not printable
 * ASCII. NULL gives an empty string. */
void copy_first_line(char *line, size_t size, const char *text);
