/* Past use, as CSV. */
#include "fs/files/show.h"
#include "fs/util/text.h"
#include "fs/util/users.h"

#define SECONDS_PER_HOUR 3600.0

/* A history of one piece has a true size and can be seeked. */
enum { ROWS_PER_PIECE = 20000 };

/* A spreadsheet takes a cell that starts with one of these for a formula. */
static void print_cell(FILE *out, const char *text)
{
    bool is_formula = *text && strchr("=+-@", text[strspn(text, " ")]);
    bool is_quoted = is_formula || strpbrk(text, ",;\"");
    (void)fprintf(out, "%s%s", is_quoted ? "\"" : "", is_formula ? "'" : "");
    for (; *text; text++) {
        if (*text == '"')
            (void)fputc('"', out);
        (void)fputc(*text, out);
    }
    (void)fputs(is_quoted ? "\"," : ",", out);
}

struct piece {
    FILE *out;
    unsigned rows;
};

static void print_past_session(void *context, const struct past_session *session)
{
    struct piece *piece = context;
    FILE *out = piece->out;
    piece->rows++;
    char time[TIME_TEXT_SIZE];
    print_cell(out, session->id);
    print_cell(out, user_name(session->uid));
    print_cell(out, session->gpus);
    print_cell(out, session->request);
    print_cell(out, format_time(session->created, time));
    print_cell(out, session->granted ? format_time(session->granted, time) : "");
    print_cell(out, format_time(session->ended, time));
    (void)fprintf(out, "%.6f,%s\n", session->gpu_seconds / SECONDS_PER_HOUR, session->reason);
}

/* The cursor is one more than the number of the last row given, so that 0 is before the header. */
int show_history(const struct view *view, FILE *out)
{
    uint64_t last = *view->cursor ? *view->cursor - 1 : 0;
    if (*view->cursor == 0)
        (void)fputs("session,user,gpus,request,created,granted,ended,gpu_hours,reason\n", out);
    struct piece piece = {.out = out};
    int error =
        alloc_history(view->daemon->alloc, &last, ROWS_PER_PIECE, print_past_session, &piece);
    *view->cursor = piece.rows < ROWS_PER_PIECE ? STREAM_END : last + 1;
    return error ? REFUSE(view->why, -error, "the history cannot be read") : 0;
}

int show_usage(const struct view *view, FILE *out)
{
    AUTO_FREE struct monthly_use *rows = NULL;
    size_t count;
    int error = alloc_usage(view->daemon->alloc, moment_now(), &rows, &count);
    if (error)
        return REFUSE(view->why, -error, "the record of use cannot be read");
    (void)fputs("month,user,gpu_hours\n", out);
    for (size_t i = 0; i < count; i++) {
        (void)fprintf(out, "%04d-%02d,", rows[i].month / 100, rows[i].month % 100);
        print_cell(out, user_name(rows[i].uid));
        (void)fprintf(out, "%.6f\n", rows[i].gpu_seconds / SECONDS_PER_HOUR);
    }
    return 0;
}
