/* One real file for each active session, for container engines. */
#pragma once

#include "alloc.h"

struct cdi {
    const struct host *host;
    const char *folder; /* empty for none, and then these do nothing */
};

/* A grant whose file cannot be written is refused with -ENOSPC, -EIO or -ENOMEM. */
struct effect cdi_effect(struct cdi *cdi);

/* Creates the folder, writes every file anew and clears our leftovers. It goes on after an error,
 * and returns one of them. */
int cdi_rebuild(const struct cdi *cdi, struct refusal *why);
