/* The variables that make each runtime see exactly the granted GPUs. */
#pragma once

#include "access.h"

/* A runtime numbers only the devices that its process can open, so an index depends on where the
 * job runs: on the host, behind its user's fence if there is one, or with just the granted GPUs. */
enum job_place { JOB_ON_HOST, JOB_IN_CONTAINER };

/* Writes `prefix`KEY=value lines whose values never need quoting. */
void environment_print(const struct access *access, enum job_place place, const char *prefix,
                       FILE *out);

/* site_environment.c: the variables that the configuration adds */

bool site_environment_sets(const struct access *access, const char *name);

/* Where the granted GPUs have different values for one name, they are joined with commas. */
void site_environment_print(const struct access *access, const char *prefix, FILE *out);
