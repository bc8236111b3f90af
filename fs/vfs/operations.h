/* The answers to the kernel's requests. The session's user data is the daemon. */
#pragma once

#include "libfuse.h"

/* Names, attributes and folders. */
void tree_operations_add(struct fuse_lowlevel_ops *operations);

/* Open files. */
void file_operations_add(struct fuse_lowlevel_ops *operations);
