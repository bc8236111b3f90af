#include "opening.h"

#include "fs/files/errors.h"
#include "fs/files/events.h"
#include "fs/session/tracker.h"
#include "handle_store.h"
#include "node.h"
#include "reading.h"

void opening_release(struct daemon *daemon, struct handle *handle)
{
    handle_store_forget(daemon->handle_store, handle);
    handle_close(daemon->handles, handle);
}

static void refuse(fuse_req_t request, uint64_t id, int error, const struct refusal *why)
{
    struct daemon *daemon = fuse_req_userdata(request);
    struct node node;
    bool has_session = node_find(daemon->alloc, id, &node) && node.session;
    refusals_add(daemon->refusals, fuse_req_ctx(request)->uid, has_session ? node.session->id : "",
                 why->sentence);
    fuse_reply_err(request, -error);
}

static void accept_open(struct handle *handle, fuse_req_t request)
{
    struct daemon *daemon = fuse_req_userdata(request);
    /* tail would trust a size that is not known, and seek. */
    struct fuse_file_info info = {
        .fh = handle->number, .direct_io = 1, .nonseekable = handle_has_more_pieces(handle)};
    if (node_file(handle->node)->flags & FILE_REPORT)
        handle_list_report(handle);
    handle_store_save(daemon->handle_store, handle);
    if (fuse_reply_open(request, &info) < 0)
        opening_release(daemon, handle);
}

void opening_continue(struct handle *handle)
{
    fuse_req_t request = handle->pending_open;
    struct daemon *daemon = fuse_req_userdata(request);
    struct refusal why;
    int error = reading_load(daemon, handle, &why);
    if (error == -EAGAIN)
        return;
    handle->pending_open = NULL;
    if (!error) {
        accept_open(handle, request);
        return;
    }
    refuse(request, handle->node, error, &why);
    handle_close(daemon->handles, handle);
}

void opening_start(fuse_req_t request, fuse_ino_t id, int access)
{
    struct daemon *daemon = fuse_req_userdata(request);
    struct node node;
    if (!node_find(daemon->alloc, id, &node)) {
        fuse_reply_err(request, ENOENT);
        return;
    }
    const struct file *file = &files[node.kind];
    if (access != O_WRONLY && !file->show) {
        fuse_reply_err(request, EACCES);
        return;
    }
    struct refusal why;
    struct handle *handle = NULL;
    int error = access != O_RDONLY && !file->write
                    ? REFUSE(&why, EACCES, "%s can only be read; see README", file->name)
                    : handle_open(daemon->handles, id, fuse_req_ctx(request), access != O_RDONLY,
                                  &handle, &why);
    if (error) {
        refuse(request, id, error, &why);
        return;
    }
    if (file->flags & FILE_BLOCKS && node.session)
        tracker_watch(node.session, handle);
    if (node.kind == KIND_EVENTS)
        events_subscribe(daemon->events, handle);
    if (access != O_RDONLY || file->flags & FILE_BLOCKS) {
        accept_open(handle, request);
        return;
    }
    handle->pending_open = request;
    opening_continue(handle);
}
