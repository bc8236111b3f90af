/* What the files of gpufs-runc share. Errors are negative errno values. */
#pragma once

#include "contrib/oci/oci.h"

#define NOT_STARTED "not started yet: "

/* `create` leaves these annotations for the later verbs, which get them back from `runc state`. */
/* The variables and groups, as in oci.json; and as `replaced`, the container's own values. */
#define ACCESS_NOTE "gpufs.access"
/* The session's id and the words of a container that waits. */
#define WAITING_NOTE "gpufs.waiting"

/* call.c: runc's command line, and runc itself. */

struct call {
    char **argv;
    int verb_at;
    const char *verb, *container; /* "" for none */
    char **signal;                /* its place in argv, or NULL */
};

struct call call_parse(int argc, char **argv);

/* The value of `--NAME`, or of its one-letter form `brief`, which may be NULL; or NULL. */
const char *call_option(const struct call *call, const char *name, const char *brief);

/* Becomes that runtime, with the same arguments. Returns only an error. */
int call_pass_to(const struct call *call, const char *runtime, struct refusal *why);

/* What `runc state` says of the container, which the caller releases; or NULL. */
json_t *call_ask_state(const struct call *call);

/* An annotation in that state, which owns it; or NULL. */
const char *state_note(const json_t *state, const char *name);

/* Tells the sentence where the engine looks for runc's errors. */
void call_report(const struct call *call, const char *sentence);

/* docker.c: what Docker knows of a container and does not put into its configuration. */

struct docker_facts {
    char name[SESSION_ID_SIZE]; /* empty if unknown */
    bool has_policy;            /* for restarts */
    bool is_restart;            /* it has a restart policy, and has run before */
    bool will_restart;          /* Docker will start it again if it fails now */
};

/* All is empty under another engine. */
struct docker_facts docker_read_facts(const json_t *spec, const char *container);

/* create.c: gives the bundle its GPUs if it asks for any, and becomes the runtime. Returns only an
 * error. */
int create_container(const struct call *call, struct refusal *why);

/* exec.c: a further process in a container. */

/* At `create`. `own_env` is what the container had before the fragment. Fails only with -ENOMEM. */
int exec_prepare(json_t *spec, const json_t *fragment, const json_t *own_env);

/* Becomes the runtime. Returns only an error. */
int exec_in_container(const struct call *call, struct refusal *why);

/* waiting.c: a container with a restart policy that has to wait for its GPUs.
 *
 * Docker never tries a refused restart again, and while `create` blocks it cannot stop the
 * container or finish its own start. So such a container is created without GPUs, and `start` does
 * not start it: Docker takes runc's idle first process for the job. Once the GPUs are granted that
 * process is killed, and the restart finds them waiting. */

/* At `create`. Fails only with -ENOMEM. */
int waiting_prepare(json_t *spec, const struct start *start);

/* Says why on standard error, which is the container's, and so shows in `docker logs`. */
void waiting_tell(const char *sentence);

/* At `start`: leaves a process behind that waits. `state` is runc's, and has WAITING_NOTE. */
int waiting_begin(const json_t *state, struct refusal *why);

/* register.c: changes Docker's configuration, and prints what it did. */
enum registration { REGISTER_PLAIN, REGISTER_DEFAULT, REGISTER_UNDO };
int register_runtime(const char *path, enum registration kind, struct refusal *why);
