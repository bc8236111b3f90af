/* gpufs-run: takes GPUs for its own process, then becomes the command. The daemon frees them when
 * the process ends, so there is nothing to clean up here and no signal to catch. */
#include "gpu_variables.h"
#include "run.h"

#include <fcntl.h>

/* gpufs-slurm-hook reads this: `NAME=VALUE` for each variable that hides GPUs, with the
 * value that hides all. */
static void print_selectors(void)
{
    for (size_t i = 0; i < COUNT_OF(gpu_variables); i++)
        if (gpu_variable_selects(&gpu_variables[i]) ||
            gpu_variables[i].condition == SET_AGAINST_VULKAN)
            (void)printf("%s=%s\n", gpu_variables[i].name, gpu_variables[i].text);
}

static int print_answer(const struct options *options)
{
    if (options->action == ACTION_SELECTORS)
        print_selectors();
    else
        (void)fputs(options->action == ACTION_HELP ? options_help : "gpufs-run " GPUFS_VERSION "\n",
                    stdout);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_SUCCESS;
    report("cannot write to standard output: %s", strerror(errno));
    return EXIT_OWN_FAILURE;
}

/* The time tells apart equal pids: reused ones, and those of other pid namespaces. */
static const char *fresh_id(const char *name, char id[SESSION_ID_SIZE])
{
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    (void)snprintf(id, SESSION_ID_SIZE, "%s-%d-%08lx", name, getpid(), (unsigned long)now.tv_nsec);
    return id;
}

static void announce_wait(const char *id)
{
    char reason[CLIENT_SENTENCE_SIZE];
    int position = isatty(STDERR_FILENO) ? client_find_waiter(id, reason) : -1;
    if (position == 0)
        report("%s %s", id, reason);
    if (position > 0)
        report("%s is number %d in the queue: %s", id, position, reason);
}

static int read_session(const char *id, const char *name, char **text)
{
    int error = client_read_session(id, name, text);
    return error ? FAIL(-error, "cannot read session %s: %s", id, strerror(-error)) : 0;
}

/* Refuses to go on inside a live session without --nested, and with it drops that one's variables.
 */
static int leave_outer_session(const char *outer, bool nested)
{
    char path[CLIENT_PATH_SIZE];
    if (!client_id_is_wellformed(outer))
        return 0;
    AUTO_CLOSE int folder = client_open(client_path(path, "sessions/%s", outer), O_PATH);
    if (folder < 0)
        return 0;
    if (!nested)
        return FAIL(EDEADLK,
                    "already inside session %s, and waiting for more GPUs while holding some can "
                    "deadlock: run the command directly, take a part with in=$GPUFS_SESSION, or "
                    "pass --nested",
                    outer);
    AUTO_FREE char *env = NULL;
    (void)client_read_session(outer, "env", &env);
    clear_outer_env(env);
    return 0;
}

/* The daemon names its files for a reader who is in the mount. */
static void report_refusal(const char *sentence)
{
    const char *advice = strstr(sentence, "see status") ?: strstr(sentence, "see calendar");
    const char *file = advice ? advice + strlen("see ") : NULL;
    if (file)
        report("%.*s%s/%s", (int)(file - sentence), sentence, client_root(), file);
    else
        report("%s", sentence);
}

/* The daemon answers with the session's env, then a line of its nodes and one of its mark. This
 * cuts off both, and sets the mark. */
static int split_answer(char *answer, char **nodes)
{
    static const char nodes_key[] = "\nGPUFS_NODES=", mark_key[] = "\nGPUFS_MARK=";
    char *list = strstr(answer, nodes_key), *mark = list ? strstr(list, mark_key) : NULL;
    if (!mark)
        return FAIL(EPROTO, "the daemon did not give the session's device nodes and mark");
    set_mark(strtoull(mark + strlen(mark_key), NULL, 10));
    list[1] = mark[1] = '\0';
    *nodes = strdup(list + strlen(nodes_key));
    if (!*nodes)
        return FAIL(ENOMEM, "out of memory");
    for (char *comma = *nodes; (comma = strchr(comma, ','));)
        *comma = '\n';
    return 0;
}

/* Returns 0 and the session's env and nodes, which the caller frees, or reports why not and returns
 * an exit status. */
static int acquire(const struct options *options, struct client_request *request, char **env,
                   char **nodes)
{
    const char *outer = getenv("GPUFS_SESSION");
    if (outer &&
        leave_outer_session(outer, options->nested || request_find_word(request->words, "in")) < 0)
        return EXIT_OWN_FAILURE;
    char sentence[CLIENT_SENTENCE_SIZE];
    request->reconnect_seconds = options->reconnect_seconds;
    int error = client_allocate(request, env, sentence);
    if (error) {
        report_refusal(sentence);
        /* A request that may wait gets EDQUOT only if waiting would not help. */
        bool may_succeed_later =
            error == -EBUSY || error == -ETIMEDOUT || (error == -EDQUOT && options->no_wait);
        return may_succeed_later ? EXIT_NO_GPU : EXIT_OWN_FAILURE;
    }
    return split_answer(*env, nodes) < 0 ? EXIT_OWN_FAILURE : 0;
}

/* A job that cannot reach its GPUs would hold them unused. Inside an isolated session, the host's
 * indices would even select other GPUs. */
static int start(const struct options *options, const char *id, const char *nodes, char *env,
                 bool speaks_for_job)
{
    if ((options->isolate ? isolate(nodes) : nodes_check(nodes, id)) < 0 || enter_session(env) < 0)
        return EXIT_OWN_FAILURE;
    const char *gpus = getenv("GPUFS_GPUS"), *lease_end = getenv("GPUFS_LEASE_END");
    if (lease_end && speaks_for_job && !request_find_word(options->words, "in"))
        report("the lease of %s ends at %s, when a reservation of its GPUs begins", id, lease_end);
    if (options->pin && gpus)
        pin(gpus);
    detach_leave_terminal(id);
    return exec_command(options->command);
}

static int run_alone(const struct options *options, char **env)
{
    char id[SESSION_ID_SIZE];
    struct client_request request = {
        .id = options->session ? options->session
                               : fresh_id(options->name ? options->name : "run", id),
        .words = options->words,
        .on_queued = options->detach ? detach_leave_terminal : announce_wait,
    };
    AUTO_FREE char *nodes = NULL;
    int status = acquire(options, &request, env, &nodes);
    if (status)
        return status;
    if (options->share)
        share_tell_if_whole(request.id, options->share, *env);
    if (options->isolate && !env_is_contained(*env)) {
        free(*env);
        *env = NULL;
        if (read_session(request.id, "env.container", env) < 0)
            return EXIT_OWN_FAILURE;
    }
    return start(options, request.id, nodes, *env, true);
}

/* Every rank writes the same request. The first makes the session and the others join it, so no
 * rank leads and none has to wait for another. */
static int run_as_rank(const struct options *options, char **env)
{
    struct rank rank;
    if (rank_init(&rank, options->name ? options->name : "ranks", options->words) < 0)
        return EXIT_OWN_FAILURE;
    struct client_request request = {
        .id = options->session ? options->session : rank.session,
        .words = rank.words,
        .on_queued = rank.index == 0 ? announce_wait : NULL,
        .may_join = true,
    };
    AUTO_FREE char *job_env = NULL, *job_nodes = NULL, *gpus = NULL, *nodes = NULL;
    int status = acquire(options, &request, &job_env, &job_nodes);
    if (status)
        return status;
    if (read_session(request.id, "gpus", &gpus) < 0 ||
        rank_read_part(&rank, request.id, gpus, options->isolate, env, &nodes) < 0 ||
        rank_add_lease_end(env, job_env) < 0)
        return EXIT_OWN_FAILURE;
    return start(options, request.id, nodes, *env, rank.index == 0);
}

int main(int argc, char **argv)
{
    struct options options;
    if (options_parse(argv, &options) < 0)
        return EXIT_OWN_FAILURE;
    if (options.action != ACTION_RUN)
        return print_answer(&options);
    /* Check the command now. Otherwise a detached sweep with a typing mistake would wait for hours,
     * and fail with nobody watching. */
    int status = options.detach ? check_program(*options.command) : 0;
    if (status)
        return status;
    if (options.detach)
        detach_fork(&options);
    static char *env; /* becomes part of the environment, so it lives as long as the process */
    return options.per_rank ? run_as_rank(&options, &env) : run_alone(&options, &env);
}
