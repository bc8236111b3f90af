/* The life of an open file. There is no flush: shells ignore its error, and it would make every
 * close() depend on the daemon. */
#include "internal.h"
#include "pending.h"

#include <fcntl.h>

static void close_handle(struct vfs *vfs, struct handle *handle)
{
    if (handle->pending_open)
        fuse_reply_none(handle->pending_open);
    reading_abandon(handle);
    handle_close(&vfs->handles, handle);
}

static void release_handle(struct vfs *vfs, struct handle *handle)
{
    handle_store_forget(vfs->store, handle);
    close_handle(vfs, handle);
}

static void refuse_open(fuse_req_t request, uint64_t id, int error, const struct refusal *why)
{
    const struct tree *tree = &((struct vfs *)fuse_req_userdata(request))->tree;
    if (error != -EINTR)
        node_refused(tree, id, fuse_req_ctx(request)->uid, "", why);
    fuse_reply_err(request, -error);
}

static void accept_open(struct vfs *vfs, struct handle *handle, fuse_req_t request)
{
    struct fuse_file_info info = {.fh = handle->number, .direct_io = 1};
    if (handle->printout || node_file(&vfs->tree, handle->node)->flags & FILE_REPORT)
        handle_list_report(handle);
    handle_store_save(vfs->store, handle);
    if (fuse_reply_open(request, &info) < 0)
        release_handle(vfs, handle);
}

/* The content is taken at open, so that a reader never sees half of two states. Returns whether the
 * open has been answered. */
static bool continue_open(struct vfs *vfs, struct handle *handle)
{
    fuse_req_t request = handle->pending_open;
    struct refusal why;
    int error = reading_load(handle, &why);
    if (error == -EAGAIN)
        return false;
    handle->pending_open = NULL;
    if (!error) {
        accept_open(vfs, handle, request);
        return true;
    }
    refuse_open(request, handle->node, error, &why);
    release_handle(vfs, handle);
    return true;
}

static void on_wake(struct listener *listener, int error)
{
    struct handle *handle = OWNER_OF(listener, struct handle, listener);
    if (error) {
        handle->progress.read_error = error;
        handle_store_save(handle->vfs->store, handle);
    }
    if (handle->pending_open)
        continue_open(handle->vfs, handle);
    else
        reading_retry(handle);
}

static void set_up(struct vfs *vfs, struct handle *handle)
{
    handle->vfs = vfs;
    handle->listener.wake = on_wake;
}

/* A descriptor that can also read is for a request and its answer. */
static bool may_get_lists(const struct file *file, int flags)
{
    return file->flags & FILE_TAKES_LISTS && (flags & O_ACCMODE) == O_WRONLY;
}

/* The groups are otherwise left for later, which takes a caller that /proc still shows then. A
 * list's last line may be taken after its writer has exited, and a pid of 0 is in an outer
 * namespace. */
static bool needs_groups_now(const struct tree *tree, uint64_t id, pid_t opener, int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY &&
           (tree->heeds_groups(tree->context) || may_get_lists(node_file(tree, id), flags) ||
            opener == 0);
}

/* Sets `handle` only on success. */
static int open_handle(struct vfs *vfs, uint64_t id, const struct fuse_ctx *opener, int flags,
                       struct handle **handle, struct refusal *why)
{
    int error = handle_open(&vfs->handles, plain_id(id), opener, handle, why);
    if (!error && needs_groups_now(&vfs->tree, id, opener->pid, flags) &&
        (error = handle_take_groups(*handle, why))) {
        handle_close(&vfs->handles, *handle);
        *handle = NULL;
    }
    return error;
}

static void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    struct vfs *vfs = fuse_req_userdata(request);
    const struct tree *tree = &vfs->tree;
    const struct file *file = node_file(tree, id);
    bool writes = (info->flags & O_ACCMODE) != O_RDONLY;
    struct node node;
    bool exists = node_find(tree, id, &node);
    if (!exists || ((info->flags & O_ACCMODE) != O_WRONLY && !file->show)) {
        fuse_reply_err(request, exists ? EACCES : ENOENT);
        return;
    }
    struct refusal why;
    struct handle *handle = NULL;
    int error = writes && !file->write
                    ? tree->explain(tree->context, MISUSE_READ_ONLY, &node, file->name, &why)
                    : open_handle(vfs, id, fuse_req_ctx(request), info->flags, &handle, &why);
    if (!handle) {
        refuse_open(request, id, error, &why);
        return;
    }
    set_up(vfs, handle);
    if (file->open)
        file->open(tree->context, handle, &node);
    if (writes || file->flags & FILE_BLOCKS) {
        accept_open(vfs, handle, request);
        return;
    }
    handle->pending_open = request;
    if (!continue_open(vfs, handle) && file->flags & FILE_MAY_STALL)
        stalled_open_watch(vfs, handle->number);
}

/* Answers the request if there is no such handle. */
static struct handle *find_or_refuse(fuse_req_t request, const struct fuse_file_info *info)
{
    const struct vfs *vfs = fuse_req_userdata(request);
    struct handle *handle = handle_find(&vfs->handles, info->fh);
    if (!handle)
        fuse_reply_err(request, ESTALE);
    return handle;
}

static void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
    struct handle *handle = find_or_refuse(request, info);
    /* A read without an owner fills the page cache. If it fails, callers of sendfile() fall back to
     * read(), and those of mmap() get SIGBUS. */
    if (handle && info->lock_owner == 0 && !node_may_cache(handle, id))
        fuse_reply_err(request, EINVAL);
    else if (handle)
        reading_serve(handle, request, size, offset, !(info->flags & O_NONBLOCK));
}

static void reply_to_write(struct handle *handle, fuse_req_t request, int error, size_t size)
{
    held_line_take_later(handle);
    if (error)
        fuse_reply_err(request, -error);
    else
        fuse_reply_write(request, size);
}

static void on_write(fuse_req_t request, fuse_ino_t id, const char *data, size_t size, off_t offset,
                     struct fuse_file_info *info)
{
    struct handle *handle = find_or_refuse(request, info);
    if (!handle)
        return;
    bool can_read = (info->flags & O_ACCMODE) != O_WRONLY;
    bool may_be_list = may_get_lists(node_file(&handle->vfs->tree, id), info->flags);
    struct chunk chunk = {data,
                          size,
                          moment_now().boot,
                          may_be_list,
                          .starts_afresh = offset == 0 || handle->content,
                          .can_read = can_read,
                          .is_impatient = info->flags & O_NONBLOCK};
    /* dd cuts lines at any block size, so its writes cannot be recognised by their size. */
    chunk.is_block = may_be_list && !handle->lines.comes_in_blocks && memchr(data, '\n', size) &&
                     caller_is_named(fuse_req_ctx(request), "dd");
    writing_start(handle, request, chunk, offset, reply_to_write);
}

static void on_poll(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info,
                    struct fuse_pollhandle *poll)
{
    struct handle *handle = find_or_refuse(request, info);
    if (handle)
        reading_poll(handle, request, poll);
    else if (poll)
        fuse_pollhandle_destroy(poll);
}

/* The kernel queues this before close() returns, so a held line comes before the caller's next. It
 * is answered at once, since the kernel holds back further ones while a dozen are unanswered. */
static void on_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    struct vfs *vfs = fuse_req_userdata(request);
    struct handle *handle = handle_find(&vfs->handles, info->fh);
    if (handle) {
        handle->on_written = release_handle;
        held_line_take(handle);
    }
    fuse_reply_err(request, 0);
}

static void on_init(void *vfs, struct fuse_conn_info *connection)
{
    /* read() bypasses the page cache, and requests are small. */
    connection->want &= ~(unsigned)(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ |
                                    FUSE_CAP_ASYNC_DIO | FUSE_CAP_HANDLE_KILLPRIV);
}

struct fuse_lowlevel_ops vfs_operations(void)
{
    struct fuse_lowlevel_ops operations = {.init = on_init,
                                           .open = on_open,
                                           .read = on_read,
                                           .write = on_write,
                                           .poll = on_poll,
                                           .release = on_release};
    folder_operations_add(&operations);
    return operations;
}

void vfs_init(struct vfs *vfs, const struct tree *tree)
{
    struct moment now = moment_now();
    /* A link count of 1 tells find that it says nothing about subfolders. */
    *vfs = (struct vfs){.tree = *tree,
                        .defaults = {.st_nlink = 1,
                                     .st_uid = geteuid(),
                                     .st_gid = getegid(),
                                     .st_mtime = now.wall / SECOND}};
    TAILQ_INIT(&vfs->pending);
    /* The boot clock in microseconds is above every number that an earlier daemon gave out. */
    vfs->handles.last_number = (uint64_t)now.boot;
}

void vfs_done(struct vfs *vfs)
{
    pending_abandon_all(vfs);
    while (vfs->handles.by_number)
        close_handle(vfs, *(struct handle **)vfs->handles.by_number);
    sd_event_source_unref(vfs->printing_timer);
    handle_store_close(vfs->store);
}

static void resume(struct vfs *vfs, struct handle *handle)
{
    const struct file *file = node_file(&vfs->tree, handle->node);
    set_up(vfs, handle);
    if (file->resume)
        file->resume(vfs->tree.context, handle);
}

int vfs_keep_handles(struct vfs *vfs, int store_fd, int fuse_fd)
{
    vfs->store = handle_store_open(store_fd);
    handle_store_restore(vfs, fuse_fd, resume);
    return handle_store_new_fd(vfs->store);
}
