/* Finding the host's GPUs. NVIDIA and Intel GPUs are queried, which can be slow and can hang with
 * them. One that sleeps is left asleep, and keeps the facts that it last reported. */
#pragma once

#include "inventory.h"

#include <sys/types.h>

/* Receives one sentence about a device that was left out or is only partly known. */
typedef void probe_warning_fn(const char *sentence);

/* Both return 0 and an inventory that the caller frees with inventory_free(), or -ENOMEM.
 * A host without GPUs gives an empty inventory, and an unreadable device hides no other.
 * probe_host() fails with -EMFILE or -ENFILE too, rather than miss a GPU for want of a descriptor.
 * `count` is at most GPU_MAX. */
int probe_host(probe_warning_fn *warn, struct inventory **inventory);
int probe_simulate(size_t count, struct inventory **inventory);

/* A sentence if this is a platform whose GPUs gpufs cannot serve, else NULL. */
const char *probe_unserved_platform(void);

/* Accepts NULL. */
void inventory_free(struct inventory *inventory);

/* The number that a device node has, or will have once it is created; 0 if that is not known. */
dev_t probe_node_number(const char *path);
