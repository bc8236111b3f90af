/* The hook's two runs for each start of a container. Both return 0 or a negative errno. */
#pragma once

#include "refusal.h"

#include <jansson.h>

/* Allocates what the configuration's annotation asks for, and adds the GPUs and the second run to
 * it. A refusal is a success too: it leaves a configuration that no runtime starts.
 * The session ends unless stage_bind follows within `start_seconds`. */
int stage_precreate(json_t *spec, unsigned start_seconds);

/* Moves the session from its keeper to the process in the runtime's state. `keeper` and `gpus` are
 * the session's `pid` and `gpus` as the first run left them; any difference is -ESTALE. */
int stage_bind(const json_t *state, const char *keeper, const char *gpus, struct refusal *why);
