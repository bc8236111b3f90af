/* Taking a held line whose rest does not come: at the close, or after a pause. */
#include "internal.h"
#include "pending.h"

static void after_held_line(struct handle *handle, fuse_req_t request, int error, size_t size)
{
    if (handle->on_written && handle->writes == 0)
        handle->on_written(handle->vfs, handle);
}

void held_line_take(struct handle *handle)
{
    if (handle->progress.line == LINE_HELD && handle->writes == 0)
        writing_start(handle, NULL, (struct chunk){0}, handle->progress.start, after_held_line);
    else
        after_held_line(handle, NULL, 0, 0);
}

/* For a writer who keeps the descriptor open, and has nothing to add to the line. */
struct pause {
    struct pending pending;
    uint64_t handle;
    int64_t written_at;
};

static struct handle *paused_handle(const struct pause *pause)
{
    struct handle *handle = handle_find(&pause->pending.vfs->handles, pause->handle);
    return handle && handle->lines.written_at == pause->written_at ? handle : NULL;
}

static int await_pause(struct pending *pending)
{
    const struct pause *pause = (struct pause *)pending;
    return paused_handle(pause) && moment_now().boot < pause->written_at + LINE_PAUSE ? -EAGAIN : 0;
}

static void end_pause(struct pending *pending, bool is_answered)
{
    AUTO_FREE struct pause *pause = (struct pause *)pending;
    if (is_answered && paused_handle(pause))
        held_line_take(paused_handle(pause));
}

void held_line_take_later(struct handle *handle)
{
    bool is_due = handle->lines.held && !handle->lines.comes_in_blocks;
    struct pause *pause = is_due ? malloc(sizeof(*pause)) : NULL;
    if (!pause)
        return;
    *pause = (struct pause){{handle->vfs, .step = await_pause, .finish = end_pause},
                            handle->number,
                            handle->lines.written_at};
    pending_start(&pause->pending);
}
