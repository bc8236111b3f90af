/* Names, attributes and folders. None of these may wait: the kernel holds locks meanwhile. */
#include "internal.h"
#include "pending.h"

#define CACHE_FOREVER 86400.0

enum { DOT_ENTRIES = 2 };

/* The inode that all quick writers share. The other private inodes carry a thread's id, and Linux
 * gives none this high. */
#define QUICK_WRITERS (UINT64_C(1) << 22)

static const struct tree *tree_of(fuse_req_t request)
{
    return &((const struct vfs *)fuse_req_userdata(request))->tree;
}

static double cache_time(fuse_req_t request, const struct node *node, enum file_flag flag)
{
    return tree_of(request)->files[node->row].flags & flag ? CACHE_FOREVER : 0;
}

/* Finds `id`, or its child if there is a name. */
static bool find(fuse_req_t request, fuse_ino_t id, const char *name, struct node *node)
{
    struct node folder;
    if (!name)
        return node_find(tree_of(request), id, node);
    return node_find(tree_of(request), id, &folder) &&
           node_child(tree_of(request), &folder, name, node);
}

/* Answers the request if there is no such node. */
static bool find_or_refuse(fuse_req_t request, fuse_ino_t id, const char *name, struct node *node)
{
    bool exists = find(request, id, name, node);
    if (!exists)
        fuse_reply_err(request, ENOENT);
    return exists;
}

/* Where callers could get in each other's way, each thread has an inode of its own. An inode has
 * one size, but each reader of a report another. And while a write waits, the kernel keeps its
 * inode locked against other writers, and on older kernels against close(). Otherwise they share
 * one, since flock() and inotify go by it. */
static uint64_t inode_for(fuse_req_t request, const struct node *node)
{
    const struct tree *tree = tree_of(request);
    const struct file *file = &tree->files[node->row];
    if (file->quick_writer && caller_is_named(fuse_req_ctx(request), file->quick_writer))
        return node_id(node) | QUICK_WRITERS << NODE_ID_BITS;
    bool is_own = file->flags & FILE_REPORT || file->draft ||
                  (file->flags & FILE_TAKES_LISTS && tree->is_disk_slow(tree->context)) ||
                  (file->write && pending_holds_up(fuse_req_userdata(request), node_id(node)));
    return node_id(node) | (is_own ? (uint64_t)fuse_req_ctx(request)->pid << NODE_ID_BITS : 0);
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct node node = {0};
    if (!find_or_refuse(request, parent, name, &node))
        return;
    struct fuse_entry_param entry = {.ino = inode_for(request, &node),
                                     .attr_timeout = cache_time(request, &node, FIXED_ATTRIBUTES),
                                     .entry_timeout = cache_time(request, &node, FIXED_NAME)};
    node_stat(fuse_req_userdata(request), &node, entry.ino, fuse_req_ctx(request), &entry.attr);
    fuse_reply_entry(request, &entry);
}

static void on_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    struct node node = {0};
    struct stat status;
    if (!find_or_refuse(request, id, NULL, &node))
        return;
    node_stat(fuse_req_userdata(request), &node, id, fuse_req_ctx(request), &status);
    fuse_reply_attr(request, &status, cache_time(request, &node, FIXED_ATTRIBUTES));
}

/* Truncation and touch do nothing. */
static void on_setattr(fuse_req_t request, fuse_ino_t id, struct stat *wanted, int fields,
                       struct fuse_file_info *info)
{
    if (fields & (FUSE_SET_ATTR_MODE | FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID))
        fuse_reply_err(request, EPERM);
    else if (!node_file(tree_of(request), id)->write)
        fuse_reply_err(request, EACCES);
    else
        on_getattr(request, id, info);
}

static void on_access(fuse_req_t request, fuse_ino_t id, int wanted)
{
    struct node node = {0};
    if (find_or_refuse(request, id, NULL, &node))
        fuse_reply_err(request,
                       (mode_t)wanted & ~node_mode(tree_of(request), &node) & S_IRWXO ? EACCES : 0);
}

static void on_readlink(fuse_req_t request, fuse_ino_t id)
{
    struct refusal unused;
    struct view view = {.context = tree_of(request)->context, .why = &unused};
    struct text target;
    if (!find_or_refuse(request, id, NULL, &view.node))
        return;
    int error = node_render(tree_of(request), &view, &target);
    if (error) {
        fuse_reply_err(request, -error);
        return;
    }
    fuse_reply_readlink(request, target.bytes);
    free(target.bytes);
}

struct listing {
    fuse_req_t request;
    size_t size, used;
    char entries[16384];
};

static bool list(struct listing *listing, const char *name, const struct node *node, uint64_t next)
{
    struct stat status = {.st_ino = node_id(node),
                          .st_mode = node_mode(tree_of(listing->request), node)};
    size_t room = listing->size - listing->used;
    size_t needed = fuse_add_direntry(listing->request, listing->entries + listing->used, room,
                                      name, &status, (off_t)next);
    listing->used += needed <= room ? needed : 0;
    return needed <= room;
}

static void on_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                       struct fuse_file_info *info)
{
    const struct tree *tree = tree_of(request);
    struct node folder = {0}, child;
    if (!find_or_refuse(request, id, NULL, &folder))
        return;
    struct node parent = node_parent(tree, &folder);
    struct listing listing = {.request = request, .size = MIN(size, sizeof(listing.entries))};
    bool has_room = (offset > 0 || list(&listing, ".", &folder, 1)) &&
                    (offset > 1 || list(&listing, "..", &parent, 2));
    uint64_t position = (uint64_t)MAX(offset, DOT_ENTRIES) - DOT_ENTRIES;
    char name[NODE_NAME_SIZE];
    while (has_room && node_next_child(tree, &folder, &position, &child))
        has_room = list(&listing, node_name(tree, &child, name), &child, position + DOT_ENTRIES);
    fuse_reply_buf(request, listing.entries, listing.used);
}

static void refuse_misuse(fuse_req_t request, enum misuse misuse, const struct node *node,
                          const char *name)
{
    const struct tree *tree = tree_of(request);
    struct refusal why;
    int error = tree->explain(tree->context, misuse, node, name, &why);
    tree->refused(tree->context, fuse_req_ctx(request)->uid, NULL, "", &why);
    fuse_reply_err(request, -error);
}

static void on_remove(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct vfs *vfs = fuse_req_userdata(request);
    struct node node = {0};
    /* The last daemon may have died between removing it and answering. */
    if (!find(request, parent, name, &node))
        fuse_reply_err(request, vfs->request.is_resent ? 0 : ENOENT);
    else if (vfs->tree.files[node.row].remove)
        removing_start(vfs, request, &node, name);
    else
        refuse_misuse(request, MISUSE_REMOVE, &node, name);
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
    refuse_misuse(request, MISUSE_MKDIR, NULL, name);
}

/* This is what a shell's > runs into when the name is wrong. */
static void on_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                      struct fuse_file_info *info)
{
    struct node folder = {0};
    if (find_or_refuse(request, parent, NULL, &folder))
        refuse_misuse(request, MISUSE_CREATE, &folder, name);
}

static void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                     dev_t device)
{
    fuse_reply_err(request, EPERM);
}

static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
    fuse_reply_err(request, EPERM);
}

static void on_link(fuse_req_t request, fuse_ino_t id, fuse_ino_t parent, const char *name)
{
    fuse_reply_err(request, EPERM);
}

static void on_rename(fuse_req_t request, fuse_ino_t parent, const char *name,
                      fuse_ino_t new_parent, const char *new_name, unsigned flags)
{
    fuse_reply_err(request, EPERM);
}

void folder_operations_add(struct fuse_lowlevel_ops *operations)
{
    operations->lookup = on_lookup;
    operations->getattr = on_getattr;
    operations->setattr = on_setattr;
    operations->access = on_access;
    operations->readlink = on_readlink;
    operations->readdir = on_readdir;
    operations->unlink = on_remove;
    operations->rmdir = on_remove;
    operations->mkdir = on_mkdir;
    operations->create = on_create;
    operations->mknod = on_mknod;
    operations->symlink = on_symlink;
    operations->link = on_link;
    operations->rename = on_rename;
}
