/* The hook's two runs: precreate allocates for a keeper, and bind moves the session from there to
 * the container's first process. */
#include "hook.h"

#include <fcntl.h>

/* Long enough for a service manager to bring the daemon back under a waiter. */
enum { RECONNECT_SECONDS = 30 };

/* One start of a container. */
struct start {
    json_t *spec;
    bool rootless;
    char id[SESSION_ID_SIZE];
    struct keeper keeper;
};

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

/* A session that is still bound to its keeper was left by an earlier start that failed. Should that
 * start go on after all, stage_bind refuses it. */
static void end_failed_start(const char *id)
{
    char path[CLIENT_PATH_SIZE];
    if (keeper_of_session(id))
        (void)rmdir(client_path(path, "sessions/%s", id));
}

static int allocate(const struct start *start, const char *asked, struct refusal *why)
{
    /* Words that are cut here make a line that client_allocate() refuses as too long. */
    char words[CLIENT_REQUEST_SIZE], sentence[CLIENT_SENTENCE_SIZE];
    AUTO_FREE char *env = NULL;
    (void)snprintf(words, sizeof(words), "%s pid=%d", asked, start->keeper.pid);
    const struct client_request request = {
        .id = start->id, .words = words, .reconnect_seconds = RECONNECT_SECONDS};
    int error = client_allocate(&request, &env, sentence);
    return error ? REFUSE(why, -error, "%s", sentence) : 0;
}

static int read_session(const struct start *start, const char *name, char **text,
                        struct refusal *why)
{
    char sentence[CLIENT_SENTENCE_SIZE];
    int error = client_read_session(start->id, name, text);
    if (error == -ENODEV && client_find_error(start->id, sentence) == 0)
        return REFUSE(why, ENODEV, "%s", sentence);
    return error ? REFUSE(why, -error, "cannot read the session's %s: %s", name, strerror(-error))
                 : 0;
}

/* The entry that makes the runtime run this program again, for stage_bind. */
static json_t *bind_hook(const struct start *start, const char *gpus)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    return json_pack("{ss s[ssos] s[s+]}", "path", program, "args", "gpufs-oci-hook", "bind",
                     json_sprintf("%d", start->keeper.pid), gpus, "env",
                     "GPUFS_ROOT=", client_root());
}

static int add_session(const struct start *start, struct refusal *why)
{
    AUTO_FREE char *gpus = NULL, *text = NULL;
    int error = read_session(start, "gpus", &gpus, why);
    if (!error)
        error = read_session(start, "oci.json", &text, why);
    if (error)
        return error;
    json_auto_t *fragment = document_parse(text);
    if (spec_add_hook(start->spec, bind_hook(start, gpus)) < 0 ||
        spec_add_access(start->spec, fragment, start->rootless) < 0)
        return REFUSE(why, EINVAL, "cannot add the GPUs to the container's configuration");
    if (keeper_confirm(&start->keeper) < 0)
        return REFUSE(why, ESRCH, "the session ended before the container started");
    return 0;
}

static int check_container(struct start *start, struct refusal *why)
{
    /* Indices in the environment count only the session's GPUs, so beside others they would select
     * the wrong ones. */
    const char *path = spec_find_gpu_path(start->spec);
    if (path)
        return REFUSE(why, EINVAL,
                      "the container has %s already; leave out --privileged and the GPUs' "
                      "--device or --volume",
                      path);
    if (spec_find_id(start->spec, start->id) < 0)
        return REFUSE(why, ENOENT,
                      "cannot learn the container's id; let the engine mount /etc/hostname");
    return 0;
}

static int grant(struct start *start, const json_t *annotation, unsigned start_seconds,
                 struct refusal *why)
{
    int error = annotation_check(annotation, !start->rootless, why);
    if (!error)
        error = check_container(start, why);
    if (error)
        return error;
    end_failed_start(start->id);
    error = keeper_start(&start->keeper, start->id, start_seconds);
    if (error)
        return REFUSE(why, -error, "cannot watch the engine: %s", strerror(-error));
    error = allocate(start, json_string_value(annotation), why);
    return error ? error : add_session(start, why);
}

int stage_precreate(json_t *spec, unsigned start_seconds)
{
    const json_t *annotation =
        json_object_get(json_object_get(spec, "annotations"), REQUEST_ANNOTATION);
    if (!annotation)
        return 0;
    struct refusal why;
    struct start start = {.spec = spec, .rootless = is_rootless(), .keeper.socket = -1};
    int error = grant(&start, annotation, start_seconds, &why);
    close_descriptor(&start.keeper.socket);
    return error ? spec_add_refusal(spec, why.sentence) : 0;
}

static bool is_as_granted(const char *id, const char *keeper, const char *gpus)
{
    AUTO_FREE char *held = NULL;
    pid_t bound = keeper_of_session(id);
    return bound && bound == strtol(keeper, NULL, 10) &&
           client_read_session(id, "gpus", &held) == 0 && strcmp(held, gpus) == 0;
}

int stage_bind(const json_t *state, const char *keeper, const char *gpus, struct refusal *why)
{
    const char *id = json_string_value(json_object_get(state, "id"));
    json_int_t pid = json_integer_value(json_object_get(state, "pid"));
    if (!id || !client_id_is_wellformed(id) || pid <= 0)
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
