/* One rank's part of a session that all the ranks of a job on this host share. Each function
 * returns 0, or reports what is wrong and returns a negative errno. */
#pragma once

#include "client.h"
#include "launcher.h"

struct rank {
    struct place place;
    unsigned gpus; /* for each rank */
    /* The request, which every rank of the job on this host arrives at. */
    char session[CLIENT_ID_SIZE];
    char words[CLIENT_REQUEST_SIZE];
};

/* `words` describe one rank, and have single blanks between them. */
int rank_init(struct rank *rank, const char *words);

/* Gives the rank's `KEY=value` lines and its device nodes, once the request is granted. The caller
 * frees both, also after a failure. */
int rank_read_part(const struct rank *rank, const struct client_request *request, bool isolated,
                   char **env, char **nodes);
