/* Giving a container its GPUs: what gpufs-oci-hook and gpufs-runc share. Errors are negative errno
 * values. */
#pragma once

#include "contrib/client/client.h"

#include <jansson.h>

#define REQUEST_ANNOTATION "gpufs.request"
#define REQUEST_VARIABLE "GPUFS_REQUEST"

/* request.c: finding the request, in any letter case. `words` starts empty, and stays so if there
 * is none. The errors are those of words_read(). */

/* Also refuses the other annotations that begin with `gpufs.`. */
int request_from_annotation(const json_t *spec, char words[CLIENT_REQUEST_SIZE],
                            struct refusal *why);
int request_from_variable(const json_t *spec, char words[CLIENT_REQUEST_SIZE], struct refusal *why);

/* Refuses annotations that look like parts of a request that podman 4 has split at its commas. */
int request_check_whole(const json_t *spec, struct refusal *why);

/* words.c: what a container may ask for. Its author is unknown, so it must gain nothing from a
 * program that runs as root. */

/* Copies a string that is safe as the words of one request. `name` tells the user where it came
 * from. Returns 0, -EINVAL or -EPERM. */
int words_read(const json_t *text, const char *name, char words[CLIENT_REQUEST_SIZE],
               struct refusal *why);

/* Refuses words with which root could get a GPU that is kept for certain users. */
int words_check_for_root(const char *words, struct refusal *why);

/* Removes each word of this name, and returns whether there was one. */
bool words_remove(char *words, const char *name);

/* keeper.c: the process that a session is bound to until its container has one.
 *
 * The engine itself will not do, since an API service outlives a failed start. Nor will a lease,
 * which would outlast an engine that exits. A keeper exits with the process that it watches, when
 * the session has been rebound or has ended, or at its time limit, whichever comes first. */
struct keeper {
    pid_t pid;
    int socket; /* the caller closes it; unless keeper_confirm came first, the keeper then exits */
};

/* The caller closes it. */
int open_pidfd(pid_t pid);

/* Forks a keeper. `watched` is a pidfd. */
int keeper_start(struct keeper *keeper, int watched, const char *id, unsigned limit_seconds);

/* Lets it outlive the caller, and starts its time limit. */
int keeper_confirm(const struct keeper *keeper);

/* Makes the caller the keeper of a session that is bound to it, for at most that long. Returns
 * whether it is still needed then. `watched` may be -1. */
bool keeper_keep(int watched, const char *id, unsigned limit_seconds);

/* Returns the pid of the keeper that the session is bound to, or 0 if there is none or the session
 * is another user's. */
pid_t keeper_of_session(const char *id);

/* Binds the session to this process. */
int keeper_hand_over(const char *id, pid_t pid);

/* start.c: one start of a container. The session is made for a keeper, and moves to the container's
 * first process when the runtime runs this program again, as a hook. */
struct start {
    char session[SESSION_ID_SIZE];
    bool is_named;    /* the session's id is not the container's */
    bool resumes;     /* GPUs that a keeper holds under this id are meant for this start */
    int watched;      /* a pidfd: the start has failed if that process exits first */
    unsigned seconds; /* or if it takes longer than this */
    char words[CLIENT_REQUEST_SIZE];
    void (*on_queued)(const char *session); /* may be NULL */
};

/* Refuses a container that has GPUs already. */
int start_check(const json_t *spec, struct refusal *why);

/* Starts the keeper, and waits until it has the GPUs. The errors are client_allocate()'s. The
 * caller closes the keeper's socket, also after an error. */
int start_allocate(const struct start *start, const json_t *spec, struct keeper *keeper,
                   struct refusal *why);

/* Reads a file of the session, which the caller frees. -ENODEV if a GPU or a node is missing. */
int start_read(const struct start *start, const char *name, char **text, struct refusal *why);

/* Allocates, and adds the GPUs and the hook to the configuration. *fragment is the session's
 * oci.json, which the caller releases, also after an error. */
int start_grant(const struct start *start, json_t *spec, json_t **fragment, struct refusal *why);

/* The hook's run, with the runtime's state on standard input. `arguments` are those after `bind`,
 * and end with NULL. -ESTALE if the session is no longer as start_grant() left it. */
int start_bind(char *const *arguments, struct refusal *why);

/* spec.c: a container's OCI configuration. Changes fail only with -ENOMEM. */

/* Finds the id of podman's container, or returns -ENOENT. */
int spec_find_id(const json_t *spec, char id[SESSION_ID_SIZE]);

/* The request's word `command=` for its program, or "" if it has none. */
void spec_describe_command(const json_t *spec, char word[COMMAND_WORD_SIZE]);

/* Returns a path through which the container has GPUs already, which `spec` owns, or NULL. */
const char *spec_find_gpu_path(const json_t *spec);

/* Whether its device cgroup would let it open a GPU's node that it makes itself. */
bool spec_allows_gpus(const json_t *spec);

/* These merge a session's oci.json, whose variables, nodes and mounts replace those of the same
 * name: the first all but the driver's libraries, and the second those. */
int spec_add_access(json_t *spec, const json_t *fragment, bool rootless);
int spec_add_libraries(json_t *spec, const json_t *fragment);

/* Makes the hook the first that the runtime runs at that stage. Takes it; it may be NULL. */
int spec_add_hook(json_t *spec, const char *stage, json_t *hook);

/* Makes the runtime fail at that stage, with the sentence in its message. */
int spec_add_refusal(json_t *spec, const char *stage, const char *sentence);

/* Joins the two into one line of plain ASCII, which an engine may show. Returns `line`. */
const char *sentence_for_engine(const char *prefix, const char *sentence,
                                char line[CLIENT_SENTENCE_SIZE]);

/* document.c: JSON in and out, with every number intact. */

/* These return an object that the caller owns, or NULL. A number that jansson would refuse or
 * change becomes a string that document_write restores. */
json_t *document_parse(const char *text);
json_t *document_read(FILE *in);
json_t *document_load(const char *path);

/* `flags` are jansson's. */
int document_write(const json_t *document, size_t flags, FILE *out);

/* Replaces the file in one step, and keeps its owner and mode. A new one gets mode 0644. */
int document_save(const json_t *document, size_t flags, const char *path);

/* A path is keys with dots between them. What is not there is NULL, or as a text "". */
json_t *document_find(const json_t *object, const char *path);
const char *document_text(const json_t *object, const char *path);

/* Puts `empty` there, which it takes, unless something is there. Returns that, or NULL. */
json_t *document_make(json_t *object, const char *path, json_t *empty);
