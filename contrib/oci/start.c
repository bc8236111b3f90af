/* One start of a container: allocating for a keeper, and moving the session from there to the
 * container's first process. */
#include "oci.h"

#include <fcntl.h>

/* Long enough for a service manager to bring the daemon back under a waiter. */
enum { RECONNECT_SECONDS = 30 };

/* A rootless engine runs its hooks as uid 0 of a user namespace. */
static bool is_rootless(void)
{
    char map[64];
    AUTO_FCLOSE FILE *file = fopen("/proc/self/uid_map", "re");
    if (geteuid() != 0 || !file || !fgets(map, sizeof(map), file))
        return geteuid() != 0;
    char *outside;
    return strtoul(map, &outside, 10) != 0 || strtoul(outside, NULL, 10) != 0;
}

int start_check(const json_t *spec, struct refusal *why)
{
    /* Indices in the environment count only the session's GPUs, so beside others they would select
     * the wrong ones. */
    const char *path = spec_find_gpu_path(spec);
    if (path)
        return REFUSE(why, EINVAL,
                      "the container has %s already; leave out --privileged and the GPUs' "
                      "--device or --volume",
                      path);
    if (!is_rootless() && spec_allows_gpus(spec))
        return REFUSE(why, EINVAL,
                      "the container may open other GPUs; leave out --privileged and any "
                      "--device-cgroup-rule that covers them");
    return 0;
}

/* A session that is still bound to a keeper is one that waited for this start, or else was left by
 * an earlier start that failed. Should that start go on after all, start_bind() refuses it. */
static bool take_over_or_end(const struct start *start, const struct keeper *keeper)
{
    char path[CLIENT_PATH_SIZE];
    AUTO_FREE char *state = NULL;
    if (!keeper_of_session(start->session))
        return false;
    if (start->resumes && client_read_session(start->session, "state", &state) == 0 &&
        strcmp(state, "active\n") == 0 && keeper_hand_over(start->session, keeper->pid) == 0)
        return true;
    (void)rmdir(client_path(path, "sessions/%s", start->session));
    return false;
}

int start_allocate(const struct start *start, const json_t *spec, struct keeper *keeper,
                   struct refusal *why)
{
    *keeper = (struct keeper){.socket = -1};
    int error = is_rootless() ? 0 : words_check_for_root(start->words, why);
    if (error)
        return error;
    error = keeper_start(keeper, start->watched, start->session, start->seconds);
    if (error)
        return REFUSE(why, -error, "cannot start a process: %s", strerror(-error));
    if (take_over_or_end(start, keeper))
        return 0;
    char words[CLIENT_REQUEST_SIZE], command[COMMAND_WORD_SIZE], sentence[CLIENT_SENTENCE_SIZE];
    AUTO_FREE char *env = NULL;
    spec_describe_command(spec, command);
    (void)snprintf(words, sizeof(words), "%s pid=%d %s", start->words, keeper->pid, command);
    const struct client_request request = {.id = start->session,
                                           .words = words,
                                           .reconnect_seconds = RECONNECT_SECONDS,
                                           .on_queued = start->on_queued};
    error = client_allocate(&request, &env, sentence);
    return error ? REFUSE(why, -error, "%s", sentence) : 0;
}

int start_read(const struct start *start, const char *name, char **text, struct refusal *why)
{
    char sentence[CLIENT_SENTENCE_SIZE];
    int error = client_read_session(start->session, name, text);
    if (error == -ENODEV && client_find_error(start->session, sentence) == 0)
        return REFUSE(why, ENODEV, "%s", sentence);
    return error ? REFUSE(why, -error, "cannot read the session's %s: %s", name, strerror(-error))
                 : 0;
}

/* The entry that makes the runtime run this program again, for start_bind(). */
static json_t *bind_hook(const struct start *start, const struct keeper *keeper, const char *gpus)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    return json_pack("{ss s[ssoss*] s[s+]}", "path", program, "args", program_invocation_short_name,
                     "bind", json_sprintf("%d", keeper->pid), gpus,
                     start->is_named ? start->session : NULL, "env", "GPUFS_ROOT=", client_root());
}

static int add_session(const struct start *start, const struct keeper *keeper, json_t *spec,
                       json_t **fragment, struct refusal *why)
{
    AUTO_FREE char *gpus = NULL, *text = NULL;
    int error = start_read(start, "gpus", &gpus, why) ?: start_read(start, "oci.json", &text, why);
    if (error)
        return error;
    *fragment = document_parse(text);
    if (!*fragment || spec_add_hook(spec, "createRuntime", bind_hook(start, keeper, gpus)) < 0 ||
        spec_add_access(spec, *fragment, is_rootless()) < 0)
        return REFUSE(why, EINVAL, "cannot add the GPUs to the container's configuration");
    if (keeper_confirm(keeper) < 0)
        return REFUSE(why, ESRCH, "the session ended before the container started");
    return 0;
}

int start_grant(const struct start *start, json_t *spec, json_t **fragment, struct refusal *why)
{
    struct keeper keeper;
    int error = start_allocate(start, spec, &keeper, why)
                    ?: add_session(start, &keeper, spec, fragment, why);
    close_descriptor(&keeper.socket);
    return error;
}

static bool is_as_granted(const char *id, const char *keeper, const char *gpus)
{
    AUTO_FREE char *held = NULL;
    pid_t bound = keeper_of_session(id);
    return bound && bound == strtol(keeper, NULL, 10) &&
           client_read_session(id, "gpus", &held) == 0 && strcmp(held, gpus) == 0;
}

int start_bind(char *const *arguments, struct refusal *why)
{
    json_auto_t *state = document_read(stdin);
    const char *keeper = arguments[0], *gpus = arguments[1];
    const char *id = arguments[2] ?: document_text(state, "id");
    json_int_t pid = json_integer_value(json_object_get(state, "pid"));
    if (!client_id_is_wellformed(id) || pid <= 0)
        return REFUSE(why, EINVAL, "the runtime's state has no container id and pid");

    /* Opened before the checks: a descriptor dies with its session, so if the write succeeds, they
     * were about this session and not about a later one with the same id. */
    char path[CLIENT_PATH_SIZE];
    AUTO_CLOSE int fd = client_open(client_path(path, "sessions/%s/pid", id), O_WRONLY);
    if (fd < 0 && fd != -ENOENT)
        return REFUSE(why, -fd, "cannot open %s: %s", path, strerror(-fd));
    if (fd < 0 || !is_as_granted(id, keeper, gpus))
        return REFUSE(why, ESTALE, "the container lost its GPUs while it started; start it again");
    if (dprintf(fd, "%" JSON_INTEGER_FORMAT "\n", pid) >= 0)
        return 0;
    int error = errno;
    return REFUSE(why, error, "cannot bind the session to the container (%s); see %s/errors",
                  strerror(error), client_root());
}
