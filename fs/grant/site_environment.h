/* The extra variables that the configuration gives to GPUs. */
#pragma once

#include "access.h"

bool site_environment_sets(const struct access *access, const char *name);

/* Where the granted GPUs have different values for one name, they are joined with commas. */
void site_environment_print(const struct access *access, const char *prefix, FILE *out);
