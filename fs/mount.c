#include "mount.h"

#include "detach.h"
#include "log.h"
#include "operations.h"
#include "paths.h"
#include "text.h"

#include <fcntl.h>
#include <mntent.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

struct mount {
    struct fuse_session *session;
    struct fuse_buf request;
    sd_event_source *source;
    bool mounted;
};

PRINTF_LIKE(2, 0)
static void log_from_libfuse(enum fuse_log_level level, const char *format, va_list arguments)
{
    char message[512];
    (void)vsnprintf(message, sizeof(message), format, arguments);
    log_line((int)level, "%s", text_trim(message));
}

static void on_init(void *daemon, struct fuse_conn_info *connection)
{
    /* Content never comes from the page cache, and requests are small. */
    connection->want &= ~(unsigned)(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ |
                                    FUSE_CAP_ASYNC_DIO | FUSE_CAP_HANDLE_KILLPRIV);
    sd_notify(0, "READY=1");
    detach_finish();
}

static int on_request(sd_event_source *source, int fd, uint32_t events, void *context)
{
    struct daemon *daemon = context;
    struct mount *mount = daemon->mount;
    int size = fuse_session_receive_buf(mount->session, &mount->request);
    if (size > 0)
        fuse_session_process_buf(mount->session, &mount->request);
    else if (size != -EAGAIN && size != -EINTR && size != -ENOMEM)
        return sd_event_exit(daemon->loop, size); /* 0 is an unmount */
    return 0;
}

/* fusermount3 follows no symlink, and realpath() fails on a dead mount. */
static void follow_links(const char *given, char real[PATH_MAX])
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

static bool unmount_dead(const char *path)
{
    if (geteuid() == 0)
        return umount2(path, MNT_DETACH) == 0;
    const char *const arguments[] = {"fusermount3", "-uz", "--", path, NULL};
    pid_t child;
    int status;
    return posix_spawnp(&child, arguments[0], NULL, NULL, (char *const *)arguments, environ) == 0 &&
           waitpid(child, &status, 0) == child && status == 0;
}

static bool is_gpufs(const char *path)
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

static int prepare_mount_point(const char *path, struct refusal *why)
{
    /* Unlike stat(), this is never answered from the kernel's cache. */
    struct statvfs filesystem;
    while (statvfs(path, &filesystem) < 0 && (errno == ENOTCONN || errno == ECONNABORTED))
        if (!unmount_dead(path))
            return REFUSE(why, EBUSY, "cannot clear the dead mount at %s; try: umount -l %s", path,
                          path);
    if (is_gpufs(path))
        return REFUSE(why, EBUSY, "%s is in use: another gpufs is already mounted there", path);

    int error = path_make_folder(path);
    return error ? REFUSE(why, -error, "cannot mount on %s: %s", path, strerror(-error)) : 0;
}

static struct fuse_session *new_session(struct daemon *daemon)
{
    struct fuse_lowlevel_ops operations = {.init = on_init};
    tree_operations_add(&operations);
    file_operations_add(&operations);
    char name[] = "gpufs", for_everyone[] = "-oallow_other";
    char options[] = "-ofsname=gpufs,subtype=gpufs,default_permissions,noexec,noatime";
    char *words[] = {name, options, for_everyone};
    struct fuse_args arguments = FUSE_ARGS_INIT(geteuid() == 0 ? 3 : 2, words);
    struct fuse_session *session =
        fuse_session_new(&arguments, &operations, sizeof(operations), daemon);
    fuse_opt_free_args(&arguments);
    return session;
}

int mount_start(struct daemon *daemon, struct refusal *why)
{
    char path[PATH_MAX];
    follow_links(daemon->options->mount_point, path);
    fuse_set_log_func(log_from_libfuse);
    int error = prepare_mount_point(path, why);
    if (error)
        return error;
    struct mount *mount = daemon->mount = calloc(1, sizeof(*mount));
    if (!mount || !(mount->session = new_session(daemon)))
        return REFUSE_NO_MEMORY(why);
    mount->mounted = fuse_session_mount(mount->session, path) == 0;
    if (!mount->mounted)
        return REFUSE(why, EIO, "cannot mount on %s; that takes access to /dev/fuse and the folder",
                      path);

    /* A request can be withdrawn between the wake-up and the read. */
    int fd = fuse_session_fd(mount->session);
    (void)fcntl(fd, F_SETFL, O_NONBLOCK);
    error = sd_event_add_io(daemon->loop, &mount->source, fd, EPOLLIN, on_request, daemon);
    return error < 0 ? REFUSE(why, -error, "cannot serve the mount: %s", strerror(-error)) : 0;
}

void mount_stop(struct daemon *daemon)
{
    struct mount *mount = daemon->mount;
    if (!mount)
        return;
    sd_event_source_unref(mount->source);
    if (mount->mounted)
        fuse_session_unmount(mount->session);
    if (mount->session)
        fuse_session_destroy(mount->session);
    free(mount->request.mem);
    free(mount);
}
