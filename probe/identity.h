/* Names for devices that stay with the hardware. */
#pragma once

#include "scan.h"

/* Settles every candidate's `card`, `id` and `uuid`. The candidates are in PCI and partition
 * order. */
void identity_assign(struct scan *scan);
