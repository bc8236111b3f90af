#include "lines.h"

#include "fs/util/text.h"

/* Programs write whole blocks of a multiple of this. */
enum { BLOCK_SIZE = 512 };

/* Whether the writer has meant its last write as a whole line, although that had no newline. */
static bool is_new_line(const struct line_memory *memory, const struct chunk *chunk)
{
    if (chunk->starts_afresh || memory->comes_in_blocks)
        return chunk->starts_afresh;
    return chunk->time - memory->written_at >= LINE_PAUSE ||
           (memory->was_refused && !memchr(chunk->data, '\n', chunk->size));
}

/* Whether this is more of the open line, rather than its end or a new line. */
static bool continues_line(const char *text, const struct line_memory *memory,
                           const struct chunk *chunk)
{
    const char *word = text + strspn(text, BLANKS);
    if (*word == '\r' || *word == '\n')
        return false;
    return word != text || word[strcspn(word, BLANKS "=\r\n")] == '=' ||
           !is_new_line(memory, chunk);
}

static bool is_blank(char *text, enum line_state state)
{
    const char *after_blanks = text + strspn(text, BLANKS "\r");
    if (state == LINE_OPEN && (!*after_blanks || strcmp(after_blanks, "\n") == 0))
        return false;
    text = text_skip_bom(text);
    return text[strspn(text, BLANKS "\r\n")] == '\0';
}

static int join(struct lines *lines, const struct line_memory *memory, const struct chunk *chunk)
{
    const char *held = memory->held ? memory->held : "";
    char *end = lines->text = malloc(strlen(held) + 1 + chunk->size + 1);
    if (!end)
        return -ENOMEM;
    end = stpcpy(end, held);
    if (*held && chunk->data && is_new_line(memory, chunk))
        *end++ = '\n';
    else
        lines->began_held = *held && chunk->data;
    if (chunk->data)
        end = mempcpy(end, chunk->data, chunk->size);
    *end = '\0';
    lines->end = (size_t)(end - lines->text);
    return 0;
}

int lines_begin(struct lines *lines, enum line_state state, const struct line_memory *memory,
                const struct chunk *chunk, struct refusal *why)
{
    *lines = (struct lines){.ends_line = !chunk->size || chunk->data[chunk->size - 1] == '\n'};
    lines->after_refusal = lines->ends_line ? LINE_ENDED : LINE_SPOILED;
    if (state == LINE_SPOILED)
        return REFUSE(why, EINVAL, "the start of this line was refused; write it in one piece");
    if (state == LINE_HELD && !memory->held)
        return REFUSE(why, ESTALE, "gpufs restarted in the middle of a line; write the rest again");
    if (join(lines, memory, chunk) < 0)
        return REFUSE_NO_MEMORY(why);
    lines->must_undo =
        state == LINE_OPEN && chunk->data && continues_line(lines->text, memory, chunk);
    if (lines->must_undo)
        return 0;
    if (strlen(lines->text) < lines->end)
        return REFUSE(why, EINVAL,
                      "the write holds a NUL byte; write plain UTF-8 text, not UTF-16");

    bool is_block =
        chunk->is_block || chunk->size % BLOCK_SIZE == 0 || chunk->size >= LINE_SIZE_LIMIT;
    lines->seems_cut_off =
        !chunk->data && memory->comes_in_blocks && memory->written % BLOCK_SIZE == 0;
    lines->is_list = chunk->may_be_list && (is_block || memory->comes_in_blocks);
    lines->is_blank = !chunk->is_block && !memory->comes_in_blocks && is_blank(lines->text, state);
    const char *newline = strrchr(lines->text, '\n');
    size_t last_line = newline ? (size_t)(newline + 1 - lines->text) : 0;
    if (lines->is_list && lines->end - last_line < LINE_SIZE_LIMIT)
        lines->end = last_line;
    /* The kernel cuts a very long write, and offers a refused piece again, without its start. */
    if (lines->began_held)
        lines->after_refusal = LINE_SPOILED;
    else if (!lines->ends_line && !lines->is_list && chunk->size < LINE_SIZE_LIMIT)
        lines->after_refusal = LINE_OPEN;
    return 0;
}

int lines_peek(struct lines *lines, char line[LINE_SIZE_LIMIT], struct refusal *why)
{
    for (; lines->at < lines->end; lines_advance(lines)) {
        size_t length = strcspn(lines->text + lines->at, "\n");
        if (length >= LINE_SIZE_LIMIT)
            return REFUSE(why, E2BIG, "a line must be shorter than %d bytes", LINE_SIZE_LIMIT);
        lines->after_line = lines->at + length + 1;
        *(char *)mempcpy(line, lines->text + lines->at, length) = '\0';
        const char *trimmed = text_trim(text_skip_bom(line));
        memmove(line, trimmed, strlen(trimmed) + 1);
        if (*line)
            return 1;
    }
    return 0;
}

void lines_advance(struct lines *lines)
{
    lines->at = lines->after_line;
}

bool lines_may_hold(const struct lines *lines)
{
    return !lines->ends_line && lines->after_line > lines->end;
}

bool lines_was_held(const struct lines *lines)
{
    return lines->began_held && !lines->is_list && lines->at == 0;
}

void lines_hold(struct lines *lines)
{
    lines->end = lines->at;
}

enum line_state lines_end(struct lines *lines, struct line_memory *memory,
                          const struct chunk *chunk, bool was_refused)
{
    bool holds = !was_refused && lines->text[lines->end];
    if (holds)
        memmove(lines->text, lines->text + lines->end, strlen(lines->text + lines->end) + 1);
    else
        free(lines->text);
    free(memory->held);
    /* If realloc() fails to shrink it, the larger block is kept. */
    char *held = holds ? realloc(lines->text, strlen(lines->text) + 1) : NULL;
    *memory = (struct line_memory){
        .held = holds && !held ? lines->text : held,
        .comes_in_blocks =
            !was_refused && lines->is_list && (holds || chunk->is_block || memory->comes_in_blocks),
        .written = chunk->data ? memory->written + chunk->size : 0,
        .written_at = chunk->time,
        .was_refused = was_refused,
    };
    lines->text = NULL;
    if (was_refused)
        return lines->after_refusal;
    if (holds)
        return LINE_HELD;
    return lines->ends_line ? LINE_ENDED : LINE_OPEN;
}
