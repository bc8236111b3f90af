/* The order in which ROCm counts GPUs: KFD's, among those whose render node it can open. */
#pragma once

#include "scan.h"

/* `gpus` are all of AMD's candidates, in KFD order. Sets the runtime index of each that is not
 * left out. */
void amd_order_assign(struct scan *scan, struct candidate *gpus, size_t count);
