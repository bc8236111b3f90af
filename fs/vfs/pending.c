#include "pending.h"

#define SLICE MILLISECOND
#define MOMENT (10 * MILLISECOND)
#define RETRY_PAUSE (5 * MILLISECOND)

/* So that no other write comes between the lines of a short one, however slow the machine is. */
enum { STEPS_AT_LEAST = 8 };

/* These four return when to go on, or this if nothing is to be waited for. */
#define NO_WAIT INT64_C(-1)

static int64_t due_after(int result, int64_t pause)
{
    if (result == -EAGAIN)
        return moment_now().boot + pause;
    return result == -EINPROGRESS ? NEVER : NO_WAIT;
}

static int64_t take_step(struct pending *pending)
{
    struct vfs *vfs = pending->vfs;
    if (!pending->goes_first && vfs->going_first > 0 && !pending->disk_error)
        return due_after(-EAGAIN, RETRY_PAUSE);
    uint64_t owed = *vfs->tree.owed;
    int result = pending->step(pending);
    if (*vfs->tree.owed != owed && !pending->disk_error)
        pending->owed = *vfs->tree.owed;
    int64_t due = due_after(result, RETRY_PAUSE);
    if (due != NO_WAIT || result > 0)
        return due;
    pending->error = result;
    pending->has_ended = true;
    pending->ended_at = moment_now().boot;
    vfs->going_first -= pending->goes_first;
    pending->goes_first = false;
    return NO_WAIT;
}

static int64_t await_sync(const struct pending *pending)
{
    int64_t limit = pending->patience ? pending->ended_at + pending->patience : NEVER;
    return pending->owed > *pending->vfs->tree.synced && moment_now().boot < limit ? limit
                                                                                   : NO_WAIT;
}

static int64_t advance(struct pending *pending, int64_t slice_end)
{
    const struct tree *tree = &pending->vfs->tree;
    for (unsigned steps = 0;; steps++) {
        int64_t due = due_after(tree->catch_up(tree->context), 0);
        if (due != NO_WAIT && (due != NEVER || !pending->disk_error))
            return due;
        if (pending->has_ended)
            return await_sync(pending);
        if (steps >= STEPS_AT_LEAST && moment_now().boot >= slice_end)
            return slice_end;
        if ((due = take_step(pending)) != NO_WAIT)
            return due;
    }
}

static void run(struct pending *pending, int64_t slice_end)
{
    struct vfs *vfs = pending->vfs;
    pending->due = advance(pending, slice_end);
    if (pending->due == NO_WAIT) {
        pending->finish(pending, true);
        return;
    }
    TAILQ_INSERT_TAIL(&vfs->pending, pending, link);
    vfs->tree.resume_at(vfs->tree.context, pending->due);
}

void pending_start(struct pending *pending)
{
    pending->started_at = moment_now().boot;
    pending->vfs->going_first += pending->goes_first;
    run(pending, pending->started_at + SLICE);
}

/* One that has run goes to the end of the list, so they take turns. */
void vfs_resume(struct vfs *vfs)
{
    int64_t start = moment_now().boot, due = NEVER;
    for (struct pending *pending = TAILQ_FIRST(&vfs->pending), *next; pending; pending = next) {
        next = TAILQ_NEXT(pending, link);
        if (pending->due > start) {
            due = MIN(due, pending->due);
            continue;
        }
        if (moment_now().boot >= start + SLICE) {
            due = start;
            break;
        }
        TAILQ_REMOVE(&vfs->pending, pending, link);
        run(pending, start + SLICE);
    }
    vfs->tree.resume_at(vfs->tree.context, due);
}

void vfs_note_disk(struct vfs *vfs, int error, const struct refusal *why)
{
    for (struct pending *pending = TAILQ_FIRST(&vfs->pending); pending;
         pending = TAILQ_NEXT(pending, link)) {
        bool is_unsynced = pending->owed > *vfs->tree.synced;
        if (error && (is_unsynced || (pending->due == NEVER && !pending->has_ended))) {
            pending->disk_error = error;
            pending->why = *why;
            pending->synced_at_error = *vfs->tree.synced;
            pending->has_ended = false;
            pending->owed = 0;
        }
        pending->due = 0;
    }
    if (!TAILQ_EMPTY(&vfs->pending))
        vfs->tree.resume_at(vfs->tree.context, 0);
}

int pending_fail(struct pending *pending, bool stands)
{
    char *sentence = pending->why.sentence;
    if (stands)
        (void)snprintf(sentence + strlen(sentence),
                       sizeof(pending->why.sentence) - strlen(sentence),
                       "; the change has had its effect, but a power cut may undo that");
    return pending->disk_error;
}

bool pending_holds_up(const struct vfs *vfs, uint64_t node)
{
    for (const struct pending *pending = TAILQ_FIRST(&vfs->pending); pending;
         pending = TAILQ_NEXT(pending, link))
        if (pending->node == node && moment_now().boot - pending->started_at > MOMENT)
            return true;
    return false;
}

void pending_abandon_all(struct vfs *vfs)
{
    for (struct pending *pending; (pending = TAILQ_FIRST(&vfs->pending));) {
        TAILQ_REMOVE(&vfs->pending, pending, link);
        pending->finish(pending, false);
    }
}
