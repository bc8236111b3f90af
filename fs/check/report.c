/* The lines that --check prints. */
#include "check.h"
#include "fs/util/text.h"

#include <stdarg.h>

enum { WIDTH = 100, TEXT_SIZE = 8192 };

static const char *const labels[] = {
    [LINE_PLAIN] = "",         [LINE_PCI] = "  pci ",
    [LINE_NOTE] = "note:    ", [LINE_PROBLEM] = "problem: ",
    [LINE_FIX] = "    fix: ",
};

static unsigned problems;

/* The length of the words that fit into `room`; at least one, however long. */
static size_t fitting_length(const char *text, size_t room)
{
    if (strlen(text) <= room)
        return strlen(text);
    const char *blank = memrchr(text + 1, ' ', room);
    return blank ? (size_t)(blank - text) : 1 + strcspn(text + 1, " ");
}

void report_line(enum line_kind kind, const char *format, ...)
{
    char raw[TEXT_SIZE], safe[TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    const char *label = labels[kind];
    int margin = (int)strlen(label);
    for (const char *text = ESCAPED(raw, safe); *text; label = "") {
        size_t length = fitting_length(text, (size_t)(WIDTH - margin));
        (void)printf("%*s%.*s\n", margin, label, (int)length, text);
        text += length + strspn(text + length, " ");
    }
    problems += kind == LINE_PROBLEM;
}

int report_finish(void)
{
    if (problems)
        (void)printf("%u problem%s.\n", problems, problems > 1 ? "s" : "");
    else
        (void)puts("No problems.");
    return fflush(stdout) == 0 && problems == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
