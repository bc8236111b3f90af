/* Processes and their identity, as the daemon's /proc shows them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { BOOT_ID_SIZE = 37 };

/* Names one process within one boot: a reused pid has another start time. */
struct process_id {
    pid_t pid;           /* 0 for no process */
    uint64_t start_time; /* clock ticks after boot */
};

static inline bool process_id_equal(struct process_id a, struct process_id b)
{
    return a.pid == b.pid && a.start_time == b.start_time;
}

struct thread_status {
    pid_t pid;    /* of the process that the thread is part of */
    pid_t parent; /* of that process; 0 if it has none in our pid namespace */
    uid_t real_uid, effective_uid, filesystem_uid;
    bool in_our_pid_namespace;
};

/* Returns 0, -ESRCH if there is no such thread, or another negative errno. */
int thread_status_read(pid_t thread, struct thread_status *status);

struct group_list {
    size_t count;
    gid_t *ids;
};

/* The same, with its supplementary groups. `groups` must be empty, and stays so on failure. The
 * caller frees groups->ids. */
int thread_groups_read(pid_t thread, struct thread_status *status, struct group_list *groups);

/* Returns 0, -ESRCH if there is no such process, or another negative errno. */
int process_identify(pid_t pid, struct process_id *id);

/* Returns a pidfd that the caller closes, -ESRCH if that very process is gone, or another negative
 * errno. The pidfd turns readable when the process exits. */
int process_open(struct process_id id);

/* For a process that has exited: its status as a shell gives it, or -1 if the kernel no longer
 * tells. `pidfd` is from before the exit, or -1. */
int process_exit_status(struct process_id id, int pidfd);

/* Whether the process runs in a user namespace that `uid` made, as a rootless container does. */
bool process_is_in_namespace_of(pid_t pid, uid_t uid);

/* Stands for a session's id, and is never 0. */
static inline uint32_t job_tag(const char *id)
{
    uint32_t hash = 1;
    for (; *id; id++)
        hash = (hash ^ (unsigned char)*id) * 0x1000193;
    return hash | 1U << 31;
}

/* gpufs-run marks a job with a limit that Linux has ignored since 2.4: unlike a variable, it passes
 * to every child and cannot be overwritten by a process's title. */
#define JOB_MARK_LIMIT RLIMIT_LOCKS

/* The mark of the process that waits for a detached job, and belongs to no job. */
#define REAPER_MARK (UINT64_C(1) << 61)

/* Its low half is the tag. The rest tells the session from earlier ones with that id, and from
 * those of another daemon. */
static inline uint64_t job_mark(const char *id, uint64_t key, int64_t created)
{
    uint64_t hash = ((uint64_t)created ^ key << 40) * UINT64_C(0x9e3779b97f4a7c15);
    return REAPER_MARK | hash >> 35 << 32 | job_tag(id);
}

static inline bool is_job_mark(uint64_t limit)
{
    return limit >> 61 == 1;
}

/* Gives the mark that gpufs-run has left on it, or 0. Returns 0 or a negative errno. */
int process_read_mark(pid_t pid, uint64_t *mark);

/* A process that runs now. */
struct process_row {
    struct process_id id;
    pid_t parent;
    uid_t real_uid;
    dev_t terminal; /* 0 for none */
    uint64_t mark;  /* 0 for none */
};

/* All that started at or after `since`, by pid, without zombies. It takes a while, so it belongs on
 * a worker. Returns 0 or a negative errno; the caller frees *rows either way. */
int process_table_read(uint64_t since, struct process_row **rows, size_t *count);

/* Sends the signal only to that very process, and only if it is `uid`'s: by its real uid, or by
 * its user namespace. Returns 0, -ESRCH, -EPERM or another negative errno. */
int process_signal(struct process_id id, uid_t uid, int signal);

/* gpufs-hold@.service shares a slice below this one with the service that it holds GPUs for. Only
 * root can put a unit there. */
#define SERVICES_SLICE "/gpufs.slice"

/* Gives its lines `ID:CONTROLLERS:PATH`, one for each hierarchy. Returns 0 or a negative errno. */
enum { CGROUP_FILE_SIZE = 8192 };
int process_read_cgroups(pid_t pid, char text[CGROUP_FILE_SIZE]);

/* Gives the path of its cgroup in the v2 tree. Returns 0 or a negative errno. */
int process_read_cgroup(pid_t pid, char *path, size_t size);

/* Returns 0 or a negative errno. */
int boot_id_read(char id[BOOT_ID_SIZE]);
