/* A copy of what the reports show, so that another thread can print it while the host moves on.
 * Copying holds the loop for as long as it takes, so leave all computing to the printing. */
#pragma once

#include "fs/session/tracker.h"
#include "fs/users/names.h"

struct gpu_slot {
    uint16_t gpu, slot;
};

struct session_copy {
    uint64_t key;
    const char *id;
    const char *request;   /* as it was asked, or empty; see session_copy_request() */
    const char *command;   /* a user's bytes, or empty */
    const char *waits_for; /* empty unless it is queued; it may have an admin's bytes */
    const char *outer;     /* the id of the session that it is inside, or empty */
    int64_t created, granted;
    int64_t start; /* as forecast_start() gives it */
    enum priority priority;
    int64_t lease_left; /* NEVER without a lease */
    uid_t uid;
    pid_t pid;
    enum session_state state;
    bool has_outlived_kill; /* its job is still there, well after its grace */
    unsigned position;      /* in the queue, from 1; or 0 */
    const struct held *held;
};

/* What only a session with slots has, or with a reservation. For a waiter it is empty and unknown.
 */
struct held {
    struct period period;
    int64_t lease_end; /* wall clock; 0 without a lease */
    struct job_record job;
    double gpu_seconds; /* up to now */
    bool is_over_memory;
    size_t count;
    struct gpu_slot slots[];
};

struct process_copy {
    struct gpu_process process;
    char session[SESSION_ID_SIZE]; /* that it belongs to, or empty */
    uid_t user;                    /* that session's owner, or else its own */
    bool is_foreign;
};

/* Users and @groups, as the configuration has them. None stands for everybody. */
struct allowed {
    size_t count;
    const char **names;
};

struct gpu_copy {
    unsigned number;
    struct device device;
    enum gpu_state state;
    struct health health;
    struct allowed allowed;
    uint64_t memory_in_the_way; /* bytes that its free slots lack, if a waiter could use them */
    char drain_reason[DRAIN_REASON_SIZE];
    struct activity activity;
    int64_t held_since;
    unsigned slot_count, used;
    const struct session_copy **holders; /* by slot, after snapshot_link() */
    bool knows_processes;
    size_t process_count;
    struct process_copy *processes;
};

/* A user who holds or waits. */
struct user_copy {
    uid_t uid;
    size_t waiter_count, holder_count;
    const struct session_copy **waiters; /* in the queue's order */
    const struct session_copy **holders;
};

enum snapshot_scope { COPY_NOTHING, COPY_WAITERS, COPY_CALENDAR, COPY_ALL };

struct snapshot {
    struct moment now;
    const char *state_path; /* for past use, which is read from there */
    bool is_simulated, has_hardware;
    struct allowed allowed;
    struct gpu_set held_back;
    size_t gpu_count;
    struct gpu_copy *gpus; /* the listed ones */
    size_t waiter_count, session_count;
    struct session_copy *sessions;      /* the waiters first, in the queue's order */
    const struct session_copy **by_age; /* the same, oldest first, after snapshot_link() */
    size_t user_count;
    struct user_copy *users; /* after snapshot_link(): by their next waiter, then the others */

    struct name_list names;
    struct block *blocks; /* which hold all of the above */
};

#define FOR_EACH_GPU_COPY(gpu, snapshot)                                                           \
    for (const struct gpu_copy *gpu = (snapshot)->gpus;                                            \
         (gpu) < (snapshot)->gpus + (snapshot)->gpu_count; (gpu)++)

#define FOR_EACH_USER_COPY(user, snapshot)                                                         \
    for (const struct user_copy *user = (snapshot)->users;                                         \
         (user) < (snapshot)->users + (snapshot)->user_count; (user)++)

/* Both return 0 or -ENOMEM. snapshot_done() is due either way. Only the first is for the loop. */
int snapshot_take(struct snapshot *snapshot, const struct monitor *monitor,
                  enum snapshot_scope scope);
int snapshot_link(struct snapshot *snapshot);
void snapshot_done(struct snapshot *snapshot);

/* It borrows the session's texts and `cause`, and has nothing of its slots, nor its position. */
struct session_copy session_copy_of(const struct host *host, const struct forecast *forecast,
                                    const struct session *session, struct moment now,
                                    char cause[WAITS_FOR_SIZE]);
/* A waiter's request has its lease and its process as they are now. The result may be `text`. */
const char *session_copy_request(const struct session_copy *session, char text[REQUEST_TEXT_SIZE]);
struct gpu_set session_copy_gpus(const struct session_copy *session);
/* For a waiter. A reservation waits only from its start. */
int64_t session_copy_wait(const struct session_copy *session, struct moment now);
/* The bytes that the user's processes and jobs have there, or NAN. */
double gpu_copy_memory_of(const struct gpu_copy *gpu, uid_t uid);
unsigned gpu_copy_filler_slots(const struct gpu_copy *gpu);
bool gpu_copy_is_in_maintenance(const struct gpu_copy *gpu);
