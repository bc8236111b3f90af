/* Docker's daemon.json. */
#include "runc.h"

#include <libgen.h>
#include <sys/stat.h>

#define RUNTIME_NAME "gpufs"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A file that is absent or blank is an empty object, as it is to Docker. */
static int load(const char *path, json_t **settings, struct refusal *why)
{
    AUTO_FREE char *bytes = NULL;
    int error = client_read(path, &bytes);
    if (error && error != -ENOENT)
        return REFUSE(why, -error, "cannot read %s: %s", path, strerror(-error));
    const char *text = bytes ?: "";
    text += has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    if (!text[strspn(text, BLANKS "\r\n")])
        text = "{}";
    /* Of a key that stands twice, one would be lost. */
    json_error_t fault;
    json_auto_t *strict =
        json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &fault);
    if (!strict)
        return REFUSE(why, EINVAL, "%s:%d: %s; correct that first", path, fault.line, fault.text);
    *settings = document_parse(text);
    return *settings ? 0 : REFUSE(why, EINVAL, "%s holds no JSON object; correct that first", path);
}

static int save(const json_t *settings, const char *path, struct refusal *why)
{
    char folder[CLIENT_PATH_SIZE];
    SET_TEXT(folder, path);
    (void)mkdir(dirname(folder), 0755);
    AUTO_FREE char *target = realpath(path, NULL); /* a link stays one */
    int error = document_save(settings, JSON_INDENT(2), target ?: path);
    return error ? REFUSE(why, -error, "cannot write %s: %s", path, strerror(-error)) : 0;
}

int register_runtime(const char *path, bool as_default, struct refusal *why)
{
    json_auto_t *settings = NULL;
    int error = load(path, &settings, why);
    if (error)
        return error;
    json_auto_t *before = json_deep_copy(settings);
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    json_t *entry = document_make(settings, "runtimes." RUNTIME_NAME, json_object());
    if (json_object_set_new(entry, "path", json_string(program)) < 0 ||
        (as_default &&
         json_object_set_new(settings, "default-runtime", json_string(RUNTIME_NAME)) < 0))
        return REFUSE(why, EINVAL, "cannot add to `runtimes` in %s; is it an object?", path);
    if (json_equal(settings, before)) {
        (void)printf("%s has the runtime " RUNTIME_NAME " already.\n", path);
        return 0;
    }
    error = save(settings, path, why);
    if (error)
        return error;
    const char *former = document_text(before, "default-runtime");
    if (as_default && strcmp(former, RUNTIME_NAME) != 0)
        (void)printf("The default runtime was %s.\n", *former ? former : "runc");
    (void)printf("%s now has the runtime " RUNTIME_NAME ". It takes effect when Docker reloads.\n",
                 path);
    return 0;
}
