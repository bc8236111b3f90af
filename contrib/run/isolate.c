/* --isolate: a mount namespace with a copy of /dev that lacks the GPUs of others.
 *
 * A mount can cover a name but not remove it, and without root no node can be made. So the copy is
 * a tmpfs, with a bind mount for each entry that stays. */
#include "run.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define DEV "/dev/"
#define APPARMOR_SETTING "apparmor_restrict_unprivileged_userns"
#define TMPFS_FLAGS (MS_NOSUID | MS_NODEV | MS_NOEXEC)

/* Names in the functions that take this are relative to /dev. */
struct copy {
    int old, new; /* the two /dev folders */
    const char *nodes;
};

static int copy_folder(const struct copy *copy, const char *name);

static int errno_of(int result)
{
    return result < 0 ? -errno : 0;
}

static bool belongs_to_gpus(const char *name)
{
    static const char *const patterns[] = {
        "dri",         "dri/*",          "kfd",         "nvidia[0-9]*",  "nvidiactl",
        "nvidia-uvm*", "nvidia-modeset", "nvidia-caps", "nvidia-caps/*",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

/* Whether the name is a granted node or a link to one, as those of dri/by-path are. */
static bool leads_to_granted(const struct copy *copy, const char *name)
{
    struct stat found, granted;
    if (fstatat(copy->old, name, &found, 0) < 0)
        return false;
    const char *nodes = copy->nodes;
    for (char path[PATH_MAX]; nodes_next(&nodes, path);)
        if (has_prefix(path, DEV) && fstatat(copy->old, path + strlen(DEV), &granted, 0) == 0 &&
            granted.st_dev == found.st_dev && granted.st_ino == found.st_ino)
            return true;
    return false;
}

static int bind_entry(const struct copy *copy, const char *old_name, const char *name, mode_t mode)
{
    char source[PATH_MAX], target[PATH_MAX];
    (void)snprintf(source, sizeof(source), "/proc/self/fd/%d/%s", copy->old, old_name);
    (void)snprintf(target, sizeof(target), DEV "%s", name);
    if ((S_ISDIR(mode) ? mkdir(target, 0755) : mknod(target, S_IFREG, 0)) < 0)
        return -errno;
    return errno_of(mount(source, target, NULL, MS_BIND | MS_REC, NULL));
}

static int copy_link(const struct copy *copy, const char *name)
{
    char target[PATH_MAX] = "";
    if (readlinkat(copy->old, name, target, sizeof(target) - 1) < 0)
        return -errno;
    return errno_of(symlinkat(target, copy->new, name));
}

static int copy_entry(const struct copy *copy, const char *name)
{
    struct stat entry;
    if (fstatat(copy->old, name, &entry, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -errno; /* unplugged since it was listed */
    if (belongs_to_gpus(name) && S_ISDIR(entry.st_mode))
        return mkdirat(copy->new, name, 0755) < 0 ? -errno : copy_folder(copy, name);
    if (belongs_to_gpus(name) && !leads_to_granted(copy, name))
        return 0;
    if (S_ISLNK(entry.st_mode))
        return copy_link(copy, name);
    /* The kernel looks for pts/ beside this node, and finds nothing beside a bind mount. */
    if (strcmp(name, "ptmx") == 0)
        return errno_of(symlinkat("pts/ptmx", copy->new, name));
    return bind_entry(copy, name, name, entry.st_mode);
}

static int copy_folder(const struct copy *copy, const char *name)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", copy->old, name);
    AUTO_CLOSEDIR DIR *folder = opendir(path);
    if (!folder)
        return -errno;
    for (const struct dirent *entry; errno = 0, entry = readdir(folder);) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        (void)snprintf(path, sizeof(path), "%s%s%s", name, *name ? "/" : "", entry->d_name);
        int result = copy_entry(copy, path);
        if (result < 0)
            return result;
    }
    return -errno;
}

/* On most hosts a user may not open pts/ptmx, and so could make no terminal here. The process then
 * gets a devpts of its own, and its present terminal becomes /dev/pty, where ttyname() finds it. */
static int provide_terminals(const struct copy *copy)
{
    if (access(DEV "pts/ptmx", R_OK | W_OK) == 0 || errno != EACCES)
        return 0;
    const char *terminal = NULL;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && !terminal; fd++)
        terminal = ttyname(fd);
    if (mount("devpts", DEV "pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=666") < 0)
        return -errno;
    if (!terminal || !has_prefix(terminal, DEV "pts/"))
        return 0;
    return bind_entry(copy, terminal + strlen(DEV), "pty", S_IFCHR);
}

static int replace_dev(const char *nodes)
{
    AUTO_CLOSE int old = open(DEV, O_PATH | O_CLOEXEC);
    if (old < 0 || mount("tmpfs", DEV, "tmpfs", TMPFS_FLAGS, "mode=755") < 0)
        return -errno;
    AUTO_CLOSE int new = open(DEV, O_PATH | O_CLOEXEC);
    const struct copy copy = {old, new, nodes};
    int result = new < 0 ? -errno : copy_folder(&copy, "");
    if (result == 0)
        result = provide_terminals(&copy);
    if (result < 0)
        return result;
    /* Read-only, since NVIDIA's libraries create missing nodes wherever they can. */
    return errno_of(mount(NULL, DEV, NULL, MS_REMOUNT | MS_RDONLY | TMPFS_FLAGS, NULL));
}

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

/* Supplementary groups are not mapped inside, but the kernel still grants access by them. The
 * capabilities that the new user namespace gives end at exec. */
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

/* Ubuntu's default since 24.04: a user may make the namespace, but can do nothing in it. */
static bool apparmor_restricts_namespaces(void)
{
    AUTO_CLOSE int fd = open("/proc/sys/kernel/" APPARMOR_SETTING, O_RDONLY | O_CLOEXEC);
    char value;
    return fd >= 0 && read(fd, &value, 1) == 1 && value != '0';
}

/* From a working directory in the old /dev, relative paths would still lead to every GPU. */
static int leave_old_dev(void)
{
    char folder[PATH_MAX];
    if (!getcwd(folder, sizeof(folder)) ||
        (strcmp(folder, "/dev") != 0 && !has_prefix(folder, "/dev/")))
        return 0;
    if (chdir(folder) == 0)
        return 0;
    int error = errno;
    return FAIL(error, "cannot isolate in %s: %s", folder, strerror(error));
}

int isolate(const char *nodes)
{
    int result = enter_namespace();
    if ((result == -EPERM || result == -EACCES) && apparmor_restricts_namespaces())
        return FAIL(-result, "cannot isolate: AppArmor forbids user namespaces; --isolate needs "
                             "root, or the sysctl kernel." APPARMOR_SETTING " set to 0");
    if (result < 0)
        return FAIL(-result,
                    "cannot isolate: no mount namespace (%s); --isolate needs root, or user "
                    "namespaces for everyone",
                    strerror(-result));
    mode_t mask = umask(0);
    result = replace_dev(nodes);
    umask(mask);
    if (result < 0)
        return FAIL(-result, "cannot isolate: copying /dev: %s", strerror(-result));
    result = nodes_check(nodes, NULL);
    return result < 0 ? result : leave_old_dev();
}
