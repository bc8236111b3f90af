/* The libraries of NVIDIA's driver, which a container needs besides the nodes. NVIDIA's container
 * toolkit lists them in its CDI file, among the edits that are common to all its devices. */
#pragma once

#include "refusal.h"

#include <jansson.h>

/* Starts as zeros. */
struct toolkit {
    uint64_t stamp;   /* of the files, when they were read */
    const char *path; /* of the file in use, or NULL */
    /* Arrays in CDI's terms, whose items have the keys that it demands; NULL without a file. */
    json_t *env, *mounts, *hooks;
    struct refusal trouble; /* why a file was passed over; empty if none was */
};

/* Reads the files unless they are unchanged, which takes no memory. Returns 0 or -ENOMEM. */
int toolkit_refresh(struct toolkit *toolkit);
void toolkit_done(struct toolkit *toolkit);
