/* Files that can be long. The loop takes a draft, and a worker prints it.
 *
 * One printout of a file is made at a time, and all who asked before its draft was taken share it.
 * Of a file that comes in pieces it keeps the first, and where each of the others begins; those are
 * printed again when a read needs them. So neither threads nor memory grow with the readers. */
#include "array.h"
#include "fs/loop/timer.h"
#include "fs/loop/worker.h"
#include "internal.h"

#include <stdatomic.h>

/* Where a piece begins or ends. The hash is that of all the content before. */
struct mark {
    uint64_t cursor;
    off_t offset;
    uint64_t hash;
};

struct printout {
    struct task task;
    struct vfs *vfs;
    uint64_t node;
    unsigned references; /* handles, pieces, and the worker */
    enum { WAITING, PRINTING, DONE } state;
    LIST_ENTRY(printout) link; /* until it is done */
    struct listeners readers;
    struct handle *payer; /* the reader whose costs the text counts towards */
    atomic_bool is_unwanted;

    struct printout *whole; /* NULL unless this is one piece of that */
    struct draft *draft;
    struct mark start;
    struct mark expected; /* what the content was up to there; its offset is 0 if none is known */

    int error;
    struct text text;  /* of its first piece */
    struct mark *ends; /* of its pieces */
    size_t count;
};

static void release(struct printout *printout)
{
    while (printout && --printout->references == 0) {
        struct printout *whole = printout->whole;
        if (printout->state != DONE)
            LIST_REMOVE(printout, link);
        if (printout->draft)
            printout->draft->free(printout->draft);
        free(printout->text.bytes);
        free(printout->ends);
        free(printout);
        printout = whole;
    }
    if (printout && printout->references == 1 && printout->state == PRINTING)
        printout->is_unwanted = true;
}

/* On the worker */

/* Content may have grown at its end since the mark was set, but is otherwise the same. */
static bool contradicts(struct mark expected, struct mark start, const struct text *piece)
{
    off_t size = expected.offset - start.offset;
    return size > 0 && size <= (off_t)piece->size &&
           text_hash_more(start.hash, piece->bytes, (size_t)size) != expected.hash;
}

/* Moves `at` to the end of the piece. */
static int print_piece(struct printout *printout, struct mark *at)
{
    struct draft *draft = printout->whole ? printout->whole->draft : printout->draft;
    struct text piece;
    int error = text_start(&piece);
    if (!error)
        error = text_finish(&piece, draft->print(draft, &at->cursor, piece.stream));
    if (error)
        return error;
    if (contradicts(printout->expected, *at, &piece))
        error = -ESTALE;
    at->offset += (off_t)piece.size;
    at->hash = text_hash_more(at->hash, piece.bytes, piece.size);
    if (printout->count == 0)
        printout->text = piece;
    else
        free(piece.bytes);
    struct mark *end = APPEND(printout->ends, printout->count);
    if (end)
        *end = *at;
    return end ? error : -ENOMEM;
}

static void print(struct task *task)
{
    struct printout *printout = (struct printout *)task;
    struct mark at = printout->start;
    do
        printout->error = print_piece(printout, &at);
    while (!printout->error && at.cursor && !printout->whole && !printout->is_unwanted);
    if (!printout->error && at.offset < printout->expected.offset)
        printout->error = -ESTALE;
    if (printout->draft && printout->count == 1) {
        printout->draft->free(printout->draft);
        printout->draft = NULL;
    }
}

/* Taking turns */

/* Pieces have a turn of their own, so that a reader is not held up by others who open the file. */
static bool shares_turn(const struct printout *a, const struct printout *b)
{
    return a->node == b->node && !a->whole == !b->whole;
}

static bool is_held_up(const struct printout *printout)
{
    const struct printout *other;
    LIST_FOREACH(other, &printout->vfs->printouts, link)
        if (other->state == PRINTING && shares_turn(other, printout))
            return true;
    return false;
}

static void finish(struct task *task, bool is_wanted)
{
    struct printout *printout = (struct printout *)task;
    struct vfs *vfs = printout->vfs;
    LIST_REMOVE(printout, link);
    printout->state = DONE;
    if (is_wanted && !LIST_EMPTY(&vfs->printouts))
        wake_at(vfs->printing_timer, vfs->next_printing);
    listeners_wake(&(printout->whole ? printout->whole : printout)->readers);
    release(printout);
}

static void start(struct printout *printout)
{
    const struct tree *tree = &printout->vfs->tree;
    struct view view = {.context = tree->context};
    printout->state = PRINTING;
    printout->references++;
    if (!node_find(tree, printout->node, &view.node)) {
        printout->error = -ENODEV;
    } else if (!printout->whole) {
        view.variant = tree->files[view.node.row].variant;
        printout->error = tree->files[view.node.row].draft(&view, &printout->draft);
    }
    if (!printout->error && task_start(tree->workers, &printout->task) == 0)
        return;
    printout->error = printout->error ? printout->error : -ENOMEM;
    finish(&printout->task, true);
}

/* Starts the oldest that can. After a long draft, callers have the loop for as long as that took.
 */
static int on_timer(sd_event_source *source, uint64_t time, void *context)
{
    struct vfs *vfs = context;
    struct printout *oldest = NULL, *printout;
    LIST_FOREACH(printout, &vfs->printouts, link)
        if (printout->state == WAITING && !is_held_up(printout))
            oldest = printout;
    if (!oldest)
        return 0;
    int64_t before = moment_now().boot;
    start(oldest);
    int64_t now = moment_now().boot, took = now - before;
    vfs->next_printing = took > MILLISECOND ? now + took : 0;
    wake_at(source, vfs->next_printing);
    return 0;
}

/* The caller holds it. NULL without memory. */
static struct printout *order(const struct handle *handle, struct printout *whole, struct mark from,
                              struct mark expected)
{
    struct vfs *vfs = handle->vfs;
    if (!vfs->printing_timer &&
        timer_new(vfs->tree.loop, &vfs->printing_timer, 0, 1, on_timer, vfs) < 0)
        return NULL;
    struct printout *printout = malloc(sizeof(*printout));
    if (!printout)
        return NULL;
    *printout = (struct printout){.task = {.work = print, .finish = finish},
                                  .vfs = vfs,
                                  .node = handle->node,
                                  .references = 1,
                                  .whole = whole,
                                  .start = from,
                                  .expected = expected};
    if (whole)
        whole->references++;
    LIST_INSERT_HEAD(&vfs->printouts, printout, link);
    wake_at(vfs->printing_timer, vfs->next_printing);
    return printout;
}

static struct printout *order_whole(const struct handle *handle, struct mark expected)
{
    struct printout *other;
    LIST_FOREACH(other, &handle->vfs->printouts, link) {
        if (other->state == WAITING && other->node == handle->node && !other->whole &&
            other->expected.offset == expected.offset && other->expected.hash == expected.hash) {
            other->references++;
            return other;
        }
    }
    return order(handle, NULL, (struct mark){.hash = text_hash("", 0)}, expected);
}

/* Readers */

static struct handle *reader_of(struct listener *listener)
{
    return OWNER_OF(listener, struct handle, listener);
}

void printing_drop(struct handle *handle)
{
    struct printout *whole = handle->printout;
    if (!whole)
        return;
    for (size_t i = 0; i < PIECES_PER_HANDLE; i++) {
        release(handle->pieces[i]);
        handle->pieces[i] = NULL;
    }
    listen_to(&handle->listener, NULL);
    handle_charge(handle, -(ssize_t)handle->other_bytes);
    if (whole->payer == handle) {
        whole->payer = LIST_EMPTY(&whole->readers) ? NULL : reader_of(LIST_FIRST(&whole->readers));
        if (whole->payer)
            handle_charge(whole->payer, (ssize_t)whole->text.size);
    }
    release(whole);
    handle->printout = NULL;
    handle->has_printout = false;
}

static int accept_printout(struct handle *handle, struct refusal *why)
{
    struct printout *whole = handle->printout;
    if (whole->error)
        return REFUSE(why, -whole->error, "%s cannot be read: %s",
                      node_file(&handle->vfs->tree, handle->node)->name, strerror(-whole->error));
    off_t largest = 0;
    for (size_t i = 1; i < whole->count; i++)
        largest = MAX(largest, whole->ends[i].offset - whole->ends[i - 1].offset);
    size_t bytes = (whole->payer ? 0 : whole->text.size) + PIECES_PER_HANDLE * (size_t)largest;
    int error = bytes > 0 ? handle_check_limits(handle, why) : 0;
    if (error)
        return error;
    handle_charge(handle, (ssize_t)bytes);
    whole->payer = whole->payer ? whole->payer : handle;
    handle->progress.size = (size_t)whole->ends[whole->count - 1].offset;
    handle->progress.hash = whole->ends[whole->count - 1].hash;
    handle->has_printout = true;
    return 0;
}

int printing_load(struct handle *handle, bool must_be_same, struct refusal *why)
{
    if (handle->has_printout)
        return 0;
    if (!handle->printout) {
        struct mark given = {.offset = (off_t)handle->progress.size, .hash = handle->progress.hash};
        handle->printout = order_whole(handle, must_be_same ? given : (struct mark){0});
        if (!handle->printout)
            return REFUSE_NO_MEMORY(why);
        listen_to(&handle->listener, &handle->printout->readers);
    }
    if (handle->printout->state != DONE)
        return -EINPROGRESS;
    int error = accept_printout(handle, why);
    if (error)
        printing_drop(handle);
    return error;
}

static int get_piece(struct handle *handle, size_t index, const struct printout **piece)
{
    struct printout *whole = handle->printout, **kept = &handle->pieces[index % PIECES_PER_HANDLE];
    *piece = whole;
    if (index == 0)
        return 0;
    if (!*kept || (*kept)->start.offset != whole->ends[index - 1].offset) {
        release(*kept);
        *kept = order(handle, whole, whole->ends[index - 1], whole->ends[index]);
    }
    *piece = *kept;
    if (!*kept || (*kept)->state != DONE)
        return *kept ? -EINPROGRESS : -ENOMEM;
    int error = (*kept)->error;
    if (error) {
        release(*kept);
        *kept = NULL;
    }
    return error;
}

/* tail and tac go wrong after a short read, so an answer goes on into the next pieces. */
int printing_reply(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    const struct printout *whole = handle->printout, *piece;
    struct iovec parts[PIECES_PER_HANDLE];
    size_t index = 0, count = 0;
    while (index + 1 < whole->count && whole->ends[index].offset <= offset)
        index++;
    for (; size > 0 && index < whole->count && count < COUNT_OF(parts); index++) {
        int error = get_piece(handle, index, &piece);
        if (error)
            return error;
        size_t skipped = MIN((size_t)(offset - piece->start.offset), piece->text.size);
        size_t length = MIN(size, piece->text.size - skipped);
        parts[count++] = (struct iovec){piece->text.bytes + skipped, length};
        offset += (off_t)length;
        size -= length;
    }
    fuse_reply_iov(request, parts, (int)count);
    return 0;
}
