/* AMD cards that are split into several compute devices. */
#pragma once

#include "scan.h"

/* `gpus` are all of AMD's candidates, each with its number within its card in `partition`. Marks
 * whole cards as such, and gives partitions their `split` and their fraction of the card. */
void amd_partitions_describe(struct sysfs *sysfs, struct candidate *gpus, size_t count);
