/* gpufs-oci-hook: gives a container the GPUs that its annotation asks for, while it runs. */
#include "oci.h"

enum { EXIT_USAGE = 2, DEFAULT_START_SECONDS = 60, MAX_START_SECONDS = 24 * 3600 };

static int usage(FILE *out, int status)
{
    (void)fprintf(out,
                  "usage: gpufs-oci-hook precreate [SECONDS]\n"
                  "podman runs this from a hooks.d file. It allocates what the annotation\n"
                  "gpufs.request asks for, at GPUFS_ROOT or /run/gpufs. The container then has\n"
                  "SECONDS (%d) to start.\n",
                  DEFAULT_START_SECONDS);
    return status;
}

static int fail(const char *sentence)
{
    (void)fprintf(stderr, "gpufs-oci-hook: %s\n", sentence);
    return EXIT_FAILURE;
}

/* Returns a pidfd. If the parent is the same after opening, its pid was not reused. */
static int watch_parent(void)
{
    pid_t parent = getppid();
    int fd = open_pidfd(parent);
    if (fd < 0 || getppid() == parent)
        return fd;
    close(fd);
    return -ESRCH;
}

static int grant(json_t *spec, unsigned seconds, struct refusal *why)
{
    AUTO_CLOSE int engine = watch_parent();
    struct start start = {.watched = engine, .seconds = seconds};
    int error = request_from_annotation(spec, start.words, why);
    if (error || !*start.words)
        return error;
    error = request_check_whole(spec, why) ?: start_check(spec, why);
    if (error)
        return error;
    if (spec_find_id(spec, start.session) < 0)
        return REFUSE(why, ENOENT,
                      "cannot learn the container's id; let the engine mount /etc/hostname");
    if (engine < 0)
        return REFUSE(why, -engine, "cannot watch the engine: %s", strerror(-engine));
    json_auto_t *fragment = NULL;
    error = start_grant(&start, spec, &fragment, why);
    if (!error && spec_add_libraries(spec, fragment) < 0)
        return REFUSE_NO_MEMORY(why);
    return error;
}

/* A refusal is a success too: it leaves a configuration that no runtime starts. */
static int run_precreate(const char *limit)
{
    char *end = NULL;
    long seconds = limit ? strtol(limit, &end, 10) : DEFAULT_START_SECONDS;
    if ((end && *end) || seconds < 1 || seconds > MAX_START_SECONDS)
        return usage(stderr, EXIT_USAGE);
    json_auto_t *spec = document_read(stdin);
    if (!spec)
        return fail("the input is no OCI configuration");
    struct refusal why;
    int error = 0;
    if (grant(spec, (unsigned)seconds, &why) < 0)
        error = spec_add_refusal(spec, "createRuntime", why.sentence);
    if (!error)
        error = document_write(spec, JSON_COMPACT, stdout);
    return error ? fail(strerror(-error)) : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct refusal why;
    if ((argc == 2 || argc == 3) && strcmp(argv[1], "precreate") == 0)
        return run_precreate(argv[2]);
    if (argc == 4 && strcmp(argv[1], "bind") == 0)
        return start_bind(argv + 2, &why) < 0 ? fail(why.sentence) : EXIT_SUCCESS;
    bool wants_help = argc == 2 && strcmp(argv[1], "--help") == 0;
    return wants_help ? usage(stdout, EXIT_SUCCESS) : usage(stderr, EXIT_USAGE);
}
