/* Reading and changing a container's OCI configuration. Changes return 0 or -ENOMEM. */
#pragma once

#include "contrib/run/client.h"

#include <jansson.h>

/* Returns 0, or -ENOENT if the configuration does not tell. */
int spec_find_id(const json_t *spec, char id[CLIENT_ID_SIZE]);

/* Returns a path through which the container has GPUs already, which `spec` owns, or NULL. */
const char *spec_find_gpu_path(const json_t *spec);

/* Merges a session's oci.json, whose variables and nodes replace those of the same name. */
int spec_add_access(json_t *spec, const json_t *fragment, bool rootless);

/* Makes the hook the first that the runtime runs at createRuntime. Takes it; it may be NULL. */
int spec_add_hook(json_t *spec, json_t *hook);

/* Makes the runtime refuse the container, with the sentence in its message. */
int spec_add_refusal(json_t *spec, const char *sentence);
