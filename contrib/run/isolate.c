#include "isolate.h"

#include "nodes.h"
#include "private_dev.h"
#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/mount.h>

static int write_text(const char *path, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -errno : 0;
}

static int map_to_itself(const char *path, unsigned id)
{
    char line[32];
    (void)snprintf(line, sizeof(line), "%u %u 1\n", id, id);
    return write_text(path, line);
}

/* Supplementary groups get no name inside, but the kernel still grants access by them. The
 * namespace's capabilities end at exec. */
static int enter_as_user(void)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return -errno;
    int result = write_text("/proc/self/setgroups", "deny");
    if (result == 0)
        result = map_to_itself("/proc/self/uid_map", uid);
    return result < 0 ? result : map_to_itself("/proc/self/gid_map", gid);
}

static int enter_namespace(void)
{
    int result = unshare(CLONE_NEWNS) < 0 ? -errno : 0;
    if (result == -EPERM)
        result = enter_as_user();
    /* As a slave it still receives the host's new mounts, such as an automounted home. */
    if (result == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return -errno;
    return result;
}

/* From a working directory in the old /dev, relative paths would still lead to every GPU. */
static int leave_old_dev(void)
{
    char folder[PATH_MAX];
    if (!getcwd(folder, sizeof(folder)) ||
        (strcmp(folder, "/dev") != 0 && strncmp(folder, "/dev/", strlen("/dev/")) != 0))
        return 0;
    if (chdir(folder) == 0)
        return 0;
    int error = errno;
    return FAIL(error, "cannot isolate in %s: %s", folder, strerror(error));
}

int isolate(const char *nodes)
{
    int result = enter_namespace();
    if (result < 0)
        return FAIL(-result,
                    "cannot isolate: no mount namespace (%s); --isolate needs root, or user "
                    "namespaces for everyone",
                    strerror(-result));
    result = private_dev_mount(nodes);
    if (result == 0)
        result = nodes_check_present(nodes);
    return result < 0 ? result : leave_old_dev();
}
