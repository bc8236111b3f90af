/* Becoming the command. */
#include "process.h"
#include "run.h"

#include <sys/resource.h>
#include <sys/stat.h>

/* If the hard limit forbids it, the daemon goes by a process's environment and its parents. */
void set_mark(uint64_t mark)
{
    struct rlimit limit;
    if (getrlimit(JOB_MARK_LIMIT, &limit) == 0)
        (void)setrlimit(JOB_MARK_LIMIT, &(struct rlimit){mark, limit.rlim_max});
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
