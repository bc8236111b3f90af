/* The jobs of processes that bear no tag, as those do that have overwritten their environment. */
#pragma once

#include "monitor.h"

/* Gives each of them in `list`, a new scan of the GPU, the tag of the holder whose bound process it
 * descends from, or else the one that it had at the last scan, or else that of the session which
 * contains it. */
void origins_complete(const struct monitor *monitor, const struct gpu *gpu,
                      struct process_list *list);
