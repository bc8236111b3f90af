/* The variables that make each runtime see exactly the granted GPUs. */
#pragma once

#include "access.h"

/* Runtimes number only the devices that a process can open. */
enum vantage { FROM_ROOT, FROM_HOST, FROM_CONTAINER };

/* Writes `prefix`KEY=value lines whose values never need quoting. */
void environment_print(const struct access *access, enum vantage vantage, const char *prefix,
                       FILE *out);

/* Whether gpufs sets this variable to select GPUs, so that the configuration may not. */
bool environment_reserves(const char *name);
