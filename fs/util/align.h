/* Aligned columns for people. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum { TABLE_COLUMNS_MAX = 16 };

/* `rows` has a line for each row, and a tab after each cell but the last, which is cut
 * where the line would be wider than `width`; but not within its first word if `keeps_word`. */
void table_print(const char *rows, size_t width, bool keeps_word, FILE *out);
