/* Setting a session's variables in this process, and clearing those of an outer one. */
#include "gpu_variables.h"
#include "run.h"

/* Every session of a host sets the others, and so replaces what was inherited. */
static bool is_set_by_some_sessions(const char *assignment)
{
    const struct gpu_variable *row = gpu_variable_find(assignment);
    return row && (gpu_variable_is_hint(row) || row->value == VALUE_GFX_VERSION);
}

static bool switches_vulkan_off(const char *assignment)
{
    const struct gpu_variable *row = gpu_variable_find(assignment);
    return row && row->condition == SET_AGAINST_VULKAN &&
           strcmp(strchr(assignment, '=') + 1, row->text) == 0;
}

static bool is_option(const char *assignment)
{
    const struct gpu_variable *row = gpu_variable_find(assignment);
    return row && row->value == VALUE_SHARE_AS_OPTION;
}

/* Undoes add_option(). Returns whether the caller's own options are left. */
static bool remove_last_option(const char *name, const char *option)
{
    const char *value = getenv(name), *comma = value ? strrchr(value, ',') : NULL;
    if (!comma || strcmp(comma + 1, option) != 0)
        return false;
    AUTO_FREE char *rest = strndup(value, (size_t)(comma - value));
    return rest && setenv(name, rest, true) == 0;
}

void clear_outer_env(char *env)
{
    if (!env) {
        char **kept = environ;
        for (char **variable = environ; *variable; variable++)
            if (!is_set_by_some_sessions(*variable))
                *kept++ = *variable;
        *kept = NULL;
    }
    for (char *line; (line = strsep(&env, "\n")) && *line;) {
        bool may_be_callers = switches_vulkan_off(line), is_one_of_several = is_option(line);
        const char *name = strsep(&line, "="), *value = getenv(name);
        if (is_one_of_several && remove_last_option(name, line))
            continue;
        if (!may_be_callers || (value && strcmp(value, line) == 0))
            (void)unsetenv(name);
    }
}

static bool has_own_plan_for_vulkan(void)
{
    for (size_t i = 0; i < COUNT_OF(gpu_variables); i++) {
        const char *value = getenv(gpu_variables[i].name);
        if (gpu_variables[i].condition == SET_AGAINST_VULKAN && value && *value)
            return true;
    }
    return false;
}

/* A name may be inherited twice, and shells and getenv() disagree on which one counts. */
static int replace_variable(char *assignment)
{
    char *equals = strchr(assignment, '=');
    *equals = '\0';
    (void)unsetenv(assignment);
    *equals = '=';
    return putenv(assignment);
}

/* After the caller's own options, since the last of a name counts. */
static int add_option(char *assignment)
{
    const char *name = strsep(&assignment, "="), *own = getenv(name);
    char *options;
    if (asprintf(&options, "%s%s%s", own ? own : "", own && *own ? "," : "", assignment) < 0)
        return -1;
    (void)unsetenv(name);
    int result = setenv(name, options, true);
    free(options);
    return result;
}

bool env_is_contained(const char *env)
{
    return strstr(env, "\nGPUFS_CONTAINED=");
}

/* A contained job's env sets only some selectors, so the inherited ones must be cleared. */
static void clear_selectors(void)
{
    for (size_t i = 0; i < COUNT_OF(gpu_variables); i++)
        if (gpu_variable_selects_in_job(&gpu_variables[i]))
            (void)unsetenv(gpu_variables[i].name);
}

int enter_session(char *env)
{
    bool keeps_vulkan = has_own_plan_for_vulkan();
    if (env_is_contained(env))
        clear_selectors();
    for (char *line; (line = strsep(&env, "\n")) && *line;) {
        if (keeps_vulkan && switches_vulkan_off(line))
            continue;
        if ((is_option(line) ? add_option(line) : replace_variable(line)) != 0)
            return FAIL(ENOMEM, "cannot set the environment: out of memory");
    }
    return 0;
}
