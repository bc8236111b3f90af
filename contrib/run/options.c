/* The command line of gpufs-run. */
#include "run.h"

#include <ctype.h>

#define USAGE "gpufs-run [OPTIONS] [WORD...] -- COMMAND [ARGUMENT...]"
enum { RECONNECT_DEFAULT = 60, RECONNECT_MAX = 86400, NAME_LENGTH_MAX = 100 };

const char options_help[] =
    "Usage: " USAGE "\n"
    "Waits for GPUs, then becomes COMMAND. They are freed when it exits, however it exits.\n"
    "\n"
    "Words:\n"
    "  gpus=N               N whole GPUs of one model, the best connected (default 1)\n"
    "  gpus=0.25            a share of one GPU\n"
    "  slots=N              N slots, by policy=pack (default), spread or fill\n"
    "  memory=24G  vendor=amd  arch=gfx90a  model=NAME  numa=0  on=1,3\n"
    "                       only GPUs that match\n"
    "  lease=90m            how long the job expects to hold them\n"
    "  until=17:30          the same, as a time: +2h, 09:00 or 2027-01-05T09:00\n"
    "  start=09:00          reserve them from then on; needs lease= or until=\n"
    "  in=ID                take them out of a session or reservation of yours\n"
    "  priority=low         filler: outside the quota, but stopped when somebody wants its GPUs\n"
    "  wait=10m             give up after waiting that long (default: never)\n"
    "  user=NAME            for admins: on that user's behalf\n"
    "\n"
    "Options:\n"
    "  --detach             print the session's id and return; the job outlives the terminal\n"
    "  --output FILE        with --detach: append the output there, not to gpufs-ID.out\n"
    "  --name WORD          start the session's id with WORD-, to cancel a sweep by 'WORD-*'\n"
    "  --session ID         name the session; fails if it exists\n"
    "  --no-wait            fail if the GPUs are not free now\n"
    "  --pin                run COMMAND on the CPUs and memory nearest to its GPUs\n"
    "  --contain            let COMMAND open no other GPU, whatever its variables say\n"
    "  --isolate            run COMMAND where the other GPUs' device nodes do not exist\n"
    "  --per-rank           under mpiexec or srun: one request for the ranks on this host,\n"
    "                       and gpus=N for each of them\n"
    "  --nested             ask for more GPUs from inside a session\n"
    "  --reconnect SECONDS  how long a waiter outlasts a stopped daemon (default 60)\n"
    "  -h, --help           show this text\n"
    "  --version            show the version\n"
    "\n"
    "The mount is $GPUFS_ROOT, else /run/gpufs.\n"
    "Exit status: that of COMMAND; 75 if no GPU came free in time; 125 if gpufs-run failed;\n"
    "126 if COMMAND could not be run; 127 if it was not found.\n";

struct parser {
    struct options *options;
    char **next;
    bool names_wait;
};

static int append_word(char words[CLIENT_REQUEST_SIZE], const char *word, size_t length)
{
    size_t used = strlen(words);
    if (used + 1 + length >= CLIENT_REQUEST_SIZE)
        return FAIL(E2BIG, "the request is longer than %d bytes", CLIENT_REQUEST_SIZE - 1);
    (void)snprintf(words + used, CLIENT_REQUEST_SIZE - used, "%s%.*s", used ? " " : "", (int)length,
                   word);
    return 0;
}

/* Whatever is wrong with the word, the daemon will say. */
static void note_share(struct options *options, const char *word, size_t length)
{
    char copy[QUANTITY_TEXT_SIZE];
    uint64_t amount;
    struct refusal unused;
    (void)snprintf(copy, sizeof(copy), "%.*s", (int)length, word);
    if (request_word_is(copy, "gpus") && strchr(copy, '=') &&
        parse_billionths("gpus", strchr(copy, '=') + 1, &amount, &unused) == 0 &&
        amount < WHOLE_GPU)
        options->share = amount;
}

/* One argument may hold several words, as "$REQUEST" does. */
static int take_words(struct parser *parser, const char *argument)
{
    if (strpbrk(argument, "\n\r\v\f"))
        return FAIL(EINVAL, "a word must not hold a line break: '%s'", argument);
    for (const char *word = argument; *(word += strspn(word, BLANKS));) {
        size_t length = strcspn(word, BLANKS);
        if (request_word_has(word, WORD_BINDS_PROCESS))
            return FAIL(EINVAL,
                        "leave out '%.*s': gpufs-run tells the daemon of its process itself",
                        (int)length, word);
        if (request_word_is(word, "contain") && length != strlen("contain"))
            return FAIL(EINVAL, "leave out '%.*s': the option is --contain", (int)length, word);
        note_share(parser->options, word, length);
        parser->names_wait |= request_word_is(word, "wait");
        /* client_allocate() adds `new` itself, and leaves it out when it has to write again. */
        bool is_new = request_word_is(word, "new") && length == strlen("new");
        if (!is_new && append_word(parser->options->words, word, length) < 0)
            return -E2BIG;
        word += length;
    }
    return 0;
}

/* Returns the value of `NAME VALUE` or `NAME=VALUE`, "" for none, or NULL for another option. */
static const char *value_of(struct parser *parser, const char *argument, const char *name)
{
    size_t length = strlen(name);
    if (strncmp(argument, name, length) != 0)
        return NULL;
    if (argument[length])
        return argument[length] == '=' ? argument + length + 1 : NULL;
    return *parser->next && strcmp(*parser->next, "--") != 0 ? *parser->next++ : "";
}

static int take_session(struct options *options, const char *id)
{
    if (!client_id_is_wellformed(id))
        return FAIL(EINVAL, "--session needs an id of 1 to %d of A-Z a-z 0-9 _ . : -, not '%s'",
                    SESSION_ID_SIZE - 1, id);
    options->session = id;
    return 0;
}

static int take_name(struct options *options, const char *name)
{
    if (!client_id_is_wellformed(name) || !isalnum((unsigned char)*name) ||
        strlen(name) > NAME_LENGTH_MAX)
        return FAIL(EINVAL,
                    "--name needs 1 to %d of A-Z a-z 0-9 _ . : - that start with a letter or "
                    "digit, not '%s'",
                    NAME_LENGTH_MAX, name);
    options->name = name;
    return 0;
}

static int take_output(struct options *options, const char *path)
{
    options->output = path;
    if (*path == '-')
        return FAIL(EINVAL,
                    "--output needs the name of a file, not '%s'; if it is one, put ./ first",
                    path);
    return *path ? 0 : FAIL(EINVAL, "--output needs the name of a file");
}

static int take_reconnect(struct options *options, const char *text)
{
    uint64_t seconds;
    struct refusal unused;
    if (parse_count("--reconnect", text, 0, RECONNECT_MAX, &seconds, &unused) < 0)
        return FAIL(EINVAL, "--reconnect needs a number of seconds from 0 to %d, not '%s'",
                    RECONNECT_MAX, text);
    options->reconnect_seconds = (unsigned)seconds;
    return 0;
}

/* Slurm and Docker have --gpus. */
static int refuse_option(const struct parser *parser, const char *argument)
{
    const char *word = argument + strspn(argument, "-");
    if (!request_word_has(word, WORD_FOR_CONTAINER))
        return FAIL(EINVAL, "unknown option '%s'; see gpufs-run --help", argument);
    const char *next = *parser->next;
    bool has_value = !strchr(word, '=') && next && *next != '-' && !strchr(next, '=');
    return FAIL(EINVAL, "unknown option '%s'; a request's words have no dashes, as in: %s%s%s",
                argument, word, has_value ? "=" : "", has_value ? next : "");
}

static int take_option(struct parser *parser, const char *argument)
{
    struct options *options = parser->options;
    const char *value;
    if ((value = value_of(parser, argument, "--session")))
        return take_session(options, value);
    if ((value = value_of(parser, argument, "--name")))
        return take_name(options, value);
    if ((value = value_of(parser, argument, "--output")))
        return take_output(options, value);
    if ((value = value_of(parser, argument, "--reconnect")))
        return take_reconnect(options, value);
    if (strcmp(argument, "--no-wait") == 0)
        options->no_wait = true;
    else if (strcmp(argument, "--detach") == 0)
        options->detach = true;
    else if (strcmp(argument, "--pin") == 0)
        options->pin = true;
    else if (strcmp(argument, "--nested") == 0)
        options->nested = true;
    else if (strcmp(argument, "--contain") == 0)
        options->contain = true;
    else if (strcmp(argument, "--isolate") == 0)
        options->isolate = true;
    else if (strcmp(argument, "--per-rank") == 0)
        options->per_rank = true;
    else if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0)
        options->action = ACTION_HELP;
    else if (strcmp(argument, "--version") == 0)
        options->action = ACTION_VERSION;
    else if (strcmp(argument, "--print-selectors") == 0) /* for gpufs-slurm-hook, not for users */
        options->action = ACTION_SELECTORS;
    else
        return refuse_option(parser, argument);
    return 0;
}

static bool has_separator(char **arguments)
{
    while (*arguments && strcmp(*arguments, "--") != 0)
        arguments++;
    return *arguments;
}

static int finish(struct parser *parser)
{
    struct options *options = parser->options;
    if (!parser->next[0] || !parser->next[1])
        return FAIL(EINVAL, "no command to run; usage: " USAGE);
    if (options->no_wait && parser->names_wait)
        return FAIL(EINVAL, "--no-wait and the word wait contradict each other: leave one out");
    if (options->name && options->session)
        return FAIL(EINVAL,
                    "--name starts a fresh id and --session gives a whole one: leave one out");
    if (options->output && !options->detach)
        return FAIL(EINVAL, "--output is for --detach; without that, redirect with > FILE");
    if (options->detach && options->per_rank)
        return FAIL(EINVAL, "a rank cannot leave its launcher: leave out --detach or --per-rank");
    options->command = parser->next + 1;
    char word[COMMAND_WORD_SIZE];
    command_describe(options->command, word);
    /* A job inside a contained one could open none of its GPUs without a fence of its own. */
    const char *contain =
        options->contain || getenv("GPUFS_CONTAINED") ? "contain" : "contain=auto";
    if (append_word(options->words, word, strlen(word)) < 0 ||
        append_word(options->words, contain, strlen(contain)) < 0)
        return -E2BIG;
    if (!options->no_wait && !parser->names_wait &&
        append_word(options->words, "wait", strlen("wait")) < 0)
        return -E2BIG;
    return options->per_rank ? 0 : append_word(options->words, "pid=self", strlen("pid=self"));
}

int options_parse(char **argv, struct options *options)
{
    *options = (struct options){.reconnect_seconds = RECONNECT_DEFAULT};
    struct parser parser = {.options = options, .next = argv[0] ? argv + 1 : argv};
    bool separated = has_separator(parser.next);
    while (*parser.next && strcmp(*parser.next, "--") != 0) {
        const char *argument = *parser.next++;
        /* Stop here, before the command's own options are mistaken for ours. */
        if (!separated && *argument != '-' && !strchr(argument, '=') &&
            !request_word_is(argument, "wait"))
            return FAIL(EINVAL, "put -- before the command, as in: gpufs-run [WORD...] -- %s ...",
                        argument);
        int result =
            *argument == '-' ? take_option(&parser, argument) : take_words(&parser, argument);
        if (result < 0 || options->action != ACTION_RUN)
            return result;
    }
    return finish(&parser);
}
