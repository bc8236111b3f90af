#include "text.h"

#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdio_ext.h>
#include <time.h>
#include <wchar.h>
#include <wctype.h>

/* Zero-width and direction marks count as printable, but change how their line reads. */
static bool is_invisible(wchar_t c)
{
    return (c >= 0x200b && c <= 0x200f) || (c >= 0x202a && c <= 0x202e) ||
           (c >= 0x2060 && c <= 0x2069) || c == 0x061c || c == 0xfeff || c == 0xa0;
}

/* The length of the printable character at `text`, or 0. */
static size_t printable_length(const char *text)
{
    if (*text >= ' ' && *text <= '~')
        return 1;
    wchar_t c;
    size_t length = mbrtowc(&c, text, strnlen(text, 4), &(mbstate_t){0});
    return length <= 4 && iswprint((wint_t)c) && !is_invisible(c) ? length : 0;
}

const char *text_escape(const char *text, char *safe, size_t size)
{
    size_t used = 0;
    while (*text && used + 4 < size) {
        size_t length = printable_length(text);
        memcpy(safe + used, text, length);
        used += length ? length : (size_t)snprintf(safe + used, 5, "\\x%02x", (unsigned char)*text);
        text += MAX(length, 1);
    }
    safe[used] = '\0';
    return safe;
}

const char *format_time(int64_t wall, char text[TIME_TEXT_SIZE])
{
    time_t seconds = wall / SECOND;
    struct tm date;
    (void)strftime(text, TIME_TEXT_SIZE, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &date));
    return text;
}

void print_figure(FILE *out, double figure)
{
    char text[64] = "unknown";
    if (isfinite(figure)) {
        int length = snprintf(text, sizeof(text), "%.3f", fmax(fmin(figure, 1e30), -1e30));
        while (text[length - 1] == '0')
            length--;
        text[text[length - 1] == '.' ? length - 1 : length] = '\0';
    }
    (void)fputs(text, out);
}

char *text_trim(char *text)
{
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    size_t length = strlen(text);
    while (length > 0 && strchr(blanks, text[length - 1]))
        text[--length] = '\0';
    return text;
}

char *text_skip_bom(char *text)
{
    return has_prefix(text, "\xef\xbb\xbf") ? text + 3 : text;
}

/* open_memstream() drops text without telling when it cannot grow, hence a stream of our own. */
static ssize_t append(void *cookie, const char *bytes, size_t size)
{
    struct text *text = cookie;
    if (text->size + size > text->room) {
        size_t room = text->size + MAX(size, text->size / 4);
        char *grown = realloc(text->bytes, room + 1);
        if (!grown)
            return 0;
        text->bytes = grown;
        text->room = room;
    }
    *(char *)mempcpy(text->bytes + text->size, bytes, size) = '\0';
    text->size += size;
    return (ssize_t)size;
}

int text_start(struct text *text)
{
    *text = (struct text){.bytes = calloc(1, 1)};
    if (text->bytes)
        text->stream = fopencookie(text, "w", (cookie_io_functions_t){.write = append});
    if (!text->stream) {
        free(text->bytes);
        return -ENOMEM;
    }
    __fsetlocking(text->stream, FSETLOCKING_BYCALLER);
    return 0;
}

int text_finish(struct text *text, int error)
{
    bool incomplete = ferror(text->stream);
    if (fclose(text->stream) != 0 || incomplete)
        error = error ? error : -ENOMEM;
    text->stream = NULL;
    if (error) {
        free(text->bytes);
        *text = (struct text){0};
    }
    return error;
}
