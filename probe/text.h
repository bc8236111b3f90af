/* Parsers for the text that the kernel prints. They take any terminated string, allocate nothing
 * and touch no file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The value on the first line whose first word is `key`, or NULL. It ends where that line does. */
const char *text_field(const char *text, const char *key);

/* Reads unsigned digits of base 10 or 16 at *cursor and moves it past them. Returns false, and
 * changes nothing, if there are none or they overflow. */
bool text_take_digits(const char **cursor, unsigned base, uint64_t *number);

/* As text_take_digits(), for the next word of the line, which must be a number as a whole. Base 16
 * allows "0x". *cursor may be NULL. */
bool text_take_number(const char **cursor, unsigned base, uint64_t *number);

/* The decimal number in a field, or `otherwise`. */
uint64_t text_field_number(const char *text, const char *key, uint64_t otherwise);

/* A process id or descriptor number that is all of `text`, or -1. */
int text_to_int(const char *text);

/* Copies the first line of `text`, trimmed, cut to fit, and with '?' for what is not printable
 * ASCII. NULL gives an empty string. */
void text_copy_line(char *line, size_t size, const char *text);
