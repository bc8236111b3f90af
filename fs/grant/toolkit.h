/* The libraries of NVIDIA's driver, which a container needs besides the nodes. NVIDIA's container
 * toolkit lists them in its CDI file, among the edits that are common to all its devices. */
#pragma once

#include "refusal.h"

#include <jansson.h>

/* Starts as zeros. */
struct toolkit {
    bool logs;        /* the caller may set this, to have each new trouble logged */
    uint64_t stamp;   /* of the files when they were read, and of which of `needed` existed */
    json_t *needed;   /* the host's paths that the files name */
    const char *path; /* of the file in use, or NULL */
    /* Arrays in CDI's terms, whose items have the keys that it demands; NULL without a file. */
    json_t *env, *mounts, *hooks;
    struct refusal trouble; /* why a file was passed over; empty if none was */
};

/* Reads the files unless the stamp is unchanged, which takes no memory. One that names a library
 * or a hook that is gone is passed over, since no container could start with it. Returns 0 or
 * -ENOMEM. */
int toolkit_refresh(struct toolkit *toolkit);
void toolkit_done(struct toolkit *toolkit);
