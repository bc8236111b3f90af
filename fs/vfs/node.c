#include "node.h"

#include "handle.h"

/* An id is the kind in its lowest byte, and above that a session's key or a GPU and a slot. */
enum { KIND_BITS = 8, GPU_BITS = 8, UNKNOWN_SIZE = 4096 };

/* Some programs read no further than the size, so this errs on the large side. */
enum { LONG_STREAM_SIZE = 256 << 20 };

_Static_assert(KIND_ROOT == 1, "the kernel knows the root as node 1");
_Static_assert(KIND_COUNT <= 1 << KIND_BITS && GPU_MAX <= 1 << GPU_BITS, "ids would overlap");

static bool is_within(enum kind kind, enum kind ancestor)
{
    while (kind != KIND_NONE && kind != ancestor)
        kind = files[kind].parent;
    return kind == ancestor;
}

uint64_t node_id(const struct node *node)
{
    uint64_t subject = node->session ? node->session->key : 0;
    if (node->gpu)
        subject = node->slot << GPU_BITS | node->gpu->number;
    return subject << KIND_BITS | node->kind;
}

const struct file *node_file(uint64_t id)
{
    uint64_t kind = id % (1 << KIND_BITS);
    return &files[kind < KIND_COUNT ? kind : KIND_NONE];
}

static const struct gpu *listed_gpu(const struct alloc *alloc, unsigned number)
{
    return gpu_set_has(alloc_listed_gpus(alloc), number) ? alloc_gpu(alloc, number) : NULL;
}

/* An address can be the id of a missing GPU and of the card in its place, which gets the link. */
static struct gpu_set linked_gpus(const struct alloc *alloc)
{
    const struct gpu_set listed = alloc_listed_gpus(alloc);
    struct gpu_set linked = listed;
    FOR_EACH_GPU(number, listed) {
        const struct gpu *gpu = alloc_gpu(alloc, number);
        if (gpu_is_present(gpu))
            continue;
        FOR_EACH_GPU(other, linked)
            if (other != number && strcmp(alloc_gpu(alloc, other)->device.id, gpu->device.id) == 0)
                gpu_set_remove(&linked, number);
    }
    return linked;
}

bool node_find(const struct alloc *alloc, uint64_t id, struct node *node)
{
    uint64_t subject = id >> KIND_BITS;
    *node = (struct node){.kind = (enum kind)(id % (1 << KIND_BITS))};
    if (node->kind == KIND_NONE || node->kind >= KIND_COUNT)
        return false;
    if (is_within(node->kind, KIND_SESSION)) {
        node->session = alloc_session(alloc, subject);
        return node->session != NULL;
    }
    if (!is_within(node->kind, KIND_GPU) && node->kind != KIND_GPU_LINK)
        return true;
    node->gpu = listed_gpu(alloc, subject % (1 << GPU_BITS));
    node->slot = (unsigned)(subject >> GPU_BITS);
    return node->gpu && node->slot < node->gpu->slot_count;
}

bool node_next_child(const struct alloc *alloc, const struct node *folder, uint64_t *position,
                     struct node *child)
{
    *child = *folder;
    switch (folder->kind) {
    case KIND_SESSIONS:
        child->kind = KIND_SESSION;
        child->session = alloc_session_after(alloc, *position);
        *position = child->session ? child->session->key : *position;
        return child->session != NULL;
    case KIND_GPUS:
    case KIND_BY_ID:
        child->kind = folder->kind == KIND_GPUS ? KIND_GPU : KIND_GPU_LINK;
        *position =
            gpu_set_next(folder->kind == KIND_GPUS ? alloc_listed_gpus(alloc) : linked_gpus(alloc),
                         (unsigned)MIN(*position, GPU_MAX));
        child->gpu = alloc_gpu(alloc, (unsigned)(*position)++);
        return child->gpu != NULL;
    case KIND_SLOTS:
        child->kind = KIND_SLOT;
        child->slot = (unsigned)MIN(*position, SLOTS_MAX);
        return (*position)++ < folder->gpu->slot_count;
    default:
        while (++*position < KIND_COUNT && files[*position].parent != folder->kind) {
        }
        child->kind = (enum kind)MIN(*position, KIND_COUNT);
        return child->kind < KIND_COUNT;
    }
}

const char *node_name(const struct node *node, char name[NODE_NAME_SIZE])
{
    if (files[node->kind].name)
        return files[node->kind].name;
    if (node->kind == KIND_SESSION)
        return node->session->id;
    if (node->kind == KIND_GPU_LINK)
        return node->gpu->device.id;
    (void)snprintf(name, NODE_NAME_SIZE, "%u",
                   node->kind == KIND_SLOT ? node->slot : node->gpu->number);
    return name;
}

bool node_child(const struct alloc *alloc, const struct node *folder, const char *name,
                struct node *child)
{
    if (folder->kind == KIND_SESSIONS) {
        *child = (struct node){.kind = KIND_SESSION, .session = alloc_session_named(alloc, name)};
        return child->session != NULL;
    }
    char text[NODE_NAME_SIZE];
    for (uint64_t position = 0; node_next_child(alloc, folder, &position, child);)
        if (strcmp(node_name(child, text), name) == 0)
            return true;
    return false;
}

mode_t node_mode(const struct node *node)
{
    const struct file *file = &files[node->kind];
    if (file->type)
        return file->type;
    return S_IFREG | (file->show ? 0444 : 0) | (file->write ? 0222 : 0);
}

int node_render(const struct view *view, struct text *content)
{
    int error = text_start(content);
    if (!error)
        error = text_finish(content, files[view->node.kind].show(view, content->stream));
    return error == -ENOMEM ? REFUSE_NO_MEMORY(view->why) : error;
}

/* bash sources only as many bytes as this says. At a size of 0, sendfile() never asks the daemon.
 */
static off_t size_of(const struct daemon *daemon, const struct node *node,
                     const struct fuse_ctx *reader)
{
    const struct file *file = &files[node->kind];
    struct refusal unused;
    struct text content;
    if (!file->show)
        return 0;
    const struct handle *open =
        file->flags & FILE_REPORT
            ? handle_newest_report(daemon->handles, reader->uid, node_id(node))
            : NULL;
    if (open)
        return handle_has_more_pieces(open) ? LONG_STREAM_SIZE : (off_t)open->size;
    if (file->flags & (FILE_BLOCKS | FILE_COSTLY) ||
        node_render(&(struct view){daemon, *node, reader->uid, reader->pid, .why = &unused},
                    &content) < 0)
        return UNKNOWN_SIZE;
    free(content.bytes);
    return (off_t)(file->flags & FILE_PRIVATE ? MAX(content.size, 1) : content.size);
}

void node_stat(const struct daemon *daemon, const struct node *node, const struct fuse_ctx *reader,
               struct stat *status)
{
    const struct session *session =
        node->kind == KIND_SLOT ? node->gpu->holders[node->slot] : node->session;
    int64_t time = session ? session->created : daemon->started.wall;
    /* A link count of 1 tells find that it says nothing about subfolders. */
    *status = (struct stat){.st_ino = node_id(node),
                            .st_mode = node_mode(node),
                            .st_nlink = 1,
                            .st_uid = session ? session->owner.uid : geteuid(),
                            .st_gid = getegid(),
                            .st_size = size_of(daemon, node, reader)};
    status->st_blocks = howmany(status->st_size, 512);
    status->st_atim.tv_sec = status->st_mtim.tv_sec = status->st_ctim.tv_sec = time / SECOND;
}
