/* gpufs-runc: runc for Docker and containerd, with the GPUs that a container asks for. */
#include "runc.h"

#define DAEMON_JSON "/etc/docker/daemon.json"

enum { EXIT_USAGE = 2 };

static int usage(FILE *out, int status)
{
    (void)fputs("usage: gpufs-runc register [--default] [FILE]\n"
                "Adds the runtime `gpufs` to Docker's " DAEMON_JSON ", or to FILE.\n"
                "With --default, containers get it without naming it. Then reload Docker, and:\n"
                "\n"
                "  docker run --runtime gpufs -e " REQUEST_VARIABLE "='gpus=2 wait' IMAGE\n"
                "\n"
                "Any other command line is runc's.\n",
                out);
    return status;
}

static const char *note_in(const json_t *state, const char *name)
{
    return json_string_value(json_object_get(json_object_get(state, "annotations"), name));
}

static int start_container(const struct call *call, struct refusal *why)
{
    json_auto_t *state = call_ask_state(call);
    const char *note = note_in(state, WAITING_NOTE);
    if (!note)
        return call_pass_to(call, "runc", why);
    return waiting_begin(note, (pid_t)json_integer_value(json_object_get(state, "pid")), why);
}

/* `docker exec` and health checks describe their process in a file of its own. */
static int exec_in_container(const struct call *call, struct refusal *why)
{
    const char *path = call_option(call, "process", "p");
    json_auto_t *state = path ? call_ask_state(call) : NULL;
    const char *note = note_in(state, ACCESS_NOTE);
    if (note) {
        json_auto_t *fragment = document_parse(note);
        json_auto_t *spec = json_pack("{so}", "process", document_load(path));
        if (!fragment || !spec || spec_add_access(spec, fragment, false) < 0 ||
            document_save(json_object_get(spec, "process"), JSON_COMPACT, path) < 0)
            return REFUSE(why, EIO, "cannot add the GPUs' variables to %s", path);
    }
    return call_pass_to(call, "runc", why);
}

static bool is_verb(const struct call *call, const char *verb)
{
    return strcmp(call->verb, verb) == 0;
}

static int run_verb(const struct call *call, struct refusal *why)
{
    if (is_verb(call, "create") || is_verb(call, "run") || is_verb(call, "restore"))
        return create_container(call, why);
    if (is_verb(call, "start"))
        return start_container(call, why);
    if (is_verb(call, "exec"))
        return exec_in_container(call, why);
    return call_pass_to(call, "runc", why);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return usage(stderr, EXIT_USAGE);
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        return usage(stdout, EXIT_SUCCESS);
    struct refusal why;
    struct call call = call_parse(argc, argv);
    int error;
    if (strcmp(argv[1], "register") == 0) {
        bool as_default = argc > 2 && strcmp(argv[2], "--default") == 0;
        const char *path = argv[2 + as_default];
        if (argc > 3 + as_default || (path && *path == '-'))
            return usage(stderr, EXIT_USAGE);
        error = register_runtime(path ?: DAEMON_JSON, as_default, &why);
    } else if (argc == 5 && strcmp(argv[1], "bind") == 0) {
        error = start_bind(argv + 2, &why);
    } else {
        error = run_verb(&call, &why);
    }
    if (error)
        call_report(&call, why.sentence);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
