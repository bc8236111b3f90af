/* Node ids, names and attributes. */
#include "internal.h"

/* An id is the row in its lowest byte, and the subject above that. */
enum { ROW_BITS = 8, UNKNOWN_SIZE = 4096 };

uint64_t node_id(const struct node *node)
{
    return node->subject << ROW_BITS | node->row;
}

const struct file *node_file(const struct tree *tree, uint64_t id)
{
    uint64_t row = id % (1 << ROW_BITS);
    return &tree->files[row < tree->count ? row : 0];
}

static const struct family *family_of(const struct tree *tree, unsigned row)
{
    while (row != 0 && !tree->files[row].family)
        row = tree->files[row].parent;
    return tree->files[row].family;
}

static bool find(const struct tree *tree, unsigned row, uint64_t subject, struct node *node)
{
    if (row == 0 || row >= tree->count)
        return false;
    const struct family *family = family_of(tree, row);
    *node =
        (struct node){row, subject, family, family ? family->find(tree->context, subject) : NULL};
    return !family || node->object;
}

bool node_find(const struct tree *tree, uint64_t id, struct node *node)
{
    return find(tree, id % (1 << ROW_BITS), plain_id(id) >> ROW_BITS, node);
}

struct node node_parent(const struct tree *tree, const struct node *node)
{
    unsigned row = MAX(tree->files[node->row].parent, FUSE_ROOT_ID);
    return (struct node){.row = row, .subject = family_of(tree, row) ? node->subject : 0};
}

/* The folder's first row after `row`, or the count of rows. */
static unsigned next_row(const struct tree *tree, const struct node *folder, uint64_t row)
{
    while (++row < tree->count && tree->files[row].parent != folder->row) {
    }
    return (unsigned)MIN(row, tree->count);
}

/* A folder holds either named rows, or one row with a family. */
static const struct family *family_in(const struct tree *tree, const struct node *folder)
{
    return node_file(tree, next_row(tree, folder, 0))->family;
}

bool node_next_child(const struct tree *tree, const struct node *folder, uint64_t *position,
                     struct node *child)
{
    const struct family *family = family_in(tree, folder);
    uint64_t subject;
    if (family)
        return family->next(tree->context, folder, position, &subject) &&
               find(tree, next_row(tree, folder, 0), subject, child);
    *child = *folder;
    *position = child->row = next_row(tree, folder, *position);
    return child->row < tree->count;
}

const char *node_name(const struct tree *tree, const struct node *node, char name[NODE_NAME_SIZE])
{
    const struct file *file = &tree->files[node->row];
    return file->name ? file->name : file->family->name(node, name);
}

bool node_child(const struct tree *tree, const struct node *folder, const char *name,
                struct node *child)
{
    const struct family *family = family_in(tree, folder);
    uint64_t subject;
    if (family && family->look_up)
        return family->look_up(tree->context, name, &subject) &&
               find(tree, next_row(tree, folder, 0), subject, child);
    char text[NODE_NAME_SIZE];
    for (uint64_t position = 0; node_next_child(tree, folder, &position, child);)
        if (strcmp(node_name(tree, child, text), name) == 0)
            return true;
    return false;
}

mode_t node_mode(const struct tree *tree, const struct node *node)
{
    const struct file *file = &tree->files[node->row];
    if (file->type)
        return file->type;
    return S_IFREG | (file->show ? 0444 : 0) | (file->write ? 0222 : 0);
}

int node_render(const struct tree *tree, struct view *view, struct text *content)
{
    const struct file *file = &tree->files[view->node.row];
    view->variant = file->variant;
    int error = text_start(content);
    if (!error)
        error = text_finish(content, file->show(view, content->stream));
    return error == -ENOMEM ? REFUSE_NO_MEMORY(view->why) : error;
}

/* The true size where that is cheap to learn, since bash sources only as many bytes as this says.
 */
static off_t size_of(const struct vfs *vfs, const struct node *node, const struct fuse_ctx *reader,
                     uint64_t *hash)
{
    const struct file *file = &vfs->tree.files[node->row];
    struct refusal unused;
    struct view view = {vfs->tree.context, *node, reader->uid, reader->pid, .why = &unused};
    struct text content;
    if (!file->show)
        return 0;
    const struct handle *open = file->flags & FILE_REPORT || file->draft
                                    ? handle_newest_report(&vfs->handles, reader, node_id(node))
                                    : NULL;
    bool renders = !(file->flags & (FILE_BLOCKS | FILE_COSTLY | (open ? FILE_REPORT : 0)));
    if (!renders || node_render(&vfs->tree, &view, &content) < 0) {
        *hash = open ? open->progress.hash : 0;
        return open ? (off_t)open->progress.size : UNKNOWN_SIZE;
    }
    *hash = file->flags & FILE_PRIVATE ? 0 : text_hash(content.bytes, content.size);
    free(content.bytes);
    /* Readers share one size in the kernel. At 0, another's sendfile() would not ask the daemon. */
    return (off_t)(file->flags & FILE_PRIVATE ? MAX(content.size, 1) : content.size);
}

static struct told_size *told_size_of(struct vfs *vfs, uint64_t inode)
{
    return &vfs->told_sizes[text_hash((const char *)&inode, sizeof(inode)) % TOLD_SIZES];
}

bool node_may_cache(const struct handle *handle, uint64_t inode)
{
    const struct told_size *told = told_size_of(handle->vfs, inode);
    return told->inode == inode && told->hash && told->hash == handle->progress.hash;
}

void node_stat(struct vfs *vfs, const struct node *node, uint64_t inode,
               const struct fuse_ctx *reader, struct stat *status)
{
    struct told_size *told = told_size_of(vfs, inode);
    *told = (struct told_size){.inode = inode};
    *status = vfs->defaults;
    status->st_ino = node_id(node);
    status->st_mode = node_mode(&vfs->tree, node);
    status->st_size = size_of(vfs, node, reader, &told->hash);
    if (node->family && node->family->describe)
        node->family->describe(node, status);
    status->st_blocks = howmany(status->st_size, 512);
    status->st_atime = status->st_ctime = status->st_mtime;
}

void node_refused(const struct tree *tree, uint64_t id, uid_t uid, const char *about,
                  const struct refusal *why)
{
    struct node node;
    tree->refused(tree->context, uid, node_find(tree, id, &node) ? &node : NULL, about, why);
}
