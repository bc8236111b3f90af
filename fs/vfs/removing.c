/* Carrying out an rmdir or unlink. */
#include "internal.h"
#include "pending.h"

/* Until the answer, the kernel keeps everybody else out of the folder. */
#define LONGEST_WAIT_FOR_SYNC (25 * MILLISECOND)

struct removal {
    struct pending pending;
    fuse_req_t request;
    struct identity caller;
    char name[NODE_NAME_SIZE];
};

static int step(struct pending *pending)
{
    struct removal *removal = (struct removal *)pending;
    const struct tree *tree = &pending->vfs->tree;
    struct command command = {tree->context, .caller = &removal->caller,
                              .writer = fuse_req_ctx(removal->request)};
    bool exists = node_find(tree, pending->node, &command.node);
    if (pending->disk_error)
        return pending_fail(pending, !exists);
    return exists ? tree->files[command.node.row].remove(&command, &pending->why) : 0;
}

static void finish(struct pending *pending, bool is_answered)
{
    struct removal *removal = (struct removal *)pending;
    const struct tree *tree = &pending->vfs->tree;
    if (is_answered && pending->error)
        tree->refused(tree->context, removal->caller.uid, NULL, removal->name, &pending->why);
    if (is_answered)
        fuse_reply_err(removal->request, -pending->error);
    else
        fuse_reply_none(removal->request);
    free(removal->caller.groups);
    free(removal);
}

void removing_start(struct vfs *vfs, fuse_req_t request, const struct node *node, const char *name)
{
    struct removal *removal = calloc(1, sizeof(*removal));
    if (!removal || caller_identify(fuse_req_ctx(request), &removal->caller) < 0) {
        free(removal);
        fuse_reply_err(request, ENOMEM);
        return;
    }
    removal->pending =
        (struct pending){vfs, node_id(node), step, finish, .patience = LONGEST_WAIT_FOR_SYNC};
    removal->request = request;
    SET_TEXT(removal->name, name);
    pending_start(&removal->pending);
}
