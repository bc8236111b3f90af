/* A layer under SQLite that fails calls, and knows what a power cut would leave of a database. */
#pragma once

#include "fault.h"
#include "image.h"

/* Governs every call that opens, deletes, reads, writes, sizes, syncs, maps or locks a file. */
extern struct fault *const disk_fault;

/* Puts `image` at `path`, as synced, and from now on follows that database. */
void disk_load(const char *path, const struct image *image);

/* Each file as it was at its last sync. */
const struct image *disk_synced(void);
