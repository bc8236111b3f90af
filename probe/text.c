#include "text.h"

#include <limits.h>
#include <string.h>

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

static bool ends_word(char character)
{
    return character == '\0' || character == '\n' || character == ' ' || character == '\t';
}

const char *text_field(const char *text, const char *key)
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

/* 16 or more for a character that is no digit. */
static unsigned digit_value(char character)
{
    if (character >= '0' && character <= '9')
        return (unsigned)(character - '0');
    if (character >= 'a' && character <= 'f')
        return (unsigned)(character - 'a' + 10);
    if (character >= 'A' && character <= 'F')
        return (unsigned)(character - 'A' + 10);
    return 16;
}

bool text_take_digits(const char **cursor, unsigned base, uint64_t *number)
{
    const char *end = *cursor;
    uint64_t value = 0;
    for (; digit_value(*end) < base; end++)
        if (__builtin_mul_overflow(value, base, &value) ||
            __builtin_add_overflow(value, digit_value(*end), &value))
            return false;
    if (end == *cursor)
        return false;
    *cursor = end;
    *number = value;
    return true;
}

bool text_take_number(const char **cursor, unsigned base, uint64_t *number)
{
    if (!*cursor)
        return false;
    const char *word = skip_blanks(*cursor);
    if (base == 16 && strncmp(word, "0x", 2) == 0)
        word += 2;
    uint64_t value;
    if (!text_take_digits(&word, base, &value) || !ends_word(*word))
        return false;
    *cursor = word;
    *number = value;
    return true;
}

uint64_t text_field_number(const char *text, const char *key, uint64_t otherwise)
{
    const char *value = text_field(text, key);
    uint64_t number;
    return text_take_number(&value, 10, &number) ? number : otherwise;
}

int text_to_int(const char *text)
{
    uint64_t number;
    return text_take_digits(&text, 10, &number) && !*text && number <= INT_MAX ? (int)number : -1;
}

void text_copy_line(char *line, size_t size, const char *text)
{
    text = skip_blanks(text ? text : "");
    size_t length = strcspn(text, "\r\n");
    if (length >= size)
        length = size - 1;
    while (length > 0 && ends_word(text[length - 1]))
        length--;
    for (size_t i = 0; i < length; i++)
        line[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
    line[length] = '\0';
}
