/* gpufs-run: takes GPUs for its own process, then becomes the command. The daemon frees them when
 * the process ends, so there is nothing to clean up here and no signal to catch. */
#include "client.h"
#include "isolate.h"
#include "launch.h"
#include "nodes.h"
#include "options.h"
#include "rank.h"
#include "report.h"

#include <errno.h>
#include <time.h>

static int print(const char *text)
{
    if (fputs(text, stdout) >= 0 && fflush(stdout) == 0)
        return EXIT_SUCCESS;
    report("cannot write to standard output: %s", strerror(errno));
    return EXIT_OWN_FAILURE;
}

/* The time tells apart equal pids: reused ones, and those of other pid namespaces. */
static const char *fresh_id(char id[CLIENT_ID_SIZE])
{
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    (void)snprintf(id, CLIENT_ID_SIZE, "run-%d-%08lx", getpid(), (unsigned long)now.tv_nsec);
    return id;
}

static void announce_wait(const struct client_request *request)
{
    char reason[CLIENT_SENTENCE_SIZE];
    if (!isatty(STDERR_FILENO))
        return;
    int position = client_find_waiter(request->root, request->id, reason);
    if (position > 0)
        report("%s is number %d in the queue: %s", request->id, position, reason);
}

static int leave_outer_session(const char *root, bool nested)
{
    const char *outer = getenv("GPUFS_SESSION");
    if (!outer || client_find_session(root, outer) < 0)
        return 0;
    if (!nested)
        return FAIL(EDEADLK,
                    "already inside session %s, and waiting for more GPUs while holding some can "
                    "deadlock: run the command directly, or pass --nested",
                    outer);
    AUTO_FREE char *env = NULL;
    (void)client_read_session(root, outer, "env", &env);
    launch_forget(env);
    return 0;
}

/* The outer session may have been fenced in. The host's indices would select other GPUs there. */
static int check_within_reach(const struct client_request *request)
{
    AUTO_FREE char *nodes = NULL;
    int result = client_read_session(request->root, request->id, "nodes", &nodes);
    if (result < 0)
        return FAIL(-result, "cannot read session %s: %s", request->id, strerror(-result));
    return nodes_check_present(nodes);
}

/* A request that may wait gets EDQUOT only if waiting would not help. */
static bool may_succeed_later(int error, bool no_wait)
{
    return error == -EBUSY || error == -ETIMEDOUT || (error == -EDQUOT && no_wait);
}

/* Returns 0, or reports why not and returns an exit status. */
static int acquire(const struct options *options, struct client_request *request, char **env)
{
    request->root = client_root();
    request->reconnect_seconds = options->reconnect_seconds;
    bool has_outer = getenv("GPUFS_SESSION") != NULL;
    if (leave_outer_session(request->root, options->nested) < 0)
        return EXIT_OWN_FAILURE;
    char sentence[CLIENT_SENTENCE_SIZE];
    int result = client_allocate(request, env, sentence);
    if (result == 0)
        return has_outer && check_within_reach(request) < 0 ? EXIT_OWN_FAILURE : 0;
    report("%s", sentence);
    return may_succeed_later(result, options->no_wait) ? EXIT_NO_GPU : EXIT_OWN_FAILURE;
}

static int isolate_session(const struct client_request *request, char **env)
{
    AUTO_FREE char *nodes = NULL;
    free(*env);
    *env = NULL;
    int result = client_read_session(request->root, request->id, "env.container", env);
    if (result == 0)
        result = client_read_session(request->root, request->id, "nodes", &nodes);
    if (result < 0)
        return FAIL(-result, "cannot read session %s: %s", request->id, strerror(-result));
    return isolate(nodes);
}

static int run_alone(const struct options *options, char **env)
{
    char id[CLIENT_ID_SIZE];
    struct client_request request = {
        .id = options->session ? options->session : fresh_id(id),
        .words = options->words,
        .on_queued = announce_wait,
    };
    int status = acquire(options, &request, env);
    if (status)
        return status;
    if (options->isolate && isolate_session(&request, env) < 0)
        return EXIT_OWN_FAILURE;
    return launch(*env, options->command);
}

/* Every rank writes the same request. The first makes the session and the others join it, so no
 * rank leads and none has to wait for another. */
static int run_as_rank(const struct options *options, char **env)
{
    struct rank rank;
    if (rank_init(&rank, options->words) < 0)
        return EXIT_OWN_FAILURE;
    struct client_request request = {
        .id = options->session ? options->session : rank.session,
        .words = rank.words,
        .on_queued = rank.place.index == 0 ? announce_wait : NULL,
        .may_join = true,
    };
    AUTO_FREE char *job_env = NULL, *nodes = NULL;
    int status = acquire(options, &request, &job_env);
    if (status)
        return status;
    if (rank_read_part(&rank, &request, options->isolate, env, &nodes) < 0 ||
        (options->isolate && isolate(nodes) < 0))
        return EXIT_OWN_FAILURE;
    return launch(*env, options->command);
}

int main(int argc, char **argv)
{
    (void)argc;
    struct options options;
    if (options_parse(argv, &options) < 0)
        return EXIT_OWN_FAILURE;
    if (options.action == ACTION_HELP)
        return print(options_help);
    if (options.action == ACTION_VERSION)
        return print("gpufs-run " GPUFS_VERSION "\n");
    static char *env; /* becomes part of the environment, so it lives as long as the process */
    return options.per_rank ? run_as_rank(&options, &env) : run_alone(&options, &env);
}
