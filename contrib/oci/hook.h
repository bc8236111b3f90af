/* What the files of gpufs-oci-hook share. Errors are negative errno values. */
#pragma once

#include "contrib/client/client.h"

#include <jansson.h>

#define REQUEST_ANNOTATION "gpufs.request"

/* stages.c: the hook's two runs for each start of a container. */

/* Allocates what the configuration's annotation asks for, and adds the GPUs and the second run to
 * it. A refusal is a success too: it leaves a configuration that no runtime starts.
 * The session ends unless stage_bind follows within `start_seconds`. */
int stage_precreate(json_t *spec, unsigned start_seconds);

/* Moves the session from its keeper to the process in the runtime's state. `keeper` and `gpus` are
 * the session's `pid` and `gpus` as the first run left them; any difference is -ESTALE. */
int stage_bind(const json_t *state, const char *keeper, const char *gpus, struct refusal *why);

/* annotation.c: returns 0 if the annotation is safe as the words of one request, else -EINVAL or
 * -EPERM. Its author is unknown, so it must gain nothing from a hook that runs `as_root`. */
int annotation_check(const json_t *annotation, bool as_root, struct refusal *why);

/* keeper.c: the process that a session is bound to until its container has one.
 *
 * The engine itself will not do, since an API service outlives a failed start. Nor will a lease,
 * which would outlast an engine that exits. A keeper exits with the engine, when the session has
 * been rebound or has ended, or at its time limit, whichever comes first. */
struct keeper {
    pid_t pid;
    int socket; /* the caller closes it; unless keeper_confirm came first, the keeper then exits */
};

/* Forks a keeper. The caller's parent must be the engine. */
int keeper_start(struct keeper *keeper, const char *id, unsigned limit_seconds);

/* Lets it outlive the caller, and starts its time limit. */
int keeper_confirm(const struct keeper *keeper);

/* Returns the pid of the keeper that the session is bound to, or 0 if there is none. */
pid_t keeper_of_session(const char *id);

/* spec.c: a container's OCI configuration. Changes fail only with -ENOMEM. */

/* Finds the container's id, or returns -ENOENT. */
int spec_find_id(const json_t *spec, char id[SESSION_ID_SIZE]);

/* Returns a path through which the container has GPUs already, which `spec` owns, or NULL. */
const char *spec_find_gpu_path(const json_t *spec);

/* Merges a session's oci.json, whose variables and nodes replace those of the same name. */
int spec_add_access(json_t *spec, const json_t *fragment, bool rootless);

/* Makes the hook the first that the runtime runs at createRuntime. Takes it; it may be NULL. */
int spec_add_hook(json_t *spec, json_t *hook);

/* Makes the runtime refuse the container, with the sentence in its message. */
int spec_add_refusal(json_t *spec, const char *sentence);

/* document.c: JSON in and out, with every number intact. These two return an object that the caller
 * owns, or NULL. An integer too long for jansson becomes a string that document_write restores. */
json_t *document_parse(const char *text);
json_t *document_read(FILE *in);
int document_write(const json_t *document, FILE *out);
