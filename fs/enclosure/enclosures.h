/* Jobs that have to do with cgroups: those that are contained, and those whose session lasts while
 * a cgroup has a process. docs/reference/sessions.md has the rules.
 *
 * A contained job is moved into a scope after its grant is committed, and fenced there. Until then
 * nobody is told of the grant. Scopes and fences are the kernel's and systemd's to keep, and the
 * next daemon finds them by their names. */
#pragma once

#include "fs/session/cgroups.h"
#include "fs/session/exits.h"
#include "systemd.h"

enum { FAILURES_KEPT = 64 };

struct enclosures {
    /* The caller sets these. */
    struct runner *runner;
    struct exits *exits;
    void *context;
    /* A process of the session has been contained, or with `failure` could not be. */
    void (*on_arrival)(void *context, const struct session *session, const struct refusal *failure);

    struct cgroups tree; /* its mount is empty until it is needed */
    bool can_fence;      /* it has been tried */
    void *by_key;        /* a tsearch() tree of struct enclosed_job */
    LIST_HEAD(, enclosed_job) all;
    LIST_HEAD(, job_cgroup) placed; /* whose cgroup is known, newest first */
    LIST_HEAD(, job_cgroup) moving;
    struct systemd systemd;
    sd_event_source *move_timer;
    struct failed_move {
        char id[SESSION_ID_SIZE];
        int error;
        struct refusal why;
    } failures[FAILURES_KEPT]; /* for the writes that outlast their sessions */
    size_t failure_count;
};

/* After the GPUs are known, and before the trackers start. Takes up the sessions that were loaded.
 * Returns 0 or a refusal. enclosures_done() is due either way, after the workers are gone. */
int enclosures_start(struct enclosures *enclosures, struct refusal *why);
void enclosures_done(struct enclosures *enclosures);

/* List it after files_effect(). Effects are followed last to first, so a move begins before readers
 * hear of the grant. */
struct effect enclosures_effect(struct enclosures *enclosures);

/* Renews the fences, since a GPU may have other nodes now. */
void enclosures_follow_hardware(struct enclosures *enclosures);

/* job_cgroups.c */

/* The contained session whose fence the thread is behind, or NULL. */
const struct session *enclosures_session_of(const struct enclosures *enclosures, pid_t thread);

/* The processes in a session's cgroups, whether or not they are its own. A user can make any number
 * of cgroups below those, so cgroup_scan_take() belongs on a worker. */
struct cgroup_scan {
    struct cgroups tree;
    uint64_t inode; /* of the one that holds the session, or 0 */
    char *names;    /* as for argz_next() */
    size_t size;
    struct pid_list processes;
    int error; /* 0 or a negative errno */
};

void cgroup_scan_init(struct cgroup_scan *scan, const struct enclosures *enclosures,
                      const struct session *session);
void cgroup_scan_take(struct cgroup_scan *scan);
void cgroup_scan_done(struct cgroup_scan *scan);

/* choosing.c */

/* Whether jobs can be contained here. Returns 0 or a refusal. */
int containment_check(struct refusal *why);

struct writer {
    pid_t thread;
    bool can_read; /* the answer, through its descriptor */
};

/* Sets asker->enclosure for a request whose process is known.
 * Returns 0, a refusal, or -EAGAIN if a session has to end first. */
int enclosure_choose(struct enclosures *enclosures, const struct request *request,
                     const struct writer *writer, struct asker *asker, struct refusal *why);

/* Whether the session may be bound to this process instead, or to none. Returns 0 or a refusal. */
int enclosure_allows_rebinding(const struct enclosures *enclosures, const struct session *session,
                               struct process_id process, struct refusal *why);

/* moving.c */

/* Whether the job may start. A session that is bound to a launcher contains those who ask for it:
 * `thread`, which must be `uid`'s, or with 0 all who have asked. Returns 0, also while the session
 * is queued; -EAGAIN until `on_arrival` is called; or the refusal. */
int enclosure_await(struct enclosures *enclosures, const struct session *session, pid_t thread,
                    uid_t uid, struct refusal *why);

/* Returns why a session is gone that enclosure_await() was waiting for. */
int enclosure_recall_failure(const struct enclosures *enclosures, const char *id,
                             struct refusal *why);

/* ending.c */

/* For the exit of a process that was watched for the session. Returns whether it has an enclosure,
 * which then decides when it ends. */
bool enclosure_takes_exit(struct enclosures *enclosures, uint64_t key);
