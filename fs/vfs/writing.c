/* Carrying out a write, line by line and only once, also if the kernel delivers it again. */
#include "internal.h"

struct write {
    struct vfs *vfs;
    const struct file *file;
    struct command command;
    unsigned lines_taken;
};

/* Each line starts afresh, since the one before it may have changed anything. */
static int begin_line(struct write *write, struct refusal *why)
{
    const struct tree *tree = &write->vfs->tree;
    struct command *command = &write->command;
    tree->catch_up(tree->context);
    *command->about = '\0';
    if (!node_find(tree, command->handle->node, &command->node))
        return tree->explain(tree->context, MISUSE_GONE, NULL, NULL, why);
    return 0;
}

/* Names one line of one write. The hash tells writes apart, and the low bits count the lines. */
static uint64_t receipt_of(const struct write *write)
{
    const uint64_t name[] = {write->command.handle->number, write->vfs->request.unique};
    return text_hash((const char *)name, sizeof(name)) / WRITE_SIZE_LIMIT * WRITE_SIZE_LIMIT +
           write->lines_taken;
}

/* The last daemon may have died between a commit and its answer. */
static bool was_carried_out(const struct write *write)
{
    uint64_t stored = *write->vfs->tree.receipt, own = receipt_of(write);
    return write->vfs->request.is_resent && stored / WRITE_SIZE_LIMIT == own / WRITE_SIZE_LIMIT &&
           stored >= own;
}

static int carry_out(struct write *write, char *line, struct refusal *why)
{
    const struct tree *tree = &write->vfs->tree;
    int error = begin_line(write, why);
    if (error)
        return error;
    if (!*line)
        return tree->explain(tree->context, MISUSE_BLANK_WRITE, &write->command.node, NULL, why);
    uint64_t former_receipt = *tree->receipt;
    *tree->receipt = receipt_of(write);
    error = write->file->write(&write->command, line, why);
    if (error)
        *tree->receipt = former_receipt;
    return error;
}

static int take_line(void *context, char *line, struct refusal *why)
{
    struct write *write = context;
    struct undo *undo = &write->command.handle->progress.undo;
    undo->kind = UNDO_IMPOSSIBLE;
    write->lines_taken++;
    if (was_carried_out(write)) {
        /* The answer still needs to know what the line was about, which its first word tells. */
        SET_TEXT(write->command.about, strsep(&line, BLANKS));
        return 0;
    }
    int error = carry_out(write, line, why);
    if (error)
        undo->kind = UNDO_NOTHING;
    return error;
}

static int undo_line(void *context, struct refusal *why)
{
    struct write *write = context;
    struct undo *undo = &write->command.handle->progress.undo;
    enum undo_kind kind = undo->kind;
    undo->kind = UNDO_NOTHING;
    int error = begin_line(write, why);
    if (error || kind == UNDO_NOTHING)
        return error;
    if (kind == UNDO_IMPOSSIBLE)
        return REFUSE(why, EINVAL, "it cannot be taken back");
    return write->file->undo(&write->command, why);
}

int writing_serve(struct vfs *vfs, struct handle *handle, const struct fuse_ctx *writer,
                  const char *data, size_t size, off_t offset)
{
    const struct tree *tree = &vfs->tree;
    struct handle_progress *progress = &handle->progress;
    if (vfs->request.is_resent && vfs->request.unique == progress->last_write)
        return progress->write_error;

    struct write write = {
        .vfs = vfs,
        .file = node_file(tree, handle->node),
        .command = {tree->context, .caller = &handle->caller, .writer = writer, .handle = handle},
    };
    struct line_reader reader = {.context = &write, .take = take_line, .undo = undo_line};
    struct refusal why;
    handle_regain_groups(handle, writer);
    int error = lines_write(&progress->line, data, size, &reader, &why);
    progress->last_write = vfs->request.unique;
    progress->write_error = error;
    progress->start = offset + (error ? 0 : (off_t)size);
    if (error || write.lines_taken > 0) {
        progress->read_error = handle_set_content(handle, NULL, 0, &why);
        if (write.file->answer) {
            write.file->answer(&write.command, error ? &why : NULL);
            reading_retry(handle);
        }
    }
    handle_store_save(vfs->store, handle);
    if (error)
        tree->refused(tree->context, handle->caller.identity.uid, &write.command.node,
                      write.command.about, &why);
    tree->catch_up(tree->context);
    return error;
}
