/* The command line of gpufs-run. */
#pragma once

#include "client.h"

struct options {
    enum { ACTION_RUN, ACTION_HELP, ACTION_VERSION } action;
    const char *session; /* NULL for a fresh id */
    bool no_wait;
    bool nested;
    bool isolate;
    bool per_rank;
    unsigned reconnect_seconds;
    char words[CLIENT_REQUEST_SIZE]; /* the user's, then ours; unbound if per_rank */
    char **command;
};

extern const char options_help[];

/* Returns 0, or reports what is wrong and returns a negative errno. Pointers lead into `argv`. */
int options_parse(char **argv, struct options *options);
