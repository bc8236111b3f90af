/* The verbs that make a container from a bundle. */
#include "runc.h"

#define NVIDIA_RUNTIME "nvidia-container-runtime"
#define NVIDIA_SELECTOR "NVIDIA_VISIBLE_DEVICES"

/* The keeper watches this process, which becomes the runtime, so it hardly needs a limit. */
enum { START_SECONDS = 24 * 3600, NAME_LENGTH_MAX = 100, SHORT_ID_LENGTH = 12 };

struct bundle {
    char path[CLIENT_PATH_SIZE]; /* of its configuration */
    json_t *spec;
    json_t *fragment; /* the session's oci.json, once it has GPUs */
};

static const char *find_variable(const json_t *spec, const char *name)
{
    const json_t *env = document_find(spec, "process.env");
    for (size_t i = json_array_size(env); i-- > 0;) {
        const char *line = json_string_value(json_array_get(env, i)) ?: "";
        if (has_prefix(line, name) && line[strlen(name)] == '=')
            return line + strlen(name) + 1;
    }
    return NULL;
}

/* Leaves `words` empty if there is no request. */
static int read_request(struct bundle *bundle, char words[CLIENT_REQUEST_SIZE], struct refusal *why)
{
    /* Whatever does not ask is for runc alone to judge. */
    AUTO_FREE char *text = NULL;
    if (client_read(bundle->path, &text) < 0 ||
        (!strcasestr(text, "\"gpufs.") && !strcasestr(text, REQUEST_VARIABLE)))
        return 0;
    bundle->spec = document_parse(text);
    if (!bundle->spec)
        return REFUSE(why, EINVAL, "%s is no OCI configuration", bundle->path);
    int error = request_from_annotation(bundle->spec, words, why);
    return error || *words ? error : request_from_variable(bundle->spec, words, why);
}

static int name_session(struct start *start, const char *name, const char *container,
                        struct refusal *why)
{
    (void)snprintf(start->session, sizeof(start->session), "%.*s-%.*s", NAME_LENGTH_MAX, name,
                   SHORT_ID_LENGTH, container);
    if (session_id_check(start->session, why) == 0)
        return 0;
    SET_TEXT(start->session, container);
    return session_id_check(container, why);
}

/* Refuses `wait=TIME` under a restart policy, since each restart would begin the wait anew. A
 * container that has run before is let through: it got its policy later, and a refusal would leave
 * it dead. */
static int check_wait(const char *words, const struct docker_facts *docker, struct refusal *why)
{
    if (!docker->will_restart || docker->is_restart)
        return 0;
    for (; (words = request_find_word(words, "wait")); words += strlen("wait"))
        if (words[strlen("wait")] == '=')
            return REFUSE(why, EINVAL,
                          "a container with a restart policy waits without a limit: write wait, "
                          "not '%.*s'",
                          (int)MIN(strcspn(words, " "), 40), words);
    return 0;
}

static int grant_or_wait(const struct call *call, struct bundle *bundle, struct start *start,
                         struct refusal *why)
{
    struct docker_facts docker = docker_read_facts(bundle->spec, call->container);
    int error = start_check(bundle->spec, why) ?: check_wait(start->words, &docker, why) ?:
        name_session(start, docker.name, call->container, why);
    if (error)
        return error;
    bool has_wait = docker.will_restart && words_remove(start->words, "wait");
    json_auto_t *own_env = json_copy(document_find(bundle->spec, "process.env"));
    error = start_grant(start, bundle->spec, &bundle->fragment, why);
    if (!error)
        return exec_prepare(bundle->spec, bundle->fragment, own_env) < 0 ? REFUSE_NO_MEMORY(why)
                                                                         : 0;

    bool is_taken = error == -EBUSY || error == -EDQUOT;
    bool is_down = error == -ENOENT || error == -ENOTCONN;
    if (!docker.will_restart || !(docker.is_restart || (has_wait && (is_taken || is_down))))
        return error;
    if (!is_taken)
        waiting_tell(why->sentence);
    return waiting_prepare(bundle->spec, start) < 0 ? REFUSE_NO_MEMORY(why) : 0;
}

static int save_and_run(const struct call *call, const struct bundle *bundle, const char *runtime,
                        struct refusal *why)
{
    int error = document_save(bundle->spec, JSON_COMPACT, bundle->path);
    if (error)
        return REFUSE(why, EIO, "cannot write %s: %s", bundle->path, strerror(-error));
    return call_pass_to(call, runtime, why);
}

/* NVIDIA's runtime looks the libraries up anew, whereas its CDI file may be older than the driver.
 * It acts only on `create`, and passes on to runc. */
static int run_with_libraries(const struct call *call, struct bundle *bundle, struct refusal *why)
{
    const char *selected = find_variable(bundle->fragment, NVIDIA_SELECTOR);
    if (selected && strcmp(selected, "void") != 0 && strcmp(call->verb, "create") == 0) {
        int error = save_and_run(call, bundle, NVIDIA_RUNTIME, why);
        if (error != -ENOENT)
            return error;
    }
    if (spec_add_libraries(bundle->spec, bundle->fragment) < 0)
        return REFUSE_NO_MEMORY(why);
    return save_and_run(call, bundle, "runc", why);
}

static int create_from(const struct call *call, struct bundle *bundle, struct refusal *why)
{
    struct start start = {.is_named = true, .resumes = true, .seconds = START_SECONDS};
    int error = read_request(bundle, start.words, why);
    if (error || !*start.words)
        return error ?: call_pass_to(call, "runc", why);
    AUTO_CLOSE int self = start.watched = open_pidfd(getpid());
    if (self < 0)
        return REFUSE(why, -self, "cannot watch the runtime: %s", strerror(-self));
    return grant_or_wait(call, bundle, &start, why) ?: run_with_libraries(call, bundle, why);
}

int create_container(const struct call *call, struct refusal *why)
{
    struct bundle bundle = {0};
    (void)snprintf(bundle.path, sizeof(bundle.path), "%s/config.json",
                   call_option(call, "bundle", "b") ?: ".");
    int error = create_from(call, &bundle, why);
    json_decref(bundle.spec);
    json_decref(bundle.fragment);
    return error;
}
