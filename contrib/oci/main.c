/* gpufs-oci-hook: gives a container the GPUs that its annotation asks for, while it runs. */
#include "hook.h"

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

static int run_precreate(const char *limit)
{
    char *end = NULL;
    long seconds = limit ? strtol(limit, &end, 10) : DEFAULT_START_SECONDS;
    if ((end && *end) || seconds < 1 || seconds > MAX_START_SECONDS)
        return usage(stderr, EXIT_USAGE);
    json_auto_t *spec = document_read(stdin);
    if (!spec)
        return fail("the input is no OCI configuration");
    int error = stage_precreate(spec, (unsigned)seconds);
    if (!error)
        error = document_write(spec, stdout);
    return error ? fail(strerror(-error)) : EXIT_SUCCESS;
}

static int run_bind(const char *keeper, const char *gpus)
{
    struct refusal why;
    json_auto_t *state = document_read(stdin);
    return stage_bind(state, keeper, gpus, &why) < 0 ? fail(why.sentence) : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if ((argc == 2 || argc == 3) && strcmp(argv[1], "precreate") == 0)
        return run_precreate(argv[2]);
    if (argc == 4 && strcmp(argv[1], "bind") == 0)
        return run_bind(argv[2], argv[3]);
    bool wants_help = argc == 2 && strcmp(argv[1], "--help") == 0;
    return wants_help ? usage(stdout, EXIT_SUCCESS) : usage(stderr, EXIT_USAGE);
}
