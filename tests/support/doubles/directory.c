/* A directory service that can hang. Each look-up of a user or group adds a line to the file that
 * TEST_DIRECTORY names, and waits for as long as a test has that file locked. */
#include <dlfcn.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

static void *after_waiting(const char *function)
{
    const char *path = getenv("TEST_DIRECTORY");
    int fd = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (fd < 0 || dprintf(fd, "%s\n", function) < 0 || flock(fd, LOCK_SH) < 0)
        abort();
    close(fd);
    return dlsym(RTLD_NEXT, function);
}

#define SLOWLY(function) ((typeof(&(function)))after_waiting(#function))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

struct passwd *getpwuid(uid_t uid)
{
    return SLOWLY(getpwuid)(uid);
}

struct passwd *getpwnam(const char *name)
{
    return SLOWLY(getpwnam)(name);
}

struct group *getgrnam(const char *name)
{
    return SLOWLY(getgrnam)(name);
}

int getpwuid_r(uid_t uid, struct passwd *user, char *room, size_t size, struct passwd **found)
{
    return SLOWLY(getpwuid_r)(uid, user, room, size, found);
}

int getpwnam_r(const char *name, struct passwd *user, char *room, size_t size,
               struct passwd **found)
{
    return SLOWLY(getpwnam_r)(name, user, room, size, found);
}

int getgrnam_r(const char *name, struct group *group, char *room, size_t size, struct group **found)
{
    return SLOWLY(getgrnam_r)(name, group, room, size, found);
}

int getgrouplist(const char *name, gid_t group, gid_t *groups, int *count)
{
    return SLOWLY(getgrouplist)(name, group, groups, count);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
