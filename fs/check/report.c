#include "report.h"

#include "fs/util/text.h"

#include <stdarg.h>

enum { WIDTH = 100, TEXT_SIZE = 8192 };

/* The length of the words that fit into `room`; at least one, however long. */
static size_t fitting_length(const char *text, size_t room)
{
    if (strlen(text) <= room)
        return strlen(text);
    const char *blank = memrchr(text + 1, ' ', room);
    return blank ? (size_t)(blank - text) : 1 + strcspn(text + 1, " ");
}

PRINTF_LIKE(3, 0)
static void print_wrapped(FILE *out, const char *label, const char *format, va_list arguments)
{
    char raw[TEXT_SIZE], safe[TEXT_SIZE];
    (void)vsnprintf(raw, sizeof(raw), format, arguments);
    int margin = (int)strlen(label);
    for (const char *text = ESCAPED(raw, safe); *text; label = "") {
        size_t length = fitting_length(text, (size_t)(WIDTH - margin));
        (void)fprintf(out, "%*s%.*s\n", margin, label, (int)length, text);
        text += length + strspn(text + length, " ");
    }
}

void report_finding(struct report *report, enum severity severity, const char *format, ...)
{
    report->problems += severity == SEVERITY_PROBLEM;
    va_list arguments;
    va_start(arguments, format);
    print_wrapped(report->out, severity == SEVERITY_PROBLEM ? "problem: " : "note:    ", format,
                  arguments);
    va_end(arguments);
}

void report_fix(struct report *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_wrapped(report->out, "    fix: ", format, arguments);
    va_end(arguments);
}

void report_line(struct report *report, const char *label, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_wrapped(report->out, label, format, arguments);
    va_end(arguments);
}
