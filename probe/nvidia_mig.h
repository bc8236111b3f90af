/* NVIDIA cards that are split into MIG instances. */
#pragma once

#include "nvidia_card.h"
#include "scan.h"

/* If the candidate at `position` is split, leaves it out and adds one for each instance. */
void nvidia_mig_split(struct scan *scan, size_t position, const struct nvidia_card *card);

/* Changes when an instance is made or destroyed. It asks no card. */
uint64_t nvidia_mig_generation(void);
