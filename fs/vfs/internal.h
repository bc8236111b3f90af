/* What the files of this folder share. */
#pragma once

#include "fs/util/text.h"
#include "vfs.h"

/* node.c */

/* The kernel may know a node by several ids, which differ above these bits; see on_lookup(). */
enum { NODE_ID_BITS = 41 };

static inline uint64_t plain_id(uint64_t id)
{
    return id % (UINT64_C(1) << NODE_ID_BITS);
}

uint64_t node_id(const struct node *node);
/* The row for an id that the kernel was once given, even if its node is gone. */
const struct file *node_file(const struct tree *tree, uint64_t id);

/* These return false for what does not exist, or no longer does. */
bool node_find(const struct tree *tree, uint64_t id, struct node *node);
bool node_child(const struct tree *tree, const struct node *folder, const char *name,
                struct node *child);
/* Steps through a folder, as a family does. */
bool node_next_child(const struct tree *tree, const struct node *folder, uint64_t *position,
                     struct node *child);
/* Enough of the folder above for its id and mode. */
struct node node_parent(const struct tree *tree, const struct node *node);

const char *node_name(const struct tree *tree, const struct node *node, char name[NODE_NAME_SIZE]);
mode_t node_mode(const struct tree *tree, const struct node *node);
void node_stat(struct vfs *vfs, const struct node *node, uint64_t inode,
               const struct fuse_ctx *reader, struct stat *status);
/* Whether the handle's content may go into the page cache, which all who have the inode open share,
 * and which ends at the size that the kernel was last told. It may if that was the size of this
 * very content. */
bool node_may_cache(const struct handle *handle, uint64_t inode);
/* Takes the file's content; the caller frees content->bytes. The errors are those of `show`. */
int node_render(const struct tree *tree, struct view *view, struct text *content);
/* Has the tree keep the sentence for the user. The node may be gone. */
void node_refused(const struct tree *tree, uint64_t id, uid_t uid, const char *about,
                  const struct refusal *why);

/* folders.c */

void folder_operations_add(struct fuse_lowlevel_ops *operations);

/* reading.c */

/* Takes the content if the handle has none. Returns 0, -EAGAIN if that must wait, -ENODEV if the
 * file is gone, or the file's own error. */
int reading_load(struct handle *handle, struct refusal *why);
/* Both answer `request`, now or later. */
void reading_serve(struct handle *handle, fuse_req_t request, size_t size, off_t offset,
                   bool may_block);
void reading_poll(struct handle *handle, fuse_req_t request, struct fuse_pollhandle *poll);
/* Tries the handle's blocked reads again, and tells its poller. */
void reading_retry(struct handle *handle);
/* Drops them without an answer, and the printout. */
void reading_abandon(struct handle *handle);

/* printing.c: the content of files with a draft. After -EINPROGRESS the handle is woken. */

/* `must_be_same`: an earlier daemon gave some of the content. -ESTALE if it has changed. */
int printing_load(struct handle *handle, bool must_be_same, struct refusal *why);
/* After that. Answers the request, unless it returns an error. */
int printing_reply(struct handle *handle, fuse_req_t request, size_t size, off_t offset);
void printing_drop(struct handle *handle);

/* writing.c */

typedef void reply_fn(struct handle *handle, fuse_req_t request, int error, size_t size);

/* Carries out the lines of a chunk, unless that was done before, and calls `reply`, now or later,
 * with 0 or the first refusal. For a closing, `request` is NULL. */
void writing_start(struct handle *handle, fuse_req_t request, struct chunk chunk, off_t offset,
                   reply_fn *reply);

/* held_line.c */

/* Takes the held line if there is one, and then calls the handle's `on_written` if it has that. */
void held_line_take(struct handle *handle);
/* After a write. Without memory, the line waits for the close. */
void held_line_take_later(struct handle *handle);

/* stalled_open.c */

/* For the request that is being served. After an interrupt, the handle is woken with -EINTR once
 * its open has waited for a second. Without memory it cannot be interrupted. */
void stalled_open_watch(struct vfs *vfs, uint64_t handle);
void stalled_open_interrupt(struct vfs *vfs, uint64_t unique);

/* removing.c */

/* Answers `request`, now or later. */
void removing_start(struct vfs *vfs, fuse_req_t request, const struct node *node, const char *name);

/* handle_store.c. Every function accepts a NULL store. */

/* Takes `fd`, or makes an empty store if that cannot be used. NULL if none can be made. */
struct handle_store *handle_store_open(int fd);
void handle_store_close(struct handle_store *store);
/* The descriptor of a store that was made here, else -1. */
int handle_store_new_fd(const struct handle_store *store);
/* Opens the stored handles again, gives each to `resume`, and wakes those that were being polled.
 */
void handle_store_restore(struct vfs *vfs, int fuse_fd,
                          void (*resume)(struct vfs *vfs, struct handle *handle));
/* Call it before the answer that tells a caller of the change. */
void handle_store_save(struct handle_store *store, struct handle *handle);
void handle_store_forget(struct handle_store *store, const struct handle *handle);
