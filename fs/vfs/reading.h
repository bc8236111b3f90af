/* Answering reads, at once or when what they wait for has happened. */
#pragma once

#include "handle.h"

/* Takes the content if the handle has none. Returns 0, -EAGAIN if that must wait, -ENODEV if the
 * file is gone, or the file's own error. */
int reading_load(const struct daemon *daemon, struct handle *handle, struct refusal *why);

/* Both answer `request`, now or later. */
void reading_serve(struct handle *handle, fuse_req_t request, size_t size, off_t offset,
                   bool may_block);
void reading_poll(struct handle *handle, fuse_req_t request, struct fuse_pollhandle *poll);

/* Tries the handle's blocked reads again and tells its poller, or goes on with its open. */
void reading_wake(struct handle *handle);

/* Leaves them to the kernel, which fails them or hands them to the next daemon. */
void reading_abandon(struct handle *handle);
