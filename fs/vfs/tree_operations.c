/* Names, attributes and folders. None of these may wait: the kernel holds locks meanwhile. */
#include "caller.h"
#include "fs/files/commands.h"
#include "fs/files/errors.h"
#include "node.h"
#include "operations.h"

#define CACHE_FOREVER 86400.0

enum { DOT_ENTRIES = 2 };

static bool is_fixed_file(const struct node *node)
{
    return node->kind == KIND_ALLOCATE || node->kind == KIND_RELEASE;
}

/* A folder's name that always stands for the same id can be cached, as its attributes tell whether
 * it is still there. A file is looked up each time, because sendfile() goes by the last size seen.
 */
static double name_lifetime(const struct node *node)
{
    bool is_fixed = S_ISDIR(node_mode(node)) ? node->kind != KIND_SESSION : is_fixed_file(node);
    return is_fixed ? CACHE_FOREVER : 0;
}

static double attribute_lifetime(const struct node *node)
{
    bool is_fixed = S_ISDIR(node_mode(node)) ? !node->gpu : is_fixed_file(node);
    return is_fixed ? CACHE_FOREVER : 0;
}

/* Answers the request if there is no such node. */
static bool find_or_refuse(fuse_req_t request, fuse_ino_t id, const char *name, struct node *node)
{
    const struct daemon *daemon = fuse_req_userdata(request);
    struct node found;
    if (node_find(daemon->alloc, id, &found) &&
        (!name || node_child(daemon->alloc, &found, name, node))) {
        *node = name ? *node : found;
        return true;
    }
    fuse_reply_err(request, ENOENT);
    return false;
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct node node = {0};
    if (!find_or_refuse(request, parent, name, &node))
        return;
    struct fuse_entry_param entry = {.ino = node_id(&node),
                                     .attr_timeout = attribute_lifetime(&node),
                                     .entry_timeout = name_lifetime(&node)};
    node_stat(fuse_req_userdata(request), &node, fuse_req_ctx(request), &entry.attr);
    fuse_reply_entry(request, &entry);
}

static void on_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    struct node node = {0};
    struct stat status;
    if (!find_or_refuse(request, id, NULL, &node))
        return;
    node_stat(fuse_req_userdata(request), &node, fuse_req_ctx(request), &status);
    fuse_reply_attr(request, &status, attribute_lifetime(&node));
}

/* Truncation and touch do nothing. */
static void on_setattr(fuse_req_t request, fuse_ino_t id, struct stat *wanted, int fields,
                       struct fuse_file_info *info)
{
    if (fields & (FUSE_SET_ATTR_MODE | FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID))
        fuse_reply_err(request, EPERM);
    else if (!node_file(id)->write)
        fuse_reply_err(request, EACCES);
    else
        on_getattr(request, id, info);
}

static void on_access(fuse_req_t request, fuse_ino_t id, int wanted)
{
    struct node node = {0};
    if (find_or_refuse(request, id, NULL, &node))
        fuse_reply_err(request, (mode_t)wanted & ~node_mode(&node) & S_IRWXO ? EACCES : 0);
}

static void on_readlink(fuse_req_t request, fuse_ino_t id)
{
    struct refusal unused;
    struct view view = {.daemon = fuse_req_userdata(request), .why = &unused};
    struct text target;
    if (!find_or_refuse(request, id, NULL, &view.node))
        return;
    int error = node_render(&view, &target);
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
    struct stat status = {.st_ino = node_id(node), .st_mode = node_mode(node)};
    size_t room = listing->size - listing->used;
    size_t needed = fuse_add_direntry(listing->request, listing->entries + listing->used, room,
                                      name, &status, (off_t)next);
    listing->used += needed <= room ? needed : 0;
    return needed <= room;
}

static void on_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                       struct fuse_file_info *info)
{
    const struct daemon *daemon = fuse_req_userdata(request);
    struct node folder = {0}, child;
    if (!find_or_refuse(request, id, NULL, &folder))
        return;
    struct node parent = {.kind = MAX(files[folder.kind].parent, KIND_ROOT),
                          .gpu = folder.kind == KIND_SLOTS ? folder.gpu : NULL};
    struct listing listing = {.request = request, .size = MIN(size, sizeof(listing.entries))};
    bool has_room = (offset > 0 || list(&listing, ".", &folder, 1)) &&
                    (offset > 1 || list(&listing, "..", &parent, 2));
    uint64_t position = (uint64_t)MAX(offset, DOT_ENTRIES) - DOT_ENTRIES;
    char name[NODE_NAME_SIZE];
    while (has_room && node_next_child(daemon->alloc, &folder, &position, &child))
        has_room = list(&listing, node_name(&child, name), &child, position + DOT_ENTRIES);
    fuse_reply_buf(request, listing.entries, listing.used);
}

static void answer(fuse_req_t request, int error, const char *id, const struct refusal *why)
{
    struct daemon *daemon = fuse_req_userdata(request);
    if (error)
        refusals_add(daemon->refusals, fuse_req_ctx(request)->uid, id, why->sentence);
    fuse_reply_err(request, -error);
}

static int release_by_rmdir(struct daemon *daemon, const struct fuse_ctx *context, const char *id,
                            struct refusal *why)
{
    struct caller caller;
    if (caller_init(&caller, context) < 0)
        return REFUSE_NO_MEMORY(why);
    struct asker asker = {.who = caller_identity(&caller, daemon->config), .now = moment_now()};
    int error = alloc_release(daemon->alloc, &asker, id, why);
    caller_done(&caller);
    daemon_catch_up(daemon);
    return error;
}

static void on_remove(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct daemon *daemon = fuse_req_userdata(request);
    struct node node = {0};
    struct refusal why;
    /* The last daemon may have died between releasing it and answering. */
    if (daemon->request.is_resent && parent == KIND_SESSIONS &&
        !alloc_session_named(daemon->alloc, name)) {
        fuse_reply_err(request, 0);
        return;
    }
    if (!find_or_refuse(request, parent, name, &node))
        return;
    if (node.kind == KIND_SESSION) {
        answer(request, release_by_rmdir(daemon, fuse_req_ctx(request), name, &why), name, &why);
        return;
    }
    int error = REFUSE(&why, EPERM, "files here cannot be removed");
    add_release_hint(daemon, &node, &why);
    answer(request, error, "", &why);
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
    struct refusal why;
    answer(
        request,
        REFUSE(&why, EPERM, "folders cannot be made here; to start a session: echo ID > allocate"),
        "", &why);
}

/* This is what a shell's > runs into when the name is wrong. */
static void on_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                      struct fuse_file_info *info)
{
    struct node folder = {0};
    struct refusal why;
    if (!find_or_refuse(request, parent, NULL, &folder))
        return;
    int error = folder.kind == KIND_SLOTS && folder.gpu
                    ? REFUSE(&why, ENOENT, "GPU %u has no slot '%.40s'; its last slot is %u",
                             folder.gpu->number, name, folder.gpu->slot_count - 1)
                    : REFUSE(&why, EPERM, "there is no file '%.40s', and none can be made", name);
    answer(request, error, "", &why);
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

void tree_operations_add(struct fuse_lowlevel_ops *operations)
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
