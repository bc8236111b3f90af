/* Node ids, names and attributes. An id is computed from what its node is, so none is stored. */
#pragma once

#include "fs/files/files.h"
#include "fs/util/text.h"
#include "libfuse.h"

#include <sys/stat.h>

enum { NODE_NAME_SIZE = SESSION_ID_SIZE };

uint64_t node_id(const struct node *node);
/* The row for an id that the kernel was once given, even if its node is gone. */
const struct file *node_file(uint64_t id);

/* These return false for what does not exist, or no longer does. */
bool node_find(const struct alloc *alloc, uint64_t id, struct node *node);
bool node_child(const struct alloc *alloc, const struct node *folder, const char *name,
                struct node *child);

/* Steps through a folder. `position` starts at 0, and stays valid while entries come and go. */
bool node_next_child(const struct alloc *alloc, const struct node *folder, uint64_t *position,
                     struct node *child);

const char *node_name(const struct node *node, char name[NODE_NAME_SIZE]);
mode_t node_mode(const struct node *node);
void node_stat(const struct daemon *daemon, const struct node *node, const struct fuse_ctx *reader,
               struct stat *status);

/* Takes the file's content; the caller frees content->bytes. The errors are those of show_fn. */
int node_render(const struct view *view, struct text *content);
