/* A copy of each open file's state, in memory that outlives the daemon. Descriptors outlive it too,
 * and their credentials and answers must come from their open, not from whoever uses them next.
 * Every function accepts a NULL store, which is that of a mount that cannot be handed over. */
#pragma once

#include "handle.h"

/* Takes `fd`, the store of an earlier daemon, or -1. If that cannot be used, the store starts empty
 * and its descriptors will get ESTALE. Returns NULL if none can be made. */
struct handle_store *handle_store_open(int fd);
void handle_store_close(struct handle_store *store);

/* The descriptor of a store that was made here and so must be handed to systemd, else -1. */
int handle_store_new_fd(const struct handle_store *store);

/* Opens the earlier daemon's handles again, and wakes those that were being polled. */
void handle_store_restore(struct handle_store *store, struct daemon *daemon, int fuse_fd);

/* Call it before the answer that tells a caller of the change. */
void handle_store_save(struct handle_store *store, struct handle *handle);
void handle_store_forget(struct handle_store *store, const struct handle *handle);
