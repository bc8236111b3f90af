/* The whole host on one screen: which tables `status` has, and how many rows of each. */
#include "status.h"

#include "cells.h"
#include "fs/util/align.h"

/* A host with more GPUs gets a line more for each. */
enum { SCREEN_LINES = 40, SCREEN_GPUS = 8, TABLES = 6 };

#define ALL SIZE_MAX

struct table {
    void (*print_rows)(struct snapshot *snapshot, FILE *rows);
    bool has_heading;
    size_t least;     /* rows that it keeps when lines are short */
    const char *rest; /* the file that has the others */
};

static const struct table each_session[TABLES] = {
    {rows_of_gpus, true, ALL, NULL},          {rows_of_notes, false, ALL, NULL},
    {rows_of_holders, true, ALL, NULL},       {rows_of_reservations, true, 3, "calendar"},
    {rows_of_waiting_users, true, ALL, NULL}, {rows_of_waiters, true, 1, "queue"},
};

/* With the least of each, this always fits. */
static const struct table each_user[TABLES] = {
    {rows_of_gpus, true, ALL, NULL},
    {rows_of_notes, false, 3, "status.json"},
    {rows_of_shared_memory, false, SCREEN_GPUS, "gpus/N/processes"},
    {rows_of_users, true, 12, "queue and status.json"},
    {rows_of_reservations, true, 2, "calendar"},
};

struct screen {
    const struct table *tables;
    struct text texts[TABLES];
    size_t rows[TABLES], shown[TABLES];
    size_t lines;
};

static void screen_done(struct screen *screen)
{
    for (size_t i = 0; i < TABLES; i++)
        free(screen->texts[i].bytes);
}

static int draw(struct screen *screen, struct snapshot *snapshot)
{
    for (size_t i = 0; i < TABLES && screen->tables[i].print_rows; i++) {
        struct text text;
        size_t lines = 0;
        int error = text_start(&text);
        if (error)
            return error;
        screen->tables[i].print_rows(snapshot, text.stream);
        if ((error = text_finish(&text, 0)))
            return error;
        for (size_t at = 0; at < text.size; at++)
            lines += text.bytes[at] == '\n';
        screen->texts[i] = text;
        screen->rows[i] = screen->shown[i] = lines ? lines - screen->tables[i].has_heading : 0;
        screen->lines += lines + (i > 0 && lines > 0);
    }
    return 0;
}

static size_t spare_rows(const struct screen *screen, size_t index)
{
    return screen->shown[index] - MIN(screen->shown[index], screen->tables[index].least);
}

/* Takes rows from whichever table has most to spare. Returns whether that was enough. */
static bool shorten(struct screen *screen, size_t room)
{
    for (; screen->lines > room; screen->lines--) {
        size_t longest = 0;
        for (size_t i = 1; i < TABLES; i++)
            longest = spare_rows(screen, i) >= spare_rows(screen, longest) ? i : longest;
        if (spare_rows(screen, longest) == 0)
            return false;
        screen->shown[longest]--;
    }
    return true;
}

/* Where rows are left out, the last line says so. */
static void print_table(struct screen *screen, size_t index, FILE *out)
{
    const struct table *table = &screen->tables[index];
    size_t rows = screen->rows[index], shown = screen->shown[index];
    char *text = screen->texts[index].bytes, *end = text;
    for (size_t line = 0; line < table->has_heading + shown - (shown < rows); line++)
        end = strchr(end, '\n') + 1;
    *end = '\0';
    (void)fputs(index ? "\n" : "", out);
    /* An id is of use only as a whole. */
    table_print(text, SCREEN_WIDTH, table->print_rows == rows_of_holders, out);
    if (shown < rows)
        (void)fprintf(out, "... and %zu more; see %s\n", rows - shown + 1, table->rest);
}

/* Returns 1, having printed nothing, if they do not fit. */
static int print_screen(struct snapshot *snapshot, const struct table *tables, size_t room,
                        FILE *out)
{
    struct screen screen = {.tables = tables};
    int result = draw(&screen, snapshot) ?: !shorten(&screen, room);
    for (size_t i = 0; result == 0 && i < TABLES; i++)
        if (screen.rows[i] > 0)
            print_table(&screen, i, out);
    screen_done(&screen);
    return result;
}

int report_status(struct snapshot *snapshot, FILE *out)
{
    if (snapshot->gpu_count == 0) {
        (void)fputs(snapshot->has_hardware
                        ? "The configuration masks every GPU.\n"
                        : "No usable GPU was found; gpufs --check tells of cards that were left "
                          "out.\nTo try gpufs without one, start it with --simulate 4.\n",
                    out);
        return 0;
    }
    size_t room = SCREEN_LINES + MAX(snapshot->gpu_count, SCREEN_GPUS) - SCREEN_GPUS, holders = 0;
    FOR_EACH_USER_COPY(user, snapshot)
        holders += user->holder_count;
    int result = holders < room ? print_screen(snapshot, each_session, room, out) : 1;
    return result == 1 ? print_screen(snapshot, each_user, room, out) : result;
}
