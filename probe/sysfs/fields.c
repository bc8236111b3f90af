#include "fields.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, BLANKS);
}

static bool ends_word(char character)
{
    return character == '\0' || character == '\n' || character == ' ' || character == '\t';
}

bool cursor_take_digits(const char **cursor, int base, uint64_t *number)
{
    /* strtoull() would also take a sign, or go on to the next line. */
    if (!isxdigit((unsigned char)**cursor))
        return false;
    char *end;
    errno = 0;
    uint64_t value = strtoull(*cursor, &end, base);
    if (errno || end == *cursor)
        return false;
    *cursor = end;
    *number = value;
    return true;
}

bool cursor_take_number(const char **cursor, int base, uint64_t *number)
{
    const char *word = skip_blanks(*cursor ? *cursor : "");
    uint64_t value;
    if (!cursor_take_digits(&word, base, &value) || !ends_word(*word))
        return false;
    *cursor = word;
    *number = value;
    return true;
}

const char *field_find(const char *text, const char *key)
{
    size_t length = strlen(key);
    while (*text) {
        if (*text == *key && strncmp(text, key, length) == 0 && ends_word(text[length]))
            return skip_blanks(text + length);
        text = strchrnul(text, '\n');
        if (*text)
            text++;
    }
    return NULL;
}

uint64_t field_number(const char *text, const char *key, uint64_t otherwise)
{
    const char *value = field_find(text, key);
    uint64_t number;
    return cursor_take_number(&value, 10, &number) ? number : otherwise;
}

int numbered_name_parse(const char *name, const char *prefix)
{
    if (!has_prefix(name, prefix))
        return -1;
    name += strlen(prefix);
    uint64_t number;
    return cursor_take_digits(&name, 10, &number) && !*name && number <= INT_MAX ? (int)number : -1;
}

void copy_first_line(char *line, size_t size, const char *text)
{
    text = skip_blanks(text ? text : "");
    size_t length = MIN(strcspn(text, "\r\n"), size - 1);
    while (length > 0 && ends_word(text[length - 1]))
        length--;
    for (size_t i = 0; i < length; i++)
        line[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
    line[length] = '\0';
}
