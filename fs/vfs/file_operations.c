/* Open files. There is no flush: shells ignore its error, so every refusal comes from write. */
#include "fs/files/errors.h"
#include "fs/session/tracker.h"
#include "handle_store.h"
#include "node.h"
#include "opening.h"
#include "operations.h"
#include "reading.h"

static void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    opening_start(request, id, info->flags & O_ACCMODE);
}

/* Answers the request if there is no such handle. */
static struct handle *find_or_refuse(fuse_req_t request, const struct fuse_file_info *info)
{
    const struct daemon *daemon = fuse_req_userdata(request);
    struct handle *handle = handle_find(daemon->handles, info->fh);
    if (!handle)
        fuse_reply_err(request, ESTALE);
    return handle;
}

static void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
    /* A read without an owner fills the page cache for sendfile(), where handles would share one
     * content. Callers fall back to read(). */
    if (info->lock_owner == 0) {
        fuse_reply_err(request, EINVAL);
        return;
    }
    struct handle *handle = find_or_refuse(request, info);
    if (handle)
        reading_serve(handle, request, size, offset, !(info->flags & O_NONBLOCK));
}

/* Sets what a read through the descriptor that wrote to `allocate` will give. */
static void set_answer(struct daemon *daemon, struct handle *handle, const struct refusal *why)
{
    const struct session *session =
        why ? NULL : alloc_session(daemon->alloc, handle->progress.undo.outcome.session);
    struct refusal unused;
    char safe[1024], *sentence = NULL;
    handle->progress.session = 0;
    handle_watch(handle, NULL);
    if (session)
        tracker_watch(session, handle);
    else if (!why)
        handle->progress.session_error = -ENODEV;
    else if (asprintf(&sentence, "%s\n", ESCAPED(why->sentence, safe)) < 0)
        handle->progress.session_error = -ENOMEM;
    else
        handle->progress.session_error =
            handle_set_content(handle, sentence, strlen(sentence), &unused);
    reading_wake(handle);
}

static void carry_out_write(struct daemon *daemon, struct handle *handle,
                            const struct fuse_ctx *writer, const char *data, size_t size,
                            off_t offset)
{
    struct handle_progress *progress = &handle->progress;
    struct refusal why;
    struct command command = {.daemon = daemon, .handle = handle, .writer = writer};
    handle_regain_groups(handle, writer);
    int error = commands_write(&command, data, size, &why);

    progress->last_write = daemon->request.unique;
    progress->write_error = error;
    progress->start = offset + (error ? 0 : (off_t)size);
    if (error || command.lines_taken > 0) {
        progress->session_error = handle_set_content(handle, NULL, 0, &why);
        if (handle->node == KIND_ALLOCATE)
            set_answer(daemon, handle, error ? &why : NULL);
    }
    handle_store_save(daemon->handle_store, handle);
    if (error)
        refusals_add(daemon->refusals, handle->caller.identity.uid, command.id, why.sentence);
    daemon_catch_up(daemon);
}

static void on_write(fuse_req_t request, fuse_ino_t id, const char *data, size_t size, off_t offset,
                     struct fuse_file_info *info)
{
    struct daemon *daemon = fuse_req_userdata(request);
    struct handle *handle = find_or_refuse(request, info);
    if (!handle)
        return;
    if (!daemon->request.is_resent || daemon->request.unique != handle->progress.last_write)
        carry_out_write(daemon, handle, fuse_req_ctx(request), data, size, offset);
    if (handle->progress.write_error)
        fuse_reply_err(request, -handle->progress.write_error);
    else
        fuse_reply_write(request, size);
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

static void on_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    struct daemon *daemon = fuse_req_userdata(request);
    struct handle *handle = handle_find(daemon->handles, info->fh);
    if (handle)
        opening_release(daemon, handle);
    fuse_reply_err(request, 0);
}

void file_operations_add(struct fuse_lowlevel_ops *operations)
{
    operations->open = on_open;
    operations->read = on_read;
    operations->write = on_write;
    operations->poll = on_poll;
    operations->release = on_release;
}
