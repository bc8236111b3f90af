/* Past use, as CSV. */
#include "fs/util/text.h"
#include "reports.h"

#define SECONDS_PER_HOUR 3600.0

/* The first piece is kept for as long as it is read, since a full history loses its oldest rows.
 * The others are small, yet three of them hold the largest read. */
enum { ROWS_IN_FIRST_PIECE = 20000, ROWS_PER_PIECE = 6000 };

/* A spreadsheet takes a cell that starts with one of these for a formula. */
static void print_cell(FILE *out, const char *text)
{
    bool is_formula = *text && strchr("=+-@", text[strspn(text, " ")]);
    if (!is_formula && !strpbrk(text, ",;\"")) {
        (void)fputs(text, out);
        (void)fputc(',', out);
        return;
    }
    (void)fputs(is_formula ? "\"'" : "\"", out);
    for (; *text; text++) {
        if (*text == '"')
            (void)fputc('"', out);
        (void)fputc(*text, out);
    }
    (void)fputs("\",", out);
}

/* An unknown one is an empty cell. */
static void print_number(FILE *out, double number, int decimals, char separator)
{
    if (!isnan(number))
        (void)fprintf(out, "%.*f", decimals, number);
    (void)fputc(separator, out);
}

struct piece {
    FILE *out;
    struct name_list *names;
    unsigned rows;
    uint64_t last;
};

static int print_past_session(void *context, void *row)
{
    const struct past_session *session = row;
    struct piece *piece = context;
    FILE *out = piece->out;
    piece->rows++;
    piece->last = session->number;
    char time[TIME_TEXT_SIZE];
    print_cell(out, session->id);
    print_cell(out, name_in(piece->names, session->uid));
    print_cell(out, session->gpus);
    print_cell(out, session->request);
    print_cell(out, format_time(session->created, time));
    print_cell(out, session->granted ? format_time(session->granted, time) : "");
    print_cell(out, format_time(session->ended, time));
    (void)fprintf(out, "%.6f,%s,", session->gpu_seconds / SECONDS_PER_HOUR, session->reason);
    char safe[4 * COMMAND_SIZE];
    print_cell(out, ESCAPED(session->job.command, safe));
    print_number(out, session->job.exit_status < 0 ? NAN : (double)session->job.exit_status, 0,
                 ',');
    print_number(out, session->job.utilization.average, 1, ',');
    print_number(out, session->job.memory.peak, 0, '\n');
    return 0;
}

/* The cursor is the number of the last row given. */
int report_history(struct snapshot *snapshot, uint64_t *cursor, FILE *out)
{
    unsigned limit = *cursor ? ROWS_PER_PIECE : ROWS_IN_FIRST_PIECE;
    if (*cursor == 0)
        (void)fputs("session,user,gpus,request,created,granted,ended,gpu_hours,reason,"
                    "command,exit_status,utilization_percent,memory_peak_bytes\n",
                    out);
    struct piece piece = {.out = out, .names = &snapshot->names};
    int error = alloc_history(snapshot->state_path, *cursor, limit, print_past_session, &piece);
    *cursor = piece.rows < limit ? 0 : piece.last;
    return error;
}

int report_usage(struct snapshot *snapshot, FILE *out)
{
    AUTO_FREE struct monthly_use *rows = NULL;
    size_t count;
    int error = alloc_usage(snapshot->state_path, snapshot->now, &rows, &count);
    if (error)
        return error;
    (void)fputs("month,user,gpu_hours\n", out);
    for (size_t i = 0; i < count; i++) {
        (void)fprintf(out, "%04d-%02d,", rows[i].month / 100, rows[i].month % 100);
        print_cell(out, name_in(&snapshot->names, rows[i].uid));
        (void)fprintf(out, "%.6f\n", rows[i].gpu_seconds / SECONDS_PER_HOUR);
    }
    return 0;
}
