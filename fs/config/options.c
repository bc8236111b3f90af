#include "options.h"

#include "fs/util/log.h"
#include "request.h"

#include <getopt.h>
#include <sys/stat.h>

static const char usage[] =
    "Usage: gpufs [OPTIONS] MOUNTPOINT\n"
    "Presents this host's GPUs as files that allocate them. See MOUNTPOINT/README.\n"
    "\n"
    "  -f, --foreground   do not detach\n"
    "      --state FILE   the database (default: in /var/lib/gpufs, or in the XDG state\n"
    "                     folder without root)\n"
    "      --config FILE  the configuration (default: /etc/gpufs.conf, if it exists)\n"
    "      --slots N      slots per GPU, 1 to 256 (default: 1, which is exclusive use)\n"
    "      --simulate N   N made-up GPUs in place of the real ones\n"
    "      --cdi-dir DIR  keep a CDI file for each session there, for container engines\n"
    "      --check        mount nothing; tell what can run on each GPU, and what is in the way\n"
    "      --verify       mount nothing; try whether the vendors' runtimes see the right GPUs\n"
    "      --write-config mount nothing; write a configuration for a shared host, unless there\n"
    "                     is one or a database\n"
    "  -h, --help         show this text\n"
    "  -V, --version      show the version\n";

enum {
    OPTION_STATE = 256,
    OPTION_CONFIG,
    OPTION_SLOTS,
    OPTION_SIMULATE,
    OPTION_CDI_DIR,
    OPTION_CHECK,
    OPTION_VERIFY,
    OPTION_WRITE_CONFIG,
};

static const struct option long_options[] = {
    {"foreground", no_argument, NULL, 'f'},
    {"state", required_argument, NULL, OPTION_STATE},
    {"config", required_argument, NULL, OPTION_CONFIG},
    {"slots", required_argument, NULL, OPTION_SLOTS},
    {"simulate", required_argument, NULL, OPTION_SIMULATE},
    {"cdi-dir", required_argument, NULL, OPTION_CDI_DIR},
    {"check", no_argument, NULL, OPTION_CHECK},
    {"verify", no_argument, NULL, OPTION_VERIFY},
    {"write-config", no_argument, NULL, OPTION_WRITE_CONFIG},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    /* Abbreviations of --version that scripts may use, and that --verify would make ambiguous. */
    {"v", no_argument, NULL, 'V'},
    {"ve", no_argument, NULL, 'V'},
    {"ver", no_argument, NULL, 'V'},
    {0},
};

_Noreturn static void fail(const char *sentence)
{
    if (sentence)
        log_line(LOG_ERR, "%s", sentence);
    (void)fputs("Try 'gpufs --help'.\n", stderr);
    exit(EXIT_USAGE);
}

static unsigned take_count(const char *name, unsigned most)
{
    uint64_t count;
    struct refusal why;
    if (parse_count(name, optarg, 1, most, &count, &why) < 0)
        fail(why.sentence);
    return (unsigned)count;
}

static void take_path(const char *given, char path[PATH_MAX])
{
    char here[PATH_MAX] = "";
    if (!*given)
        fail("a path is empty");
    if (*given != '/' && !getcwd(here, sizeof(here)))
        fail("the working directory is gone; give absolute paths");
    int length = snprintf(path, PATH_MAX, "%s%s%s", here, *here ? "/" : "", given);
    if (length >= PATH_MAX)
        fail("a path is too long");
    while (length > 1 && path[length - 1] == '/')
        path[--length] = '\0';
}

/* `gpufs status` would make that folder, and start a second daemon on the same GPUs. */
static void refuse_subcommand(const char *word)
{
    static const char *const guesses[] = {"status", "queue",  "list",    "ls",     "info",
                                          "run",    "cancel", "release", "start",  "stop",
                                          "check",  "verify", "help",    "version"};
    struct stat file;
    for (size_t i = 0; i < COUNT_OF(guesses); i++)
        if (strcmp(word, guesses[i]) == 0 && (stat(word, &file) < 0 || !S_ISDIR(file.st_mode)))
            fail("this is the daemon, and has no subcommands: see the host with "
                 "`cat /run/gpufs/status`, and start a job with gpufs-run");
}

static void choose_state_path(struct options *options)
{
    const char *name = options->simulate ? "simulated.db" : "state.db";
    const char *xdg = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (geteuid() == 0)
        (void)snprintf(options->state_path, PATH_MAX, "/var/lib/gpufs/%s", name);
    else if (xdg && *xdg == '/')
        (void)snprintf(options->state_path, PATH_MAX, "%s/gpufs/%s", xdg, name);
    else if (home && *home == '/')
        (void)snprintf(options->state_path, PATH_MAX, "%s/.local/state/gpufs/%s", home, name);
    else
        fail("HOME is not set; name the database with --state");
}

static void take_option(int option, struct options *options)
{
    switch (option) {
    case 'f':
        options->foreground = true;
        break;
    case OPTION_STATE:
        take_path(optarg, options->state_path);
        break;
    case OPTION_CONFIG:
        take_path(optarg, options->config_path);
        options->config_is_default = false;
        break;
    case OPTION_SLOTS:
        options->slots = take_count("--slots", SLOTS_MAX);
        break;
    case OPTION_SIMULATE:
        options->simulate = take_count("--simulate", GPU_MAX);
        break;
    case OPTION_CDI_DIR:
        take_path(optarg, options->cdi_dir);
        break;
    case OPTION_CHECK:
        options->check = true;
        break;
    case OPTION_VERIFY:
        options->verify = true;
        break;
    case OPTION_WRITE_CONFIG:
        options->write_config = true;
        break;
    case 'h':
        (void)fputs(usage, stdout);
        exit(EXIT_SUCCESS);
    case 'V':
        (void)puts("gpufs " GPUFS_VERSION);
        exit(EXIT_SUCCESS);
    default:
        fail(NULL);
    }
}

void options_parse(int argc, char **argv, struct options *options)
{
    *options = (struct options){.config_path = "/etc/gpufs.conf", .config_is_default = true};
    if (argc > 1)
        refuse_subcommand(argv[1]);
    for (int option; (option = getopt_long(argc, argv, "fhV", long_options, NULL)) != -1;)
        take_option(option, options);
    if (options->verify && options->check)
        fail("give either --check or --verify");
    if (options->write_config && (options->check || options->verify || optind < argc))
        fail("--write-config takes only --config and --state");
    if (options->verify && options->simulate)
        fail("--verify needs real GPUs, since no runtime drives those of --simulate");
    if ((options->check || options->verify) && optind >= argc - 1)
        return;
    if (!options->write_config && optind != argc - 1)
        fail(optind == argc ? "the mount point is missing" : "give just one mount point");
    if (!options->write_config)
        take_path(argv[optind], options->mount_point);
    if (!*options->state_path)
        choose_state_path(options);
}
