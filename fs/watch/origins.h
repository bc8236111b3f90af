/* The jobs of processes that bear no tag, as those do that have overwritten their environment. */
#pragma once

#include "host.h"

/* Gives each of them in `list`, a new scan of the GPU, the tag of the holder whose bound process it
 * descends from, or else the one that it had at the last scan. */
void origins_complete(const struct gpu *gpu, struct process_list *list);
