/* What the files of gpufs-run share. Unless a comment says otherwise, a function returns 0, or
 * reports what is wrong and returns a negative errno. `env` is `KEY=value` lines, and `nodes` has
 * the path of a device node on each line, both as in a session's files of those names. */
#pragma once

#include "contrib/client/client.h"

enum exit_status {
    EXIT_NO_GPU = 75, /* EX_TEMPFAIL */
    EXIT_OWN_FAILURE = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

/* report.c: writes one line to stderr. Bytes that a terminal could obey are shown as \xNN. */
PRINTF_LIKE(1, 2) void report(const char *format, ...);

/* Reports, and yields the negative of `error`. */
#define FAIL(error, ...) (report(__VA_ARGS__), -(error))

struct options {
    enum { ACTION_RUN, ACTION_HELP, ACTION_VERSION, ACTION_SELECTORS } action;
    const char *session; /* NULL for a fresh id */
    const char *name;    /* what a fresh id starts with; NULL for the usual */
    const char *output;  /* NULL for gpufs-ID.out */
    bool no_wait, nested, contain, isolate, per_rank, detach, pin;
    unsigned reconnect_seconds;
    uint64_t share; /* the billionths of a GPU that gpus= asks for, if that is a part of one */
    /* The user's, with single blanks between them; then `command=`, `contain`, `wait`, and unless
     * per_rank `pid=self`. */
    char words[CLIENT_REQUEST_SIZE];
    char **command;
};

/* options.c. The options point into `argv`. */
extern const char options_help[];
int options_parse(char **argv, struct options *options);

/* One process of an MPI or srun job. All the ranks of a job on this host share one session. */
struct rank {
    pid_t launcher;        /* the process that started them */
    unsigned index, count; /* among them */
    unsigned gpus;         /* for each */
    /* The session's id and request, which are the same for each. */
    char session[SESSION_ID_SIZE];
    char words[CLIENT_REQUEST_SIZE];
};

/* launcher.c: sets `launcher`, `index` and `count`. */
int rank_find_launcher(struct rank *rank);

/* rank.c: sets all of it from the words that one rank was given. `name` starts the id. */
int rank_init(struct rank *rank, const char *name, const char *words);

/* Gives the rank's own part of the granted session, whose `gpus` file is `session_gpus`. The caller
 * frees *env and *nodes, also after a failure. */
int rank_read_part(const struct rank *rank, const char *session, char *session_gpus, bool isolated,
                   char **env, char **nodes);
/* Adds GPUFS_LEASE_END if the session's env has it, since no GPU's own env does. */
int rank_add_lease_end(char **env, const char *job_env);

/* join.c: prints the env of several GPUs of one model, given each one's in turn in `envs`, which is
 * cut up. An `isolated` process can open only these GPUs, so its runtimes renumber them. */
int join_envs(char *envs, const char *session, bool isolated, FILE *out);

/* isolate.c: moves the process into a mount namespace whose /dev has no GPU node but `nodes`.
 * After a failure the caller must exit. */
int isolate(const char *nodes);

/* nodes.c: copies the next path and moves *cursor past it. Returns false at the end. */
bool nodes_next(const char **cursor, char path[PATH_MAX]);
/* Fails if one that computing needs cannot be opened. With a `session`, it passes over what the
 * driver will make. */
int nodes_check(const char *nodes, const char *session);

/* pin.c: `gpus` are numbers with commas. Where it cannot pin, it says so, and the job goes on. */
void pin(const char *gpus);

/* share.c: says so if the session that asked for this share has got a whole GPU. */
void share_tell_if_whole(const char *id, uint64_t share, const char *env);

/* detach.c: returns only in the job's process. The caller's own exits with 0 once the job has
 * called detach_leave_terminal(), and else with the job's status. */
void detach_fork(const struct options *options);
/* Prints the id and turns to the output file, or exits. It does nothing the second time, or in a
 * job that is not detached. */
void detach_leave_terminal(const char *id);

/* environment.c: unsets the variables of an outer session's `env`, which is cut up. Without one,
 * unsets those that any session could have set and a new one might not replace. */
void clear_outer_env(char *env);
/* Sets the variables. The environment then points into `env`. */
int enter_session(char *env);
bool env_is_contained(const char *env);

/* exec.c: by its mark the daemon knows whose a process is, whatever that does to its environment.
 */
void set_mark(uint64_t mark);

/* Returns 0 unless exec_command() would surely fail now, and else does as that would. */
int check_program(const char *program);

/* Returns only if that fails: it then reports why, and gives an exit status. */
int exec_command(char **command);
