/* The folder that is mounted on. */
#include "mount.h"

#include "fs/util/paths.h"

#include <fcntl.h>
#include <mntent.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

/* fusermount3 follows no symlink, and realpath() fails on a dead mount. */
void mount_point_resolve(const char *given, char real[PATH_MAX])
{
    char link[32];
    AUTO_CLOSE int fd = open(given, O_PATH | O_CLOEXEC);
    (void)snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, real, PATH_MAX - 1);
    if (length < 0)
        (void)snprintf(real, PATH_MAX, "%s", given);
    else
        real[length] = '\0';
}

bool mount_point_unmount(const char *path)
{
    if (geteuid() == 0)
        return umount2(path, MNT_DETACH) == 0;
    const char *const arguments[] = {"fusermount3", "-uz", "--", path, NULL};
    pid_t child;
    int status;
    return posix_spawnp(&child, arguments[0], NULL, NULL, (char *const *)arguments, environ) == 0 &&
           waitpid(child, &status, 0) == child && status == 0;
}

bool mount_point_has_gpufs(const char *path)
{
    bool found = false;
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    if (!mounts)
        return false;
    for (const struct mntent *entry; !found && (entry = getmntent(mounts));)
        found = strcmp(entry->mnt_type, "fuse.gpufs") == 0 && strcmp(entry->mnt_dir, path) == 0;
    endmntent(mounts);
    return found;
}

int mount_point_prepare(const char *path, struct refusal *why)
{
    /* Unlike stat(), this is never answered from the kernel's cache. */
    struct statvfs filesystem;
    while (statvfs(path, &filesystem) < 0 && (errno == ENOTCONN || errno == ECONNABORTED))
        if (!mount_point_unmount(path))
            return REFUSE(why, EBUSY, "cannot clear the dead mount at %s; try: umount -l %s", path,
                          path);
    if (mount_point_has_gpufs(path))
        return REFUSE(why, EBUSY, "%s is in use: another gpufs is already mounted there", path);

    int error = path_make_folder(path);
    return error ? REFUSE(why, -error, "cannot mount on %s: %s", path, strerror(-error)) : 0;
}
