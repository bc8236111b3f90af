/* A configuration has unsigned 64-bit numbers (--ulimit memlock=-1 is 2^64 - 1), which jansson
 * refuses, and it would write 0.1 as 0.10000000000000001. Such numbers pass through it as strings
 * that start with a NUL, which no string of the input may. */
#include "oci.h"

#include <sys/stat.h>

#define NUL "\\u0000"

enum { SAFE_DIGITS = 18, KEY_SIZE = 32 };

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

static int wrap_numbers(const char *text, FILE *out)
{
    for (size_t length; *text; text += length) {
        length = token_length(text);
        if (is_wrapped(text))
            return -EINVAL;
        bool is_fragile = strspn(text, "-" DIGITS) > 0 &&
                          (length > SAFE_DIGITS || strspn(text, "-" DIGITS) < length);
        (void)fprintf(out, is_fragile ? "\"" NUL "%.*s\"" : "%.*s", (int)length, text);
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
    int error = wrap_numbers(text, stream);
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

json_t *document_load(const char *path)
{
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    return file ? document_read(file) : NULL;
}

int document_write(const json_t *document, size_t flags, FILE *out)
{
    AUTO_FREE char *text = json_dumps(document, flags);
    if (!text)
        return -ENOMEM;
    for (const char *token = text, *end; *token; token = end) {
        end = token + token_length(token);
        if (is_wrapped(token))
            (void)fwrite(token + strlen("\"" NUL), 1, end - token - strlen("\"" NUL "\""), out);
        else
            (void)fwrite(token, 1, end - token, out);
    }
    (void)fputc('\n', out);
    if (fflush(out) != 0)
        return -errno;
    return ferror(out) ? -EIO : 0;
}

static int fill_draft(int fd, const json_t *document, size_t flags, const struct stat *former)
{
    AUTO_FCLOSE FILE *file = fdopen(fd, "w");
    if (!file || fchown(fd, former->st_uid, former->st_gid) < 0 || fchmod(fd, former->st_mode) < 0)
        return -errno;
    return document_write(document, flags, file);
}

int document_save(const json_t *document, size_t flags, const char *path)
{
    char draft[CLIENT_PATH_SIZE];
    struct stat former = {.st_mode = 0644, .st_uid = geteuid(), .st_gid = getegid()};
    (void)stat(path, &former);
    (void)snprintf(draft, sizeof(draft), "%s.XXXXXX", path);
    int fd = mkstemp(draft);
    if (fd < 0)
        return -errno;
    int error = fill_draft(fd, document, flags, &former);
    if (!error && rename(draft, path) < 0)
        error = -errno;
    if (error)
        (void)unlink(draft);
    return error;
}

/* Returns the rest after the first key, or NULL. */
static const char *take_key(const char *path, char key[KEY_SIZE])
{
    size_t length = strcspn(path, ".");
    (void)snprintf(key, KEY_SIZE, "%.*s", (int)length, path);
    return path[length] ? path + length + 1 : NULL;
}

json_t *document_find(const json_t *object, const char *path)
{
    char key[KEY_SIZE];
    const char *rest = take_key(path, key);
    json_t *member = json_object_get(object, key);
    return rest ? document_find(member, rest) : member;
}

const char *document_text(const json_t *object, const char *path)
{
    return json_string_value(document_find(object, path)) ?: "";
}

json_t *document_make(json_t *object, const char *path, json_t *empty)
{
    char key[KEY_SIZE];
    json_auto_t *last = empty;
    while (path) {
        path = take_key(path, key);
        json_t *member = json_object_get(object, key);
        if (!member || json_is_null(member)) {
            member = path ? json_object() : json_incref(last);
            if (json_object_set_new(object, key, member) < 0)
                return NULL;
        }
        object = member;
    }
    return object;
}
