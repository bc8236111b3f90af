/* A grant in the terms of container engines. */
#pragma once

#include "access.h"

#include <jansson.h>

/* These return 0, -ENOMEM, or -ENODEV if a node does not exist. */
int container_print_devices(const struct access *access, FILE *out, struct refusal *why);
int container_print_arguments(const struct access *access, FILE *out, struct refusal *why);
int container_print_oci(const struct access *access, FILE *out, struct refusal *why);

/* The session's CDI specification, which the caller releases. NULL when out of memory. */
json_t *container_cdi_spec(const struct access *access);
