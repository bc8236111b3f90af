/* Becoming the command, with the session's variables. */
#include "gpu_variables.h"
#include "process.h"
#include "run.h"

#include <sys/resource.h>
#include <sys/stat.h>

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

/* If the hard limit forbids it, the daemon goes by a process's environment and its parents. */
void set_mark(uint64_t mark)
{
    struct rlimit limit;
    if (getrlimit(JOB_MARK_LIMIT, &limit) == 0)
        (void)setrlimit(JOB_MARK_LIMIT, &(struct rlimit){mark, limit.rlim_max});
}

int take_mark(char *answer)
{
    static const char key[] = "\nGPUFS_MARK=";
    char *line = strstr(answer, key);
    if (!line)
        return FAIL(EPROTO, "the daemon did not give the session's mark");
    set_mark(strtoull(line + strlen(key), NULL, 10));
    line[1] = '\0';
    return 0;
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

static int fail_to_run(const char *program, int error)
{
    report("cannot run '%s': %s", program, strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* The errno that execve() would give for the file's type or mode, or 0. */
static int why_not_executable(const char *path)
{
    struct stat file;
    if (access(path, X_OK) < 0 || stat(path, &file) < 0)
        return errno;
    return S_ISREG(file.st_mode) ? 0 : EACCES;
}

static int search_folders(const char *program, const char *folders)
{
    char path[PATH_MAX];
    int error = ENOENT;
    for (const char *end;; folders = end + 1) {
        end = strchrnul(folders, ':');
        (void)snprintf(path, sizeof(path), "%.*s%s%s", (int)(end - folders), folders,
                       end > folders ? "/" : "", program);
        if (access(path, F_OK) == 0)
            error = why_not_executable(path);
        if (!error || !*end)
            return error;
    }
}

int check_program(const char *program)
{
    const char *folders = getenv("PATH");
    int error = 0;
    if (!*program || strchr(program, '/'))
        error = why_not_executable(program);
    else if (folders)
        error = search_folders(program, folders);
    return error ? fail_to_run(program, error) : 0;
}

int exec_command(char **command)
{
    execvp(command[0], command);
    return fail_to_run(command[0], errno);
}
