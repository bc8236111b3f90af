/* Carrying out a write, line by line and only once, also if the kernel delivers it again. */
#include "array.h"
#include "internal.h"
#include "pending.h"

/* More than the lines of the longest write that the kernel sends. */
#define LINES_MAX (UINT64_C(1) << 20)

/* A line that a failed sync would take back. */
struct unsynced_line {
    struct undo undo;
    uint64_t owed; /* by it or by a line before it */
};

struct write {
    struct pending pending;
    fuse_req_t request;
    struct wire_request wire;
    struct fuse_ctx writer;
    reply_fn *reply;
    const struct file *file;
    struct command command;
    off_t offset;

    enum { NOT_BEGUN, TAKING_LINES, LINES_ENDED } stage;
    struct lines lines;
    uint32_t lines_taken;
    size_t unsynced_count;
    struct unsynced_line *unsynced;
    bool stands; /* some line of those cannot be taken back */

    struct chunk chunk;
    char data[];
};

static const struct tree *tree_of(const struct write *write)
{
    return &write->pending.vfs->tree;
}

/* Each line starts afresh, since anything may have changed after the one before it. */
static int prepare_command(struct write *write, struct refusal *why)
{
    const struct tree *tree = tree_of(write);
    *write->command.about = '\0';
    if (!node_find(tree, write->pending.node, &write->command.node))
        return tree->explain(tree->context, MISUSE_GONE, NULL, NULL, why);
    /* Groups that an earlier daemon had are sought at once, while the writer is still there. */
    struct handle *handle = write->command.handle;
    return handle->progress.groups_hash || tree->heeds_groups(tree->context)
               ? handle_seek_groups(handle, write->writer.pid, why)
               : 0;
}

/* Names the next line of this write. The hash tells writes apart, and the low bits count lines. */
static uint64_t next_receipt(const struct write *write)
{
    const uint64_t name[] = {write->command.handle->number, write->wire.unique};
    return text_hash((const char *)name, sizeof(name)) / LINES_MAX * LINES_MAX +
           write->lines_taken + 1;
}

/* The last daemon may have died after any line, also between its commit and the note of it. */
static bool was_carried_out(const struct write *write)
{
    const struct handle_progress *progress = &write->command.handle->progress;
    uint64_t stored = *tree_of(write)->receipt, own = next_receipt(write);
    return write->wire.is_resent && ((progress->last_write == write->wire.unique &&
                                      write->lines_taken < progress->lines_done) ||
                                     (stored / LINES_MAX == own / LINES_MAX && stored >= own));
}

static int carry_out(struct write *write, char *line, struct refusal *why)
{
    const struct tree *tree = tree_of(write);
    struct undo *undo = &write->command.handle->progress.undo;
    int error = prepare_command(write, why);
    if (error)
        return error;
    struct unsynced_line *kept = APPEND(write->unsynced, write->unsynced_count);
    if (!kept)
        return REFUSE_NO_MEMORY(why);
    uint64_t former_receipt = *tree->receipt, former_owed = *tree->owed;
    *tree->receipt = next_receipt(write);
    write->command.may_hold =
        write->lines.seems_cut_off || (write->chunk.may_be_list && lines_may_hold(&write->lines));
    write->command.can_read = write->chunk.can_read;
    write->command.was_held = lines_was_held(&write->lines);
    undo->kind = UNDO_IMPOSSIBLE;
    int result = write->file->write(&write->command, line, why);
    if (result != 0)
        *tree->receipt = former_receipt;
    *kept = (struct unsynced_line){*undo,
                                   *tree->owed != former_owed ? *tree->owed : write->pending.owed};
    if (result != 0 || kept->owed <= *tree->synced)
        write->unsynced_count--;
    return result;
}

static int settle(struct write *write, struct refusal *why)
{
    int result = write->file->settle ? write->file->settle(&write->command, why) : 0;
    return result == -EAGAIN && (write->chunk.is_impatient || !write->request) ? 0 : result;
}

static int take_line(struct write *write, struct refusal *why)
{
    struct handle *handle = write->command.handle;
    char line[LINE_SIZE_LIMIT];
    int result = write->command.is_settling ? settle(write, why) : 0;
    if (result < 0)
        return result;
    write->command.is_settling = false;
    if ((result = lines_peek(&write->lines, line, why)) <= 0)
        return result;
    if (was_carried_out(write)) {
        /* The answer still needs to know what the line was about, which its first word tells. */
        line[strcspn(line, BLANKS)] = '\0';
        SET_TEXT(write->command.about, line);
        handle->progress.undo.kind = UNDO_IMPOSSIBLE;
        write->stands = true;
        write->pending.owed = *tree_of(write)->owed;
    } else if ((result = carry_out(write, line, why)) != 0) {
        handle->progress.undo.kind = UNDO_NOTHING;
        if (result == WRITE_HOLDS_LINE && write->lines.seems_cut_off)
            return REFUSE(why, EINVAL,
                          "the list seems cut off, so its last line '%.40s' was left out; end it "
                          "with a newline",
                          line);
        if (result == WRITE_HOLDS_LINE)
            lines_hold(&write->lines);
        return MIN(result, 0);
    }
    lines_advance(&write->lines);
    write->lines_taken++;
    write->command.is_settling = settle(write, why) < 0;
    if (!write->command.is_settling && lines_peek(&write->lines, line, why) == 0)
        return 0;
    /* Another write may come next, and overwrite the receipt. */
    if (handle->progress.last_write != write->wire.unique)
        handle->progress.lines_done = 0;
    handle->progress.last_write = write->wire.unique;
    handle->progress.lines_done = MAX(handle->progress.lines_done, write->lines_taken);
    handle_store_save(write->pending.vfs->store, handle);
    return 1;
}

/* Takes back what the handle's undo describes. Returns 0, or why that still stands. */
static int undo_line(struct write *write, struct refusal *why)
{
    enum undo_kind kind = write->command.handle->progress.undo.kind;
    int error = prepare_command(write, why);
    if (error || kind == UNDO_NOTHING)
        return error;
    if (kind == UNDO_IMPOSSIBLE)
        return REFUSE(why, EINVAL, "it cannot be taken back");
    return write->file->undo(&write->command, why);
}

static int refuse_continuation(struct write *write, struct refusal *why)
{
    struct refusal cause;
    int error = undo_line(write, &cause);
    if (error == -EINPROGRESS)
        return error;
    write->command.handle->progress.undo.kind = UNDO_NOTHING;
    return REFUSE(why, EINVAL,
                  "the line came in several writes, and its first part %s%s; write it in one piece",
                  error ? "stands: " : "was undone", error ? cause.sentence : "");
}

/* After a sync has failed: undoes one line, the last first. */
static int take_back(struct write *write)
{
    struct undo *undo = &write->command.handle->progress.undo;
    struct refusal unused;
    size_t count = write->unsynced_count;
    /* Others may rely on a line that an earlier sync made durable. */
    if (count > 0 && write->unsynced[count - 1].owed > write->pending.synced_at_error) {
        *undo = write->unsynced[--write->unsynced_count].undo;
        write->stands |= undo_line(write, &unused) < 0;
        return 1;
    }
    undo->kind = UNDO_NOTHING;
    return pending_fail(&write->pending, write->stands);
}

static int begin(struct write *write, struct refusal *why)
{
    const struct tree *tree = tree_of(write);
    struct handle *handle = write->command.handle;
    write->stage = TAKING_LINES;
    int error =
        lines_begin(&write->lines, handle->progress.line, &handle->lines, &write->chunk, why);
    if (error || !write->lines.is_blank)
        return error;
    handle->progress.undo.kind = UNDO_NOTHING;
    error = prepare_command(write, why);
    return error
               ? error
               : tree->explain(tree->context, MISUSE_BLANK_WRITE, &write->command.node, NULL, why);
}

/* Sets what the descriptor is to give from now on, and what the next daemon is to answer. */
static void note_result(struct write *write, int error, const struct refusal *why)
{
    struct handle *handle = write->command.handle;
    struct handle_progress *progress = &handle->progress;
    struct refusal unused;
    if (write->stage == TAKING_LINES) {
        progress->line = lines_end(&write->lines, &handle->lines, &write->chunk, error != 0);
    } else if (write->stage == LINES_ENDED && progress->line == LINE_HELD) {
        progress->line = LINE_SPOILED;
    }
    write->stage = LINES_ENDED;
    progress->last_write = write->wire.unique;
    progress->lines_done = 0;
    progress->write_error = error;
    progress->start = write->offset + (error ? 0 : (off_t)write->chunk.size);
    if (error || write->lines_taken > 0) {
        progress->read_error = handle_set_content(handle, NULL, 0, &unused);
        if (write->file->answer) {
            write->file->answer(&write->command, error ? why : NULL);
            reading_retry(handle);
        }
    }
    handle_store_save(write->pending.vfs->store, handle);
}

static int take_step(struct write *write, struct refusal *why)
{
    int error = 0;
    if (write->stage == NOT_BEGUN) {
        struct refusal unused;
        error = begin(write, write->pending.disk_error ? &unused : why);
    }
    if (write->pending.disk_error)
        return take_back(write);
    if (error)
        return error;
    return write->lines.must_undo ? refuse_continuation(write, why) : take_line(write, why);
}

static int step(struct pending *pending)
{
    struct write *write = (struct write *)pending;
    int result = take_step(write, &pending->why);
    if (result <= 0 && result != -EAGAIN && result != -EINPROGRESS)
        note_result(write, result, &pending->why);
    return result;
}

static void finish(struct pending *pending, bool is_answered)
{
    struct write *write = (struct write *)pending;
    const struct tree *tree = tree_of(write);
    struct handle *handle = write->command.handle;
    if (is_answered && pending->error && *pending->why.sentence)
        node_refused(tree, pending->node, handle->caller.uid, write->command.about, &pending->why);
    handle_charge(handle, -(ssize_t)write->chunk.size);
    handle->writes--;
    if (is_answered)
        write->reply(handle, write->request, pending->error, write->chunk.size);
    else if (write->request)
        fuse_reply_none(write->request);
    free(write->lines.text);
    free(write->unsynced);
    free(write);
}

void writing_start(struct handle *handle, fuse_req_t request, struct chunk chunk, off_t offset,
                   reply_fn *reply)
{
    struct vfs *vfs = handle->vfs;
    const struct handle_progress *progress = &handle->progress;
    struct refusal why;
    int error = chunk.size < LINE_SIZE_LIMIT ? 0 : handle_check_limits(handle, &why);
    struct write *write = error ? NULL : malloc(sizeof(*write) + chunk.size);
    if (!write) {
        error = error ? error : REFUSE_NO_MEMORY(&why);
        node_refused(&vfs->tree, handle->node, handle->caller.uid, "", &why);
        reply(handle, request, error, 0);
        return;
    }
    *write = (struct write){
        .pending = {vfs, handle->node, step, .finish = finish, .goes_first = !chunk.data},
        .request = request,
        .wire = request ? vfs->request : (struct wire_request){0},
        .writer = request ? *fuse_req_ctx(request) : handle->last_writer,
        .reply = reply,
        .file = node_file(&vfs->tree, handle->node),
        .command = {vfs->tree.context, .caller = &handle->caller, .writer = &write->writer,
                    .handle = handle},
        .offset = offset,
        .chunk = chunk,
    };
    handle->last_writer = write->writer;
    handle->writes++;
    if (chunk.data)
        write->chunk.data = memcpy(write->data, chunk.data, chunk.size);
    handle_charge(handle, (ssize_t)chunk.size);
    /* The last daemon has carried it out, and may not have synced it. */
    if (write->wire.is_resent && write->wire.unique == progress->last_write &&
        progress->lines_done == 0) {
        write->stage = LINES_ENDED;
        write->stands = write->pending.has_ended = true;
        write->pending.error = progress->write_error;
        write->pending.owed = *vfs->tree.owed;
    }
    pending_start(&write->pending);
}
