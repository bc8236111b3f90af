/* An open that waits for something which may stall, so that its caller can still be killed.
 *
 * The kernel does not say which signal has come, and a shell gives up on a file after EINTR. So an
 * open that is merely not done yet must outlast a signal such as SIGCHLD. */
#include "internal.h"
#include "pending.h"

#define STALLED_AFTER SECOND

struct waiting_open {
    struct pending pending;
    uint64_t handle, unique;
    bool is_interrupted;
};

static struct handle *handle_if_waiting(const struct waiting_open *open)
{
    struct handle *handle = handle_find(&open->pending.vfs->handles, open->handle);
    return handle && handle->pending_open ? handle : NULL;
}

static int await_interrupt(struct pending *pending)
{
    const struct waiting_open *open = (struct waiting_open *)pending;
    bool gives_up =
        open->is_interrupted && moment_now().boot >= pending->started_at + STALLED_AFTER;
    return handle_if_waiting(open) && !gives_up ? -EAGAIN : 0;
}

static void give_up(struct pending *pending, bool is_answered)
{
    AUTO_FREE struct waiting_open *open = (struct waiting_open *)pending;
    struct handle *handle = is_answered ? handle_if_waiting(open) : NULL;
    if (handle)
        handle->listener.wake(&handle->listener, -EINTR);
}

void stalled_open_watch(struct vfs *vfs, uint64_t handle)
{
    struct waiting_open *open = malloc(sizeof(*open));
    if (!open)
        return;
    *open = (struct waiting_open){
        {vfs, .step = await_interrupt, .finish = give_up}, handle, .unique = vfs->request.unique};
    pending_start(&open->pending);
}

void stalled_open_interrupt(struct vfs *vfs, uint64_t unique)
{
    for (struct pending *pending = TAILQ_FIRST(&vfs->pending); pending;
         pending = TAILQ_NEXT(pending, link)) {
        struct waiting_open *open = (struct waiting_open *)pending;
        if (pending->step == await_interrupt && open->unique == unique)
            open->is_interrupted = true;
    }
}
