/* A configuration has unsigned 64-bit numbers (--ulimit memlock=-1 is 2^64 - 1), which jansson
 * refuses. They pass through it as strings that start with a NUL, which no string of the input may.
 */
#include "hook.h"

#define NUL "\\u0000"

enum { SAFE_DIGITS = 18 };

/* A string with its quotes, a number, or any one character. */
static size_t token_length(const char *text)
{
    if (*text != '"')
        return MAX(strspn(text, DIGITS "+-.eE"), 1);
    size_t length = 1;
    while (text[length] && text[length] != '"')
        length += text[length] == '\\' && text[length + 1] ? 2 : 1;
    return length + (text[length] == '"');
}

static bool is_wrapped(const char *token)
{
    return has_prefix(token, "\"" NUL);
}

static int wrap_long_integers(const char *text, FILE *out)
{
    for (size_t length; *text; text += length) {
        length = token_length(text);
        if (is_wrapped(text))
            return -EINVAL;
        bool is_long = length > SAFE_DIGITS && strspn(text, DIGITS) == length;
        (void)fprintf(out, is_long ? "\"" NUL "%.*s\"" : "%.*s", (int)length, text);
    }
    return 0;
}

json_t *document_parse(const char *text)
{
    AUTO_FREE char *wrapped = NULL;
    size_t size;
    FILE *stream = open_memstream(&wrapped, &size);
    if (!stream)
        return NULL;
    int error = wrap_long_integers(text, stream);
    if (fclose(stream) != 0 || error)
        return NULL;
    json_auto_t *document = json_loads(wrapped, JSON_ALLOW_NUL, NULL);
    return json_is_object(document) ? json_incref(document) : NULL;
}

json_t *document_read(FILE *in)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    return getdelim(&text, &size, '\0', in) > 0 && feof(in) ? document_parse(text) : NULL;
}

int document_write(const json_t *document, FILE *out)
{
    AUTO_FREE char *text = json_dumps(document, JSON_COMPACT);
    if (!text)
        return -ENOMEM;
    for (const char *token = text, *end; *token; token = end) {
        end = token + token_length(token);
        if (is_wrapped(token))
            (void)fwrite(token + strlen("\"" NUL), 1, end - token - strlen("\"" NUL "\""), out);
        else
            (void)fwrite(token, 1, end - token, out);
    }
    return fflush(out) == 0 && !ferror(out) ? 0 : -EIO;
}
