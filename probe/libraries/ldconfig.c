/* The format of the loader's cache is private to glibc, and the only call that searches it is
 * dlopen(), which would run the library's code. So we ask ldconfig, after each change. */
#include "libraries.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* Returns 0, also if it finds the cache damaged and prints nothing, or a negative errno. */
static int run_ldconfig(int output)
{
    char program[] = "/sbin/ldconfig", option[] = "-p";
    char *arguments[] = {program, option, NULL}, *environment[] = {NULL};
    pid_t pid;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!error)
        error = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (!error)
        error = posix_spawn(&pid, program, &actions, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    if (error) /* EAGAIN: too many processes, which is a shortage like the others */
        return error == EAGAIN ? -ENOMEM : -error;
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return WIFSIGNALED(status) ? -EINTR : 0;
}

/* NULL on failure. The caller frees it. */
static char *read_listing(struct shortage *shortage)
{
    AUTO_CLOSE int output = memfd_create("ldconfig", MFD_CLOEXEC);
    if (shortage_record(shortage, output < 0 ? -errno : run_ldconfig(output)) < 0)
        return NULL;
    size_t size = (size_t)MAX(lseek(output, 0, SEEK_END), 0);
    char *listing = shortage_if_null(shortage, calloc(1, size + 1));
    if (listing && pread(output, listing, size, 0) < 0)
        *listing = '\0';
    return listing;
}

const char *ldconfig_listing(struct shortage *shortage)
{
    static char *listing;
    static struct stat listed;
    struct stat cache;
    if (stat("/etc/ld.so.cache", &cache) < 0 || !S_ISREG(cache.st_mode))
        return NULL;
    if (!listing || cache.st_ino != listed.st_ino || cache.st_size != listed.st_size ||
        memcmp(&cache.st_ctim, &listed.st_ctim, sizeof(cache.st_ctim)) != 0) {
        free(listing);
        listing = read_listing(shortage);
        listed = cache;
    }
    return listing;
}
