/* gpufs-runc: runc for Docker and containerd, with the GPUs that a container asks for. */
#include "runc.h"

#define DAEMON_JSON "/etc/docker/daemon.json"

enum { EXIT_USAGE = 2 };

static int usage(FILE *out, int status)
{
    (void)fputs("usage: gpufs-runc register [--default | --undo] [FILE]\n"
                "Adds the runtime `gpufs` to Docker's " DAEMON_JSON ", or to FILE.\n"
                "With --default, containers get it without naming it. Then reload Docker, and:\n"
                "\n"
                "  docker run --runtime gpufs -e " REQUEST_VARIABLE "=gpus=2 IMAGE\n"
                "\n"
                "--undo makes that runtime plain runc, for before you remove gpufs.\n"
                "Any other command line is runc's.\n",
                out);
    return status;
}

static int start_container(const struct call *call, struct refusal *why)
{
    json_auto_t *state = call_ask_state(call);
    return state_note(state, WAITING_NOTE) ? waiting_begin(state, why)
                                           : call_pass_to(call, "runc", why);
}

/* The first process of a container that waits is runc's, which ignores some signals and crashes at
 * others. None can be dropped, since Docker may not restart a container that it has signalled. */
static int signal_container(const struct call *call, struct refusal *why)
{
    json_auto_t *state = call_ask_state(call);
    if (state_note(state, WAITING_NOTE))
        *call->signal = (char *)"KILL";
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
    if (call->signal)
        return signal_container(call, why);
    if (is_verb(call, "exec"))
        return exec_in_container(call, why);
    return call_pass_to(call, "runc", why);
}

/* Returns false for a wrong command line. */
static bool read_registration(char **words, const char **path, enum registration *kind)
{
    for (; *words; words++) {
        if (**words != '-' && !*path)
            *path = *words;
        else if (strcmp(*words, "--default") == 0 && *kind == REGISTER_PLAIN)
            *kind = REGISTER_DEFAULT;
        else if (strcmp(*words, "--undo") == 0 && *kind == REGISTER_PLAIN)
            *kind = REGISTER_UNDO;
        else
            return false;
    }
    return true;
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
        const char *path = NULL;
        enum registration kind = REGISTER_PLAIN;
        if (!read_registration(argv + 2, &path, &kind))
            return usage(stderr, EXIT_USAGE);
        error = register_runtime(path ?: DAEMON_JSON, kind, &why);
    } else if (argc == 5 && strcmp(argv[1], "bind") == 0) {
        error = start_bind(argv + 2, &why);
    } else {
        error = run_verb(&call, &why);
    }
    if (error)
        call_report(&call, why.sentence);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
