#include "mount.h"

#include "fs/detach.h"
#include "fs/util/log.h"
#include "fs/util/text.h"
#include "fs/vfs/handle_store.h"
#include "fs/vfs/operations.h"
#include "mount_point.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <systemd/sd-daemon.h>

struct mount {
    char path[PATH_MAX];
    struct fuse_session *session;
    struct fuse_buf request;
    sd_event_source *source;
    enum { NOT_MOUNTED, MOUNTED_HERE, INHERITED } origin;
    bool is_kept; /* by systemd */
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
}

static void report_ready(void)
{
    sd_notify(0, "READY=1");
    detach_finish();
}

/* Without resending, a request that a dead daemon had read would leave its caller unkillable for
 * as long as the connection is kept. */
static void offer_to_systemd(struct daemon *daemon, size_t init_size)
{
    struct mount *mount = daemon->mount;
    if (!handover_is_offered() || !daemon->request.kernel_can_resend)
        return;
    daemon->handle_store = handle_store_open(-1);
    mount->is_kept =
        daemon->handle_store && handover_keep_handles(handle_store_new_fd(daemon->handle_store)) &&
        handover_keep_connection(fuse_session_fd(mount->session), mount->request.mem, init_size);
}

static int on_request(sd_event_source *source, int fd, uint32_t events, void *context)
{
    struct daemon *daemon = context;
    struct mount *mount = daemon->mount;
    int size = fuse_session_receive_buf(mount->session, &mount->request);
    if (size == -EAGAIN || size == -EINTR || size == -ENOMEM)
        return 0;
    if (size <= 0)
        return sd_event_exit(daemon->loop, size); /* 0 is an unmount */
    daemon->request = wire_parse(mount->request.mem, (size_t)size);
    fuse_session_process_buf(mount->session, &mount->request);
    if (daemon->request.is_init) {
        offer_to_systemd(daemon, (size_t)size);
        report_ready();
    }
    return 0;
}

static int new_session(struct daemon *daemon, struct refusal *why)
{
    struct fuse_lowlevel_ops operations = {.init = on_init};
    tree_operations_add(&operations);
    file_operations_add(&operations);
    char name[] = "gpufs", for_everyone[] = "-oallow_other";
    /* Modes are the same for every user, and the daemon checks them. With default_permissions the
     * kernel would ask for them again at each step of a path. */
    char options[] = "-ofsname=gpufs,subtype=gpufs,noexec,noatime";
    char *words[] = {name, options, for_everyone};
    struct fuse_args arguments = FUSE_ARGS_INIT(geteuid() == 0 ? 3 : 2, words);
    daemon->mount->session = fuse_session_new(&arguments, &operations, sizeof(operations), daemon);
    fuse_opt_free_args(&arguments);
    return daemon->mount->session ? 0 : REFUSE_NO_MEMORY(why);
}

/* It may have been unmounted or aborted while no daemon ran. */
static bool is_still_mounted(int fuse_fd, const char *path)
{
    return wire_is_connected(fuse_fd) && mount_point_has_gpufs(path);
}

/* libfuse answers nothing until it has seen INIT. The kernel ignores the second reply. */
static bool take_over(struct daemon *daemon)
{
    struct mount *mount = daemon->mount;
    struct inheritance *left = &daemon->inheritance;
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

    daemon->handle_store = handle_store_open(left->handles);
    if (handle_store_new_fd(daemon->handle_store) >= 0)
        handover_keep_handles(handle_store_new_fd(daemon->handle_store));
    handle_store_restore(daemon->handle_store, daemon, left->fuse);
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

int mount_start(struct daemon *daemon, struct refusal *why)
{
    /* libfuse cannot free a session without unmounting it, so one may stay until the exit. */
    static struct mount only_mount;
    struct mount *mount = daemon->mount = &only_mount;
    mount_point_resolve(daemon->options->mount_point, mount->path);
    fuse_set_log_func(log_from_libfuse);
    int error = new_session(daemon, why);
    if (error)
        return error;
    if (daemon->inheritance.fuse >= 0 && !take_over(daemon))
        log_line(LOG_WARNING, "cannot take over the last daemon's mount; mounting anew");
    handover_drop(&daemon->inheritance);
    error = mount->origin == INHERITED ? 0 : mount_anew(mount, why);
    if (error)
        return error;

    /* A request can be withdrawn between the wake-up and the read. */
    int fd = fuse_session_fd(mount->session);
    (void)fcntl(fd, F_SETFL, O_NONBLOCK);
    error = sd_event_add_io(daemon->loop, &mount->source, fd, EPOLLIN, on_request, daemon);
    return error < 0 ? REFUSE(why, -error, "cannot serve the mount: %s", strerror(-error)) : 0;
}

const char *mount_path(const struct daemon *daemon)
{
    return daemon->mount->path;
}

void mount_report_ready(const struct daemon *daemon)
{
    if (daemon->mount->origin == INHERITED)
        report_ready();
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
static void decline_inheritance(struct daemon *daemon)
{
    char path[PATH_MAX];
    if (daemon->inheritance.fuse >= 0) {
        mount_point_resolve(daemon->options->mount_point, path);
        if (is_still_mounted(daemon->inheritance.fuse, path))
            mount_point_unmount(path);
        handover_withdraw();
    }
    handover_drop(&daemon->inheritance);
}

void mount_stop(struct daemon *daemon, bool hand_over)
{
    struct mount *mount = daemon->mount;
    decline_inheritance(daemon);
    if (!mount)
        return;
    sd_event_source_unref(mount->source);
    handle_store_close(daemon->handle_store);
    free(mount->request.mem);
    if (hand_over && mount->is_kept)
        return;
    unmount(mount);
    if (mount->session)
        fuse_session_destroy(mount->session);
}
