#include "contrib/run/client_files.h"
#include "document.h"
#include "keeper.h"
#include "spec.h"
#include "stages.h"
#include "words.h"

#include <limits.h>

/* Long enough for a service manager to bring the daemon back under a waiter. */
enum { RECONNECT_SECONDS = 30 };

struct start {
    json_t *spec;
    const char *root;
    bool rootless;
    char id[CLIENT_ID_SIZE];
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

/* A session that still has its keeper never had a container, and stage_bind now gives it none. */
static void end_failed_start(const struct start *start)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof(path), "%s/sessions/%s", start->root, start->id);
    if (keeper_of_session(start->root, start->id))
        (void)rmdir(path);
}

static int allocate(const struct start *start, const char *asked, struct refusal *why)
{
    char sentence[CLIENT_SENTENCE_SIZE];
    AUTO_FREE char *words = NULL, *env = NULL;
    if (asprintf(&words, "%s pid=%d", asked, start->keeper.pid) < 0) {
        words = NULL;
        return REFUSE_NO_MEMORY(why);
    }
    const struct client_request request = {.root = start->root,
                                           .id = start->id,
                                           .words = words,
                                           .reconnect_seconds = RECONNECT_SECONDS};
    int error = client_allocate(&request, &env, sentence);
    return error ? REFUSE(why, -error, "%s", sentence) : 0;
}

static int read_session(const struct start *start, const char *name, char **text,
                        struct refusal *why)
{
    char sentence[CLIENT_SENTENCE_SIZE];
    int error = client_read_session(start->root, start->id, name, text);
    if (error == -ENODEV && mount_find_error(start->root, start->id, sentence) == 0)
        return REFUSE(why, ENODEV, "%s", sentence);
    return error ? REFUSE(why, -error, "cannot read the session's %s: %s", name, strerror(-error))
                 : 0;
}

static json_t *second_run(const struct start *start, const char *gpus)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    return json_pack("{ss s[ssos] s[s+]}", "path", program, "args", "gpufs-oci-hook", "bind",
                     json_sprintf("%d", start->keeper.pid), gpus, "env",
                     "GPUFS_ROOT=", start->root);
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
    if (spec_add_hook(start->spec, second_run(start, gpus)) < 0 ||
        spec_add_access(start->spec, fragment, start->rootless) < 0)
        return REFUSE(why, EINVAL, "cannot add the GPUs to the container's configuration");
    if (keeper_confirm(&start->keeper) < 0)
        return REFUSE(why, ESRCH, "the session ended before the container started");
    return 0;
}

static int check_container(struct start *start, struct refusal *why)
{
    /* The environment counts the session's nodes, so with more it would select other GPUs. */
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
    int error = words_check(annotation, start->root, !start->rootless, why);
    if (!error)
        error = check_container(start, why);
    if (error)
        return error;
    end_failed_start(start);
    error = keeper_start(&start->keeper, start->root, start->id, start_seconds);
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
    struct start start = {
        .spec = spec, .root = client_root(), .rootless = is_rootless(), .keeper.line = -1};
    int error = grant(&start, annotation, start_seconds, &why);
    close_descriptor(&start.keeper.line);
    return error ? spec_add_refusal(spec, why.sentence) : 0;
}
