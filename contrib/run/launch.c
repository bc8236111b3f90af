#include "launch.h"

#include "report.h"

#include <errno.h>
#include <stdbool.h>

static bool is_optional_variable(const char *assignment)
{
    static const char *const starts[] = {
        "HSA_OVERRIDE_GFX_VERSION",   "XLA_PYTHON_CLIENT_MEM_FRACTION=", "XLA_CLIENT_MEM_FRACTION=",
        "TF_FORCE_GPU_ALLOW_GROWTH=", "MXNET_GPU_MEM_POOL_RESERVE=",
    };
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(assignment, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static void forget_optional_variables(void)
{
    char **kept = environ;
    for (char **variable = environ; *variable; variable++)
        if (!is_optional_variable(*variable))
            *kept++ = *variable;
    *kept = NULL;
}

void launch_forget(char *env)
{
    if (!env)
        forget_optional_variables();
    for (char *line; (line = strsep(&env, "\n"));)
        if (*line)
            (void)unsetenv(strsep(&line, "="));
}

/* A name may be inherited twice, and shells and getenv() disagree on which one counts. */
static int replace_variable(char *assignment)
{
    char *equals = strchr(assignment, '=');
    *equals = '\0';
    (void)unsetenv(assignment);
    *equals = '=';
    return putenv(assignment) == 0 ? 0 : -errno;
}

int launch(char *env, char **command)
{
    for (char *line; (line = strsep(&env, "\n")) && *line;) {
        int result = replace_variable(line);
        if (result < 0) {
            report("cannot set the environment: %s", strerror(-result));
            return EXIT_OWN_FAILURE;
        }
    }
    execvp(command[0], command);
    int error = errno;
    report("cannot run '%s': %s", command[0], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
