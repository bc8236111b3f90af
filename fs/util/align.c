#include "align.h"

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

/* The bytes of the cell's first `width` characters. */
static size_t length_of(const char *cell, size_t width)
{
    size_t length = 0;
    while ((cell[length] & 0xc0) == 0x80 || width-- > 0)
        length++;
    return length;
}

static void print_last_cell(const char *cell, size_t length, size_t room, bool keeps_word,
                            FILE *out)
{
    static const char mark[] = "...";
    size_t kept = length;
    if (width_of(cell, length) > room)
        kept = MAX(length_of(cell, room - MIN(room, strlen(mark))),
                   keeps_word ? strcspn(cell, " \n") : 0);
    (void)fprintf(out, "%.*s%s\n", (int)kept, cell, kept < length ? mark : "");
}

void table_print(const char *rows, size_t width, bool keeps_word, FILE *out)
{
    size_t widths[TABLE_COLUMNS_MAX] = {0};
    measure(rows, widths);
    /* Padding is owed until a cell follows, so that no line ends in blanks. */
    for (size_t column = 0, start = 0, owed = 0, length; *rows; rows += length + 1) {
        length = strcspn(rows, "\t\n");
        if (length > 0) {
            (void)fprintf(out, "%*s", (int)owed, "");
            owed = 0;
        }
        if (rows[length] != '\t') {
            print_last_cell(rows, length, width - MIN(start, width), keeps_word, out);
            column = start = owed = 0;
            continue;
        }
        (void)fwrite(rows, 1, length, out);
        owed += widths[column] - width_of(rows, length) + GAP;
        start += widths[column] + GAP;
        column = MIN(column + 1, TABLE_COLUMNS_MAX - 1);
    }
}
