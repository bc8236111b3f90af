/* Each user's recent refusals, for the `errors` file. */
#pragma once

#include "basics.h"

#include <sys/types.h>

enum { REFUSALS_PER_USER = 64, REFUSAL_USERS_MAX = 256 };

struct refusals;

/* NULL when out of memory. */
struct refusals *refusals_new(void);
/* Accepts NULL. */
void refusals_free(struct refusals *refusals);

/* `id` may be empty. Past a limit the oldest entry goes; without memory the new one is lost. */
void refusals_add(struct refusals *refusals, uid_t uid, const char *id, const char *sentence);

void refusals_print(const struct refusals *refusals, uid_t uid, FILE *out);
