/* Answering reads, at once or when what they wait for has happened. */
#include "internal.h"

#include <poll.h>
#include <search.h>

struct blocked_read {
    uint64_t unique; /* first, since the tree compares it */
    TAILQ_ENTRY(blocked_read) link;
    struct handle *handle;
    fuse_req_t request;
    size_t size;
    off_t offset;
};

static const struct file *file_of(const struct handle *handle)
{
    return node_file(&handle->vfs->tree, handle->node);
}

static bool is_ready(struct handle *handle, const struct view *view)
{
    const struct file *file = file_of(handle);
    if (!file->ready || handle->printout)
        return true;
    if (!handle->first_tried)
        handle->first_tried = moment_now().boot;
    return file->ready(view);
}

/* Renders the content, or the piece of a stream at `cursor`. */
static int take_content(struct handle *handle, uint64_t cursor, struct refusal *why)
{
    const struct tree *tree = &handle->vfs->tree;
    uint64_t next_cursor = cursor;
    struct view view = {tree->context,
                        .reader = handle->caller.uid,
                        .reader_thread = handle->opener,
                        .handle = handle,
                        .why = why,
                        .cursor = &next_cursor};
    if (!node_find(tree, handle->node, &view.node))
        return REFUSE(why, ENODEV, "the file is gone");
    if (!is_ready(handle, &view))
        return -EINPROGRESS;
    if (file_of(handle)->draft)
        return printing_load(handle, handle->next_offset > 0, why);
    struct text content;
    int error = node_render(tree, &view, &content);
    if (!error)
        error = handle_set_content(handle, content.bytes, content.size, why);
    if (error)
        return error;
    handle->progress.cursor = cursor;
    handle->next_cursor = next_cursor;
    return 0;
}

/* Pieces follow the reader's offset, so that a read which is delivered twice skips nothing. */
static int advance_stream(struct handle *handle, struct refusal *why)
{
    struct handle_progress *progress = &handle->progress;
    int error = handle->content ? 0 : take_content(handle, progress->cursor, why);
    while (!error && handle->next_offset - progress->start >= (off_t)handle->size) {
        off_t end = progress->start + (off_t)handle->size;
        error = take_content(handle, handle->next_cursor, why);
        if (!error)
            progress->start = end;
    }
    return error;
}

/* -EAGAIN and -EINPROGRESS are those of `show`. */
static int load(struct handle *handle, struct refusal *why)
{
    struct node node;
    if (handle->progress.read_error)
        return REFUSE(why, -handle->progress.read_error, "what the file waited for has ended");
    if (file_of(handle)->flags & FILE_STREAM && !file_of(handle)->draft)
        return advance_stream(handle, why);
    if (!handle->content)
        return take_content(handle, 0, why);
    return node_find(&handle->vfs->tree, handle->node, &node)
               ? 0
               : REFUSE(why, ENODEV, "the file is gone");
}

int reading_load(struct handle *handle, struct refusal *why)
{
    int error = load(handle, why);
    return error == -EINPROGRESS ? -EAGAIN : error;
}

static int load_for_read(struct handle *handle, off_t offset)
{
    struct handle_progress *progress = &handle->progress;
    struct refusal unused;
    handle->next_offset = offset;
    if (file_of(handle)->flags & FILE_STREAM) {
        if (progress->start < 0)
            progress->start = offset;
        return offset < progress->start ? -ESPIPE : load(handle, &unused);
    }
    /* A caller that wrote and then went back to the start wants the content from its start. */
    if (offset < progress->start)
        progress->start = 0;
    /* A reader who had it all meets the end of the file, even if the file is gone by now. */
    if (progress->size > 0 && offset - progress->start >= (off_t)progress->size)
        return 0;
    /* The rest of what an earlier daemon began to give must be of the same content. */
    bool is_resumed = !handle->content && progress->size > 0 && offset > progress->start;
    uint64_t former_hash = progress->hash;
    int error = load(handle, &unused);
    if (!error && is_resumed && progress->hash != former_hash)
        error = progress->read_error = -ESTALE;
    return error;
}

/* These two answer the request, unless they return an error. */

static int read_content(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    int error = load_for_read(handle, offset);
    if (error != -EAGAIN)
        handle_store_save(handle->vfs->store, handle);
    if (error)
        return error;
    size_t skipped = MIN((size_t)(offset - handle->progress.start), handle->size);
    size = MIN(size, handle->size - skipped);
    handle->next_offset = offset + (off_t)size;
    fuse_reply_buf(request, size ? handle->content + skipped : NULL, size);
    return 0;
}

static int read_printout(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    struct refusal unused;
    /* A reader who had it all from an earlier daemon meets the end, whatever has changed since. */
    if (!(file_of(handle)->flags & FILE_STREAM) && offset > 0 &&
        offset >= (off_t)handle->progress.size) {
        fuse_reply_buf(request, NULL, 0);
        return 0;
    }
    handle->next_offset = offset;
    int error = load(handle, &unused);
    handle_store_save(handle->vfs->store, handle);
    return error ? error : printing_reply(handle, request, size, offset);
}

static void tell_reader(const struct handle *handle, const struct refusal *why)
{
    node_refused(&handle->vfs->tree, handle->node, handle->caller.uid, "", why);
}

/* Returns 0 once it has answered, or else how the read must wait. */
static int try_read(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    int error =
        (file_of(handle)->draft ? read_printout : read_content)(handle, request, size, offset);
    if (error == -EAGAIN || error == -EINPROGRESS)
        return error;
    struct refusal why;
    if (error == -EMFILE && handle_check_limits(handle, &why) < 0)
        tell_reader(handle, &why);
    if (error)
        fuse_reply_err(request, -error);
    return 0;
}

static void unblock(struct handle *handle, struct blocked_read *blocked)
{
    tdelete(blocked, &handle->vfs->blocked_reads, compare_leading_u64);
    TAILQ_REMOVE(&handle->blocked_reads, blocked, link);
    handle->costs->blocked_reads--;
    free(blocked);
}

/* Without an answer to this, the caller could not even be killed. */
void vfs_interrupt(struct vfs *vfs, uint64_t unique)
{
    struct blocked_read **found = tfind(&unique, &vfs->blocked_reads, compare_leading_u64);
    if (!found) {
        stalled_open_interrupt(vfs, unique);
        return;
    }
    struct blocked_read *blocked = *found;
    fuse_reply_err(blocked->request, EINTR);
    unblock(blocked->handle, blocked);
}

static int block(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    if (handle->costs->blocked_reads >= BLOCKED_READS_PER_USER_MAX) {
        struct refusal why;
        refusal_set(&why, "a user can have at most %d blocked reads here; end some",
                    BLOCKED_READS_PER_USER_MAX);
        tell_reader(handle, &why);
        return -EMFILE;
    }
    struct blocked_read *blocked = malloc(sizeof(*blocked));
    if (!blocked)
        return -ENOMEM;
    *blocked = (struct blocked_read){handle->vfs->request.unique, .handle = handle,
                                     .request = request, .size = size, .offset = offset};
    if (!tsearch(blocked, &handle->vfs->blocked_reads, compare_leading_u64)) {
        free(blocked);
        return -ENOMEM;
    }
    TAILQ_INSERT_TAIL(&handle->blocked_reads, blocked, link);
    handle->costs->blocked_reads++;
    return 0;
}

void reading_serve(struct handle *handle, fuse_req_t request, size_t size, off_t offset,
                   bool may_block)
{
    /* Reads of a printout take turns, or each would push out the pieces that another waits for. */
    int error = handle->printout && !TAILQ_EMPTY(&handle->blocked_reads)
                    ? -EINPROGRESS
                    : try_read(handle, request, size, offset);
    if (error == -EINPROGRESS || (error && may_block))
        error = block(handle, request, size, offset);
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
    struct refusal unused;
    if (poll) {
        set_poller(handle, poll);
        handle->progress.poll_key = handle->vfs->request.poll_key;
    }
    /* Until its first read, a resumed stream does not know where it is, and has news anyway. */
    bool must_wait = file_of(handle)->flags & FILE_BLOCKS && handle->progress.start >= 0 &&
                     load(handle, &unused) == -EAGAIN;
    handle_store_save(handle->vfs->store, handle);
    fuse_reply_poll(request, POLLOUT | POLLWRNORM | (must_wait ? 0 : POLLIN | POLLRDNORM));
}

void reading_retry(struct handle *handle)
{
    for (struct blocked_read *blocked = TAILQ_FIRST(&handle->blocked_reads), *next; blocked;
         blocked = next) {
        next = TAILQ_NEXT(blocked, link);
        if (try_read(handle, blocked->request, blocked->size, blocked->offset) == 0)
            unblock(handle, blocked);
        else if (handle->printout)
            break;
    }
    if (handle->poll)
        fuse_lowlevel_notify_poll(handle->poll);
}

void reading_abandon(struct handle *handle)
{
    for (struct blocked_read *blocked = TAILQ_FIRST(&handle->blocked_reads), *next; blocked;
         blocked = next) {
        next = TAILQ_NEXT(blocked, link);
        fuse_reply_none(blocked->request);
        unblock(handle, blocked);
    }
    set_poller(handle, NULL);
    printing_drop(handle);
}
