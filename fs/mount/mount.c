#include "mount.h"

#include "fs/util/log.h"
#include "fs/util/text.h"

#include <fcntl.h>
#include <sys/epoll.h>

PRINTF_LIKE(2, 0)
static void log_from_libfuse(enum fuse_log_level level, const char *format, va_list arguments)
{
    char message[512];
    (void)vsnprintf(message, sizeof(message), format, arguments);
    log_line((int)level, "%s", text_trim(message));
}

/* Without resending, a request that a dead daemon had read would leave its caller unkillable for
 * as long as the connection is kept. */
static void offer_to_systemd(struct mount *mount, size_t init_size)
{
    if (!handover_is_offered() || !mount->vfs->request.kernel_can_resend)
        return;
    int fuse_fd = fuse_session_fd(mount->session);
    int store_fd = vfs_keep_handles(mount->vfs, -1, fuse_fd);
    mount->is_kept = store_fd >= 0 && handover_keep_handles(store_fd) &&
                     handover_keep_connection(fuse_fd, mount->request.mem, init_size);
}

static int on_request(sd_event_source *source, int fd, uint32_t events, void *context)
{
    struct mount *mount = context;
    int size = fuse_session_receive_buf(mount->session, &mount->request);
    if (size == -EAGAIN || size == -EINTR || size == -ENOMEM)
        return 0;
    if (size <= 0)
        return sd_event_exit(sd_event_source_get_event(source), size); /* 0 is an unmount */
    mount->vfs->request = wire_parse(mount->request.mem, (size_t)size);
    /* libfuse would search a list of all unanswered requests for each interrupt. */
    if (mount->vfs->request.interrupted)
        vfs_interrupt(mount->vfs, mount->vfs->request.interrupted);
    else
        fuse_session_process_buf(mount->session, &mount->request);
    if (mount->vfs->request.is_init) {
        offer_to_systemd(mount, (size_t)size);
        mount->on_ready();
    }
    return 0;
}

static int new_session(struct mount *mount, struct refusal *why)
{
    struct fuse_lowlevel_ops operations = vfs_operations();
    char name[] = "gpufs", for_everyone[] = "-oallow_other";
    /* Modes are the same for every user, and the daemon checks them. With default_permissions the
     * kernel would ask for them again at each step of a path. */
    char options[] = "-ofsname=gpufs,subtype=gpufs,noexec,noatime";
    char *words[] = {name, options, for_everyone};
    struct fuse_args arguments = FUSE_ARGS_INIT(geteuid() == 0 ? 3 : 2, words);
    mount->session = fuse_session_new(&arguments, &operations, sizeof(operations), mount->vfs);
    fuse_opt_free_args(&arguments);
    return mount->session ? 0 : REFUSE_NO_MEMORY(why);
}

/* It may have been unmounted or aborted while no daemon ran. */
static bool is_still_mounted(int fuse_fd, const char *path)
{
    return wire_is_connected(fuse_fd) && mount_point_has_gpufs(path);
}

/* libfuse answers nothing until it has seen INIT. The kernel ignores the second reply. */
static bool take_over(struct mount *mount)
{
    struct inheritance *left = &mount->inheritance;
    _Alignas(uint64_t) char init[1024];
    char device[32];
    ssize_t size = pread(left->init, init, sizeof(init), 0);
    (void)snprintf(device, sizeof(device), "/dev/fd/%d", left->fuse);
    if (size <= 0 || !wire_parse(init, (size_t)size).kernel_can_resend ||
        !is_still_mounted(left->fuse, mount->path) || wire_resend(left->fuse) < 0 ||
        fuse_session_mount(mount->session, device) != 0)
        return false;
    fuse_session_process_buf(mount->session, &(struct fuse_buf){.size = (size_t)size, .mem = init});
    mount->origin = INHERITED;
    mount->is_kept = true;

    int new_store = vfs_keep_handles(mount->vfs, left->handles, left->fuse);
    if (new_store >= 0)
        handover_keep_handles(new_store);
    left->fuse = left->handles = -1;
    return true;
}

static int mount_anew(struct mount *mount, struct refusal *why)
{
    handover_withdraw();
    int error = mount_point_prepare(mount->path, why);
    if (error)
        return error;
    if (fuse_session_mount(mount->session, mount->path) != 0)
        return REFUSE(why, EIO, "cannot mount on %s; that takes access to /dev/fuse and the folder",
                      mount->path);
    mount->origin = MOUNTED_HERE;
    return 0;
}

int mount_start(struct mount *mount, const char *given_path, sd_event *loop, struct refusal *why)
{
    mount_point_resolve(given_path, mount->path);
    fuse_set_log_func(log_from_libfuse);
    int error = new_session(mount, why);
    if (error)
        return error;
    if (mount->inheritance.fuse >= 0 && !take_over(mount))
        log_line(LOG_WARNING, "cannot take over the last daemon's mount; mounting anew");
    handover_drop(&mount->inheritance);
    error = mount->origin == INHERITED ? 0 : mount_anew(mount, why);
    if (error)
        return error;

    /* A request can be withdrawn between the wake-up and the read. */
    int fd = fuse_session_fd(mount->session);
    (void)fcntl(fd, F_SETFL, O_NONBLOCK);
    error = sd_event_add_io(loop, &mount->source, fd, EPOLLIN, on_request, mount);
    return error < 0 ? REFUSE(why, -error, "cannot serve the mount: %s", strerror(-error)) : 0;
}

static void unmount(struct mount *mount)
{
    if (mount->origin == MOUNTED_HERE)
        fuse_session_unmount(mount->session);
    else if (mount->origin == INHERITED && !fuse_session_exited(mount->session))
        mount_point_unmount(mount->path);
    if (mount->is_kept)
        handover_withdraw();
}

/* A daemon that cannot start must not leave callers waiting for one that can. */
static void decline_inheritance(struct mount *mount, const char *given_path)
{
    if (mount->inheritance.fuse >= 0) {
        mount_point_resolve(given_path, mount->path);
        if (is_still_mounted(mount->inheritance.fuse, mount->path))
            mount_point_unmount(mount->path);
        handover_withdraw();
    }
    handover_drop(&mount->inheritance);
}

void mount_stop(struct mount *mount, const char *given_path, bool hand_over)
{
    decline_inheritance(mount, given_path);
    sd_event_source_unref(mount->source);
    free(mount->request.mem);
    if (hand_over && mount->is_kept) {
        /* libfuse cannot free a session without unmounting it. This tells leak checkers so. */
        static __attribute__((used, unused)) struct fuse_session *kept_until_exit;
        kept_until_exit = mount->session;
        return;
    }
    unmount(mount);
    if (mount->session)
        fuse_session_destroy(mount->session);
}
