#include "lines.h"

#include "fs/util/text.h"

#include <stdbool.h>

/* Whether this is the rest of the open line, rather than its end or a new line. */
static bool continues_line(const char *text)
{
    const char *word = text + strspn(text, BLANKS);
    if (*word == '\r' || *word == '\n')
        return false;
    return word != text || word[strcspn(word, BLANKS "=\r\n")] == '=';
}

static int refuse_continuation(const struct line_reader *reader, struct refusal *why)
{
    struct refusal cause;
    int error = reader->undo(reader->context, &cause);
    return REFUSE(why, EINVAL,
                  "the line came in several writes, and its first part %s%s; write it in one piece",
                  error ? "stands: " : "was undone", error ? cause.sentence : "");
}

static int take_lines(char *text, bool line_is_open, const struct line_reader *reader,
                      struct refusal *why)
{
    bool is_blank = true;
    const char *after_blanks = text + strspn(text, BLANKS "\r");
    bool only_ends_line = line_is_open && (!*after_blanks || strcmp(after_blanks, "\n") == 0);
    char nothing[] = "";
    for (char *line; (line = strsep(&text, "\n"));) {
        line = text_trim(text_skip_bom(line));
        int error = *line ? reader->take(reader->context, line, why) : 0;
        if (error)
            return error;
        is_blank &= !*line;
    }
    return is_blank && !only_ends_line ? reader->take(reader->context, nothing, why) : 0;
}

int lines_write(enum line_state *state, const char *data, size_t size,
                const struct line_reader *reader, struct refusal *why)
{
    enum line_state before = *state;
    bool ends_line = size > 0 && data[size - 1] == '\n';
    *state = ends_line ? LINE_ENDED : LINE_SPOILED;
    if (size >= WRITE_SIZE_LIMIT)
        return REFUSE(why, E2BIG, "a write must be shorter than %d bytes", WRITE_SIZE_LIMIT);
    if (before == LINE_SPOILED)
        return REFUSE(why, EINVAL, "the start of this line was refused; write it in one piece");

    char text[WRITE_SIZE_LIMIT];
    memcpy(text, data, size);
    text[size] = '\0';
    if (before == LINE_OPEN && continues_line(text))
        return refuse_continuation(reader, why);
    *state = ends_line ? LINE_ENDED : LINE_OPEN;
    if (strlen(text) < size)
        return REFUSE(why, EINVAL,
                      "the write holds a NUL byte; write plain UTF-8 text, not UTF-16");
    return take_lines(text, before == LINE_OPEN, reader, why);
}
