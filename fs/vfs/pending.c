#include "pending.h"

#define SLICE MILLISECOND
#define MOMENT (10 * MILLISECOND)
#define RETRY_PAUSE (5 * MILLISECOND)

/* So that no other write comes between the lines of a short one, however slow the machine is. */
enum { STEPS_AT_LEAST = 8 };

/* Returns when to go on after a result that asks for that, else -1. */
static int64_t due_after(int result, int64_t pause)
{
    if (result == -EAGAIN)
        return moment_now().boot + pause;
    return result == -EINPROGRESS ? NEVER : -1;
}

/* Returns when to go on, or -1 if it is time for the answer. */
static int64_t advance(struct pending *pending, int64_t slice_end)
{
    const struct tree *tree = &pending->vfs->tree;
    for (unsigned steps = 0;; steps++) {
        int64_t due = due_after(tree->catch_up(tree->context), 0);
        if (due >= 0 && (due != NEVER || !pending->disk_error))
            return due;
        if (pending->has_ended)
            break;
        if (steps >= STEPS_AT_LEAST && moment_now().boot >= slice_end)
            return slice_end;
        if (!pending->goes_first && pending->vfs->going_first > 0 && !pending->disk_error)
            return moment_now().boot + RETRY_PAUSE;
        uint64_t owed = *tree->owed;
        int result = pending->step(pending);
        if (*tree->owed != owed && !pending->disk_error)
            pending->owed = *tree->owed;
        if ((due = due_after(result, RETRY_PAUSE)) >= 0)
            return due;
        pending->error = MIN(result, 0);
        pending->has_ended = result <= 0;
        if (pending->has_ended && pending->goes_first) {
            pending->goes_first = false;
            pending->vfs->going_first--;
        }
        pending->ended_at = pending->patience ? moment_now().boot : 0;
    }
    if (pending->owed <= *tree->synced)
        return -1;
    if (!pending->patience)
        return NEVER;
    int64_t limit = pending->ended_at + pending->patience;
    return moment_now().boot < limit ? limit : -1;
}

static void run(struct pending *pending, int64_t slice_end)
{
    struct vfs *vfs = pending->vfs;
    pending->due = advance(pending, slice_end);
    if (pending->due < 0) {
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
