#include "table.h"

#include "basics.h"

enum { GAP = 2 };

/* In characters: UTF-8's continuation bytes take no room. */
static size_t width_of(const char *cell, size_t length)
{
    size_t width = 0;
    for (size_t i = 0; i < length; i++)
        width += (cell[i] & 0xc0) != 0x80;
    return width;
}

static void measure(const char *rows, size_t widths[TABLE_COLUMNS_MAX])
{
    for (size_t column = 0, length; *rows; rows += length + 1) {
        length = strcspn(rows, "\t\n");
        if (rows[length] != '\t') {
            column = 0;
            continue;
        }
        widths[column] = MAX(widths[column], width_of(rows, length));
        column = MIN(column + 1, TABLE_COLUMNS_MAX - 1);
    }
}

void table_print(const char *rows, FILE *out)
{
    size_t widths[TABLE_COLUMNS_MAX] = {0};
    measure(rows, widths);
    /* Padding is owed until a cell follows, so that no line ends in blanks. */
    for (size_t column = 0, owed = 0, length; *rows; rows += length + 1) {
        length = strcspn(rows, "\t\n");
        if (length > 0) {
            (void)fprintf(out, "%*s%.*s", (int)owed, "", (int)length, rows);
            owed = 0;
        }
        if (rows[length] != '\t') {
            (void)fputc('\n', out);
            column = owed = 0;
            continue;
        }
        owed += widths[column] - width_of(rows, length) + GAP;
        column = MIN(column + 1, TABLE_COLUMNS_MAX - 1);
    }
}
