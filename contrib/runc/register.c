/* Docker's daemon.json. */
#include "runc.h"

#include <libgen.h>
#include <sys/stat.h>

#define RUNTIME_NAME "gpufs"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Whether a file that is not there may be made. */
static int check_new(const char *path, struct refusal *why)
{
    struct stat link;
    if (lstat(path, &link) == 0)
        return REFUSE(why, ENOENT, "%s is a link to nothing; make its target first", path);
    if (strcmp(strrchr(path, '.') ?: "", ".json") != 0)
        return REFUSE(why, ENOENT,
                      "there is no file %s, and a new one must end in .json; the options are "
                      "--default and --undo",
                      path);
    return 0;
}

/* A file that is absent or blank is an empty object, as it is to Docker. */
static int load(const char *path, json_t **settings, struct refusal *why)
{
    AUTO_FREE char *bytes = NULL;
    int error = client_read(path, &bytes);
    if (error == -ENOENT && check_new(path, why) < 0)
        return error;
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

static const char *default_of(const json_t *settings)
{
    const char *name = document_text(settings, "default-runtime");
    return *name ? name : "runc";
}

static bool add(json_t *settings, bool as_default)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    json_t *entry = document_make(settings, "runtimes." RUNTIME_NAME, json_object());
    return json_object_set_new(entry, "path", json_string(program)) == 0 &&
           (!as_default ||
            json_object_set_new(settings, "default-runtime", json_string(RUNTIME_NAME)) == 0);
}

/* The name stays, since each container that was made with it has stored it. */
static bool undo(json_t *settings)
{
    if (strcmp(default_of(settings), RUNTIME_NAME) == 0)
        json_object_del(settings, "default-runtime");
    json_t *entry = document_find(settings, "runtimes." RUNTIME_NAME);
    return !entry || json_object_set_new(entry, "path", json_string("runc")) == 0;
}

int register_runtime(const char *path, enum registration kind, struct refusal *why)
{
    json_auto_t *settings = NULL;
    int error = load(path, &settings, why);
    if (error)
        return error;
    json_auto_t *before = json_deep_copy(settings);
    if (!(kind == REGISTER_UNDO ? undo(settings) : add(settings, kind == REGISTER_DEFAULT)))
        return REFUSE(why, EINVAL, "cannot change `runtimes` in %s; is it an object?", path);
    if (json_equal(settings, before)) {
        (void)printf("%s is as you ask already.\n", path);
        return 0;
    }
    error = save(settings, path, why);
    if (error)
        return error;
    (void)printf("In %s, the runtime " RUNTIME_NAME " is now %s.\n", path,
                 document_text(settings, "runtimes." RUNTIME_NAME ".path"));
    if (strcmp(default_of(before), default_of(settings)) != 0)
        (void)printf("The default runtime is now %s, and was %s.\n", default_of(settings),
                     default_of(before));
    (void)printf("It takes effect when Docker reloads.\n");
    return 0;
}
