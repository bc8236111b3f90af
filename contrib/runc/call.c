/* runc's command line: [OPTION...] VERB [OPTION...] CONTAINER, and after `kill` a signal. */
#include "runc.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

/* runc takes one dash or two. Returns what follows the name, or NULL for another word. */
static const char *after_option(const char *word, const char *name)
{
    size_t dashes = strspn(word, "-");
    if (!name || !dashes || !has_prefix(word + dashes, name))
        return NULL;
    const char *rest = word + dashes + strlen(name);
    return !*rest || *rest == '=' ? rest : NULL;
}

static bool takes_next_word(const char *word)
{
    static const char *const names[] = {"root", "log", "log-format", "criu", "rootless"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (after_option(word, names[i]))
            return !strchr(word, '=');
    return false;
}

struct call call_parse(int argc, char **argv)
{
    int at = 1;
    while (at < argc && argv[at][0] == '-')
        at += takes_next_word(argv[at]) ? 2 : 1;
    const char *verb = at < argc ? argv[at] : "";
    int last = argc - 1;
    bool ends_with_signal = strcmp(verb, "kill") == 0 && last - 1 > at && argv[last - 1][0] != '-';
    last -= ends_with_signal;
    return (struct call){argv, at, verb, last > at ? argv[last] : "",
                         ends_with_signal ? &argv[last + 1] : NULL};
}

const char *call_option(const struct call *call, const char *name, const char *brief)
{
    for (char **word = call->argv + 1; *word; word++) {
        const char *rest = after_option(*word, name) ?: after_option(*word, brief);
        if (rest)
            return *rest ? rest + 1 : word[1];
    }
    return NULL;
}

int call_pass_to(const struct call *call, const char *runtime, struct refusal *why)
{
    call->argv[0] = (char *)runtime;
    execvp(runtime, call->argv);
    int error = errno;
    return REFUSE(why, error, "cannot run %s: %s", runtime, strerror(error));
}

/* Returns its pid, or 0. */
static pid_t spawn_runc(char **argv, int output)
{
    pid_t pid;
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return 0;
    if (posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) != 0 ||
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) != 0 ||
        posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ) != 0)
        pid = 0;
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

json_t *call_ask_state(const struct call *call)
{
    int ends[2];
    AUTO_FREE char **argv = calloc((size_t)call->verb_at + 3, sizeof(*argv));
    if (!argv || pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    memcpy(argv, call->argv, (size_t)call->verb_at * sizeof(*argv));
    argv[0] = (char *)"runc";
    argv[call->verb_at] = (char *)"state";
    argv[call->verb_at + 1] = (char *)call->container;
    pid_t pid = spawn_runc(argv, ends[1]);
    close(ends[1]);
    FILE *answer = fdopen(ends[0], "r");
    json_t *state = answer ? document_read(answer) : NULL;
    close_stream(&answer);
    if (pid)
        (void)TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return state;
}

const char *state_note(const json_t *state, const char *name)
{
    return json_string_value(json_object_get(json_object_get(state, "annotations"), name));
}

void call_report(const struct call *call, const char *sentence)
{
    char line[CLIENT_SENTENCE_SIZE];
    (void)fprintf(stderr, "%s\n", sentence_for_engine("gpufs: ", sentence, line));
    const char *path = call_option(call, "log", NULL);
    AUTO_FCLOSE FILE *log = path ? fopen(path, "ae") : NULL;
    json_auto_t *entry = json_pack("{ss ss}", "level", "error", "msg", line);
    if (log && entry)
        (void)document_write(entry, JSON_COMPACT, log);
}
