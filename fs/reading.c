#include "reading.h"

#include "monitor.h"
#include "node.h"

#include <poll.h>

struct blocked_read {
    TAILQ_ENTRY(blocked_read) link;
    struct handle *handle;
    fuse_req_t request;
    size_t size;
    off_t offset;
};

int reading_load(const struct daemon *daemon, struct handle *handle, struct refusal *why)
{
    uint64_t cursor = handle->cursor;
    struct view view = {daemon, .reader = handle->caller.identity.uid, .handle = handle, .why = why,
                        .cursor = &cursor};
    if (handle->session_error)
        return REFUSE(why, -handle->session_error, "the session has ended");
    if (!node_find(daemon->alloc, handle->node, &view.node))
        return REFUSE(why, ENODEV, "the file is gone");
    unsigned flags = node_flags(handle->node);
    if (flags & FILE_STREAM ? handle->consumed < handle->size : handle->content != NULL)
        return 0;
    if (flags & (FILE_READINGS | FILE_PROCESSES) &&
        !monitor_is_ready_for(daemon->monitor, handle, &view.node))
        return -EAGAIN;
    struct text content;
    int error = node_render(&view, &content);
    if (error)
        return error;
    handle->consumed = 0;
    error = handle_set_content(handle, content.bytes, content.size, why);
    handle->cursor = error ? handle->cursor : cursor;
    return error;
}

/* Returns false, without an answer, if the read must wait. */
static bool try_read(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    /* A caller that wrote and then went back to the start wants the content from its start. */
    if (offset < handle->start)
        handle->start = 0;
    size_t skipped = (size_t)(offset - handle->start);
    bool is_stream = node_flags(handle->node) & FILE_STREAM;
    /* A reader who had it all meets the end of the file, even if the session has ended since. */
    bool is_finished = !is_stream && handle->size > 0 && skipped >= handle->size;
    struct refusal unused;
    int error = is_finished ? 0 : reading_load(fuse_req_userdata(request), handle, &unused);
    if (error == -EAGAIN)
        return false;
    if (error) {
        fuse_reply_err(request, -error);
        return true;
    }
    skipped = MIN(is_stream ? handle->consumed : skipped, handle->size);
    size = MIN(size, handle->size - skipped);
    handle->consumed = skipped + size;
    fuse_reply_buf(request, handle->content + skipped, size);
    return true;
}

static void unblock(struct handle *handle, struct blocked_read *blocked)
{
    TAILQ_REMOVE(&handle->blocked_reads, blocked, link);
    handle->holdings->blocked_reads--;
    free(blocked);
}

/* Without an answer to this, the caller could not even be killed. */
static void on_interrupt(fuse_req_t request, void *context)
{
    struct blocked_read *blocked = context;
    unblock(blocked->handle, blocked);
    fuse_reply_err(request, EINTR);
}

static int block(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    /* libfuse would call back at once for such a request, and an answer there frees it too soon. */
    if (fuse_req_interrupted(request))
        return -EINTR;
    if (handle->holdings->blocked_reads >= BLOCKED_READS_PER_USER_MAX)
        return -EMFILE;
    struct blocked_read *blocked = malloc(sizeof(*blocked));
    if (!blocked)
        return -ENOMEM;
    *blocked =
        (struct blocked_read){.handle = handle, .request = request, .size = size, .offset = offset};
    TAILQ_INSERT_TAIL(&handle->blocked_reads, blocked, link);
    handle->holdings->blocked_reads++;
    fuse_req_interrupt_func(request, on_interrupt, blocked);
    return 0;
}

void reading_serve(struct handle *handle, fuse_req_t request, size_t size, off_t offset,
                   bool may_block)
{
    if (try_read(handle, request, size, offset))
        return;
    /* The brief wait for a reading is like that for a disk, which O_NONBLOCK does not skip. */
    may_block |= !(node_flags(handle->node) & FILE_BLOCKS);
    int error = may_block ? block(handle, request, size, offset) : -EAGAIN;
    if (error)
        fuse_reply_err(request, -error);
}

static void set_poller(struct handle *handle, struct fuse_pollhandle *poll)
{
    if (handle->poll)
        fuse_pollhandle_destroy(handle->poll);
    handle->poll = poll;
}

void reading_poll(struct handle *handle, fuse_req_t request, struct fuse_pollhandle *poll)
{
    const struct daemon *daemon = fuse_req_userdata(request);
    struct refusal unused;
    if (poll)
        set_poller(handle, poll);
    bool must_wait =
        node_flags(handle->node) & FILE_BLOCKS && reading_load(daemon, handle, &unused) == -EAGAIN;
    fuse_reply_poll(request, POLLOUT | POLLWRNORM | (must_wait ? 0 : POLLIN | POLLRDNORM));
}

void reading_wake(struct handle *handle)
{
    for (struct blocked_read *blocked = TAILQ_FIRST(&handle->blocked_reads), *next; blocked;
         blocked = next) {
        next = TAILQ_NEXT(blocked, link);
        if (try_read(handle, blocked->request, blocked->size, blocked->offset))
            unblock(handle, blocked);
    }
    if (handle->poll)
        fuse_lowlevel_notify_poll(handle->poll);
}

void reading_abandon(struct handle *handle)
{
    for (struct blocked_read *blocked = TAILQ_FIRST(&handle->blocked_reads), *next; blocked;
         blocked = next) {
        next = TAILQ_NEXT(blocked, link);
        fuse_reply_err(blocked->request, ENOTCONN);
        unblock(handle, blocked);
    }
    set_poller(handle, NULL);
}
