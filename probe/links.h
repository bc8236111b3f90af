/* How devices are connected. */
#pragma once

#include "scan.h"

/* Fills the count x count matrix `links`. */
void links_describe(const struct candidate *gpus, size_t count, struct link *links);
