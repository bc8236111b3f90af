/* What can run on a GPU, for its `runtimes` file and for --check. */
#pragma once

#include "inventory.h"
#include "runtimes.h"

#include <stdio.h>

/* Writes `key value` lines, each after `indent`. No runtime drives a simulated GPU. */
void print_runtimes(FILE *out, const char *indent, const struct device *device, bool simulated,
                    const struct installed_runtimes *installed);
