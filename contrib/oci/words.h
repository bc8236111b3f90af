/* What an annotation may ask for. */
#pragma once

#include "refusal.h"

#include <jansson.h>
#include <stdbool.h>

#define REQUEST_ANNOTATION "gpufs.request"

/* Returns 0 if the annotation is safe as the words of one request, else -EINVAL or -EPERM.
 * Its author is unknown, so it must not gain from a hook that runs `as_root`. */
int words_check(const json_t *annotation, const char *root, bool as_root, struct refusal *why);
