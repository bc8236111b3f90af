/* Writes to one descriptor, parted by '|'. A line that starts with '!' is refused. */
#include "fs/vfs/lines.h"
#include "fuzz.h"

#include <stdbool.h>

#define TRIMMED " \t\r"

struct write {
    const char *data;
    size_t size;
    unsigned taken, undone;
    bool refused;
};

static int take(void *context, char *line, struct refusal *why)
{
    struct write *write = context;
    size_t length = strlen(line);
    assert(!write->refused && !write->undone && !strchr(line, '\n'));
    assert(length == 0 || (!strchr(TRIMMED, *line) && !strchr(TRIMMED, line[length - 1])));
    assert(length > 0 ? memmem(write->data, write->size, line, length) != NULL : !write->taken);
    write->taken++;
    write->refused = length == 0 || *line == '!';
    return write->refused ? REFUSE(why, EINVAL, "refused") : 0;
}

static int undo(void *context, struct refusal *why)
{
    struct write *write = context;
    write->undone++;
    return write->size % 2 ? REFUSE(why, EIO, "it stands") : 0;
}

static void check_write(enum line_state *state, const char *data, size_t size)
{
    struct write write = {.data = data, .size = size};
    struct refusal why = {""};
    enum line_state before = *state;
    int error = lines_write(state, data, size, &(struct line_reader){&write, take, undo}, &why);
    assert(error ? *why.sentence : !write.refused && !write.undone);
    assert(write.undone <= (before == LINE_OPEN));
    assert(error || write.taken > 0 || before == LINE_OPEN);
    assert((*state == LINE_ENDED) == (size > 0 && data[size - 1] == '\n'));
    if (size >= WRITE_SIZE_LIMIT || before == LINE_SPOILED || memchr(data, '\0', size))
        assert(error && !write.taken);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum line_state state = LINE_ENDED;
    const char *text = (const char *)data;
    for (size_t start = 0, length; start < size; start += length + 1) {
        const char *bar = memchr(text + start, '|', size - start);
        length = bar ? (size_t)(bar - text) - start : size - start;
        check_write(&state, text + start, length);
    }
    return 0;
}
