/* Writes to one descriptor, parted by '|'. A line that starts with '!' is refused, and one that
 * starts with '?' is held if it can be. The first byte says whether they are a list, and blocks. */
#include "fs/vfs/lines.h"
#include "fuzz.h"

#include <stdbool.h>

#define TRIMMED " \t\r"

static int take_lines(struct lines *lines, const struct chunk *chunk, struct refusal *why)
{
    char line[LINE_SIZE_LIMIT];
    int result;
    for (; (result = lines_peek(lines, line, why)) > 0; lines_advance(lines)) {
        size_t length = strlen(line);
        assert(length > 0 && !strchr(line, '\n') && strstr(lines->text, line));
        assert(!strchr(TRIMMED, *line) && !strchr(TRIMMED, line[length - 1]));
        if (*line == '!')
            return REFUSE(why, EINVAL, "refused");
        if (*line == '?' && chunk->may_be_list && lines_may_hold(lines)) {
            lines_hold(lines);
            break;
        }
    }
    return MIN(result, 0);
}

static enum line_state check_write(enum line_state before, struct line_memory *memory,
                                   const struct chunk *chunk)
{
    struct lines lines;
    struct refusal why = {""};
    int error = lines_begin(&lines, before, memory, chunk, &why);
    assert(!lines.must_undo || before == LINE_OPEN);
    if (!error)
        error = lines.must_undo || lines.is_blank ? REFUSE(&why, EINVAL, "refused")
                                                  : take_lines(&lines, chunk, &why);
    enum line_state state = lines_end(&lines, memory, chunk, error != 0);
    assert(!error || *why.sentence);
    assert((state == LINE_HELD) == (memory->held != NULL));
    assert(!memory->held ||
           (strlen(memory->held) < LINE_SIZE_LIMIT && !strchr(memory->held, '\n')));
    assert(error ||
           (state == LINE_ENDED) == (!chunk->data || chunk->data[chunk->size - 1] == '\n'));
    assert(error ||
           (before != LINE_SPOILED && (!chunk->data || !memchr(chunk->data, 0, chunk->size))));
    return state;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum line_state state = LINE_ENDED;
    struct line_memory memory = {0};
    const char *text = (const char *)data;
    for (size_t start = 0, length; start < size; start += length + 1) {
        const char *bar = memchr(text + start, '|', size - start);
        length = bar ? (size_t)(bar - text) - start : size - start;
        struct chunk chunk = {text + start, length, (int64_t)(start + 1) * SECOND / 8,
                              .may_be_list = *data % 2, .is_block = *data % 4 == 3};
        if (length > 0)
            state = check_write(state, &memory, &chunk);
    }
    if (state == LINE_HELD)
        check_write(state, &memory, &(struct chunk){0});
    return 0;
}
