/* What `history` is told of the command: its program and its script. Every user can read that, and
 * any other argument may be a secret, so what is in doubt is left out. */
#include "client.h"

#include <ctype.h>
#include <sys/stat.h>

static const struct interpreter {
    const char *name; /* without a version, as that of python3.12 */
    const char *suffix;
    const char *code_options; /* letters after which come code and its arguments, and no script */
} interpreters[] = {
    {"python", ".py", "cm"},  {"pypy", ".py", "cm"},     {"ipython", ".py", "cm"},
    {"torchrun", ".py", "m"}, {"deepspeed", ".py", "m"}, {"accelerate", ".py", "m"},
    {"uv", ".py", "cm"},      {"sh", ".sh", "cs"},       {"bash", ".sh", "cs"},
    {"dash", ".sh", "cs"},    {"zsh", ".sh", "cs"},      {"julia", ".jl", "eE"},
    {"Rscript", ".R", "eE"},  {"perl", ".pl", "eE"},     {"ruby", ".rb", "eE"},
    {"node", ".js", "eE"},
};

static const struct interpreter *interpreter_named(const char *program)
{
    for (size_t i = 0; i < COUNT_OF(interpreters); i++) {
        if (!has_prefix(program, interpreters[i].name))
            continue;
        const char *version = program + strlen(interpreters[i].name);
        if (!version[strspn(version, DIGITS ".")])
            return &interpreters[i];
    }
    return NULL;
}

static bool is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* An option's value cannot be told from a script, so after an option only the suffix counts. */
static char **find_script(const struct interpreter *interpreter, char **arguments)
{
    bool is_python = strcmp(interpreter->suffix, ".py") == 0, only_options = true;
    for (char **at = arguments; *at; at++) {
        const char *word = *at, *suffix = strrchr(word, '.');
        if (*word == '-') {
            if (is_python && only_options && strcmp(word, "-m") == 0 && at[1])
                return at;
            if (!word[1] || strcmp(word, "--eval") == 0 ||
                (word[1] != '-' && strpbrk(word, interpreter->code_options)))
                return NULL;
            continue;
        }
        if (suffix && strcasecmp(suffix, interpreter->suffix) == 0 && !strchr(word, '='))
            return at;
        if (is_file(word))
            return at == arguments ? at : NULL;
        only_options = false;
    }
    return NULL;
}

/* Passes over `env NAME=value -u NAME`. */
static char **skip_env(char **command)
{
    if (strcmp(basename(*command), "env") != 0)
        return command;
    char **at = command + 1;
    while (*at && (**at == '-' ? strcmp(*at, "-u") == 0 && at[1] : strchr(*at, '=') != NULL))
        at += **at == '-' ? 2 : 1;
    return *at && **at != '-' ? at : command;
}

void command_describe(char **command, char word[COMMAND_WORD_SIZE])
{
    command = skip_env(command);
    const char *program = basename(*command);
    const struct interpreter *interpreter = interpreter_named(program);
    char **script = interpreter ? find_script(interpreter, command + 1) : NULL;
    char text[COMMAND_SIZE];
    if (!script)
        SET_TEXT(text, *program ? program : "unknown");
    else if (**script == '-')
        (void)snprintf(text, sizeof(text), "%s -m %s", program, script[1]);
    else
        (void)snprintf(text, sizeof(text), "%s %s", program, basename(*script));

    char *end = stpcpy(word, "command=");
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        end += sprintf(end, isgraph(*byte) && *byte != '%' ? "%c" : "%%%02X", *byte);
}
