/* Reading the database into an empty allocator. */
#pragma once

#include "alloc/state.h"

/* Returns 0, -ENOMEM, -EIO, or -EPROTO for rows that contradict each other. A new database leaves
 * host.boot_id empty. On failure the allocator is fit only for freeing. */
int load_state(struct alloc *alloc);
