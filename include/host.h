/* The host as the allocator knows it: GPUs, sessions, the queue and the calendar, as plain data.
 * Everybody may read it; only alloc/ changes it. Pointers into it last until the next change. */
#pragma once

#include "config.h"
#include "heap.h"
#include "process.h"
#include "readings.h"
#include "request.h"

#include <math.h>
#include <sys/queue.h>

enum { DRAIN_REASON_SIZE = 256, SESSIONS_MAX = 65536, SESSIONS_PER_USER_MAX = 16384 };

/* GPUs */

enum gpu_state { GPU_FREE, GPU_PARTIAL, GPU_FULL, GPU_BUSY, GPU_DRAINED, GPU_MISSING, GPU_FAILED };

struct gpu {
    unsigned number;
    struct device device; /* as last seen */
    int inventory_index;  /* -1 while it is missing */
    bool drained;
    char drain_reason[DRAIN_REASON_SIZE]; /* an admin's bytes: escape them */
    struct gpu_set same_model;

    /* From the configuration. */
    bool masked, divides_compute;
    unsigned configured_slots;
    const struct principals *users; /* NULL for everyone */
    const char *hsa_override;       /* the target to present; empty for its own */

    unsigned slot_count; /* becomes configured_slots whenever the GPU is empty */
    unsigned used;
    struct session *holders[SLOTS_MAX];
    uint64_t serials[SLOTS_MAX]; /* the host numbers its grants of slots: a later one is higher */
    int64_t held_since;          /* boot clock: when it last stopped being empty */

    /* From the last scan. */
    struct process_list seen;
    struct condition condition;

    /* Bytes that follow from it; see alloc/model/memory.c. */
    uint64_t lost_memory;      /* that its free slots should have, but that is in use */
    uint64_t clutter;          /* what a new job would find there beside the holders' shares */
    uint64_t ownerless_memory; /* in use by no listed process since before its holders came */
    /* The causes of `lost_memory`, which are valid only while there is some. */
    uint64_t outside_memory;      /* of no session */
    uint64_t stray_memory;        /* the same without a desktop's, or 0 if that is little */
    uint64_t overfill[SLOTS_MAX]; /* beyond a holder's part, by its first slot */
};

/* Fills in the fields of `gpu` that come from the configuration; they point into both. */
void rules_apply(const struct config *config, struct gpu *gpu);

/* Sessions */

enum session_state {
    SESSION_QUEUED,
    SESSION_ACTIVE,
    SESSION_EXPIRED,
    SESSION_STOPPING,
    SESSION_STATE_COUNT
};

enum end_reason {
    END_NONE,
    END_RELEASED,
    END_EXITED,
    END_LEASE,
    END_WAIT_LIMIT,
    END_UNSATISFIABLE,
    END_REBOOT,
    END_UNDONE,
    /* From here on, a job is stopped first. */
    END_CANCELLED,
    END_OVERRUN,
    END_IDLE,
    END_OVER_MEMORY,
    END_REASON_COUNT,
};

/* One slot in the hands of a session. */
struct claim {
    uint16_t gpu, slot;
    uint16_t slot_count; /* of the GPU, which cannot change under the claim */
    uint32_t weight;     /* billionths of a card */
    int64_t since;       /* boot clock */
    /* The words that came with a slot write, to recognise its repetition. */
    int64_t asked_lease;
    pid_t asked_pid;
};

/* What the bound process is to the job, and so whether stopping the job may signal it. The database
 * stores these numbers. */
enum binding {
    BOUND_TO_JOB,
    BOUND_TO_LAUNCHER, /* by ancestor= */
    BOUND_UNTOLD,      /* either: it is waited for, and never signalled */
};

/* What `history` is to say of a job. */
struct job_record {
    char command[COMMAND_SIZE]; /* a user's bytes: escape them. Empty if unknown */
    int exit_status;            /* as a shell gives it, or -1 */
    double utilization_percent, memory_peak_bytes; /* NAN if unknown */
};

/* clang-format off */
#define UNKNOWN_JOB {"", -1, NAN, NAN}
/* clang-format on */

/* What ends a session by itself. Its owner may change them. */
struct terms {
    int64_t lease;       /* its length; 0 for none */
    int64_t lease_until; /* boot clock; NEVER without a lease, and until the grant */
    struct process_id process;
    enum binding binding;
    uint32_t revision; /* rises with each change by the owner; not stored */
};

/* What a job has to do with cgroups. It is settled with the request. */
struct enclosure {
    /* The inode of the cgroup that holds the session after its bound process has exited, or 0. */
    uint64_t cgroup;
    bool owns_cgroup;  /* no neighbour is in there, so stopping the job may signal all of it */
    bool is_contained; /* in that cgroup, or else in scopes that are made for it */
    bool was_moved;    /* its bound process has arrived in its scope */
};

/* What one user holds. It exists while they have a session. */
struct account {
    uid_t uid;
    size_t sessions, waiters;
    uint64_t used; /* billionths of a card */
};

struct session {
    uint64_t key; /* rises, and is never reused */
    char id[SESSION_ID_SIZE];
    struct identity owner;
    struct account *account;
    enum session_state state;
    enum end_reason end_reason;  /* set once it is over, also if that could not be written yet */
    enum end_reason stop_reason; /* set once it is cancelled */
    int64_t kill_at;             /* boot clock; NEVER until its job has had SIGTERM */
    struct job_record job;
    char *request;            /* from request_format(); NULL if a slot write made the session */
    bool is_registered;       /* false until its first change is made */
    int64_t created, granted; /* wall clock; granted is 0 while queued */
    double gpu_seconds;       /* of slots that it has given back */
    int64_t wait_until;       /* boot clock; NEVER without a limit, and after the grant */
    int64_t retry_at;         /* boot clock: a grant that failed is not tried again before */
    uint64_t owed;            /* the commit that must be synced for its grant to last */
    struct terms terms;
    struct enclosure enclosure;
    size_t claim_count;
    struct claim *claims;  /* by GPU, then slot */
    struct waiter *waiter; /* while it is queued */
    void *attachment;      /* for the allocator's caller */
    struct heap_entry due; /* among the host's deadlines, if it has one */
};

/* The queue */

/* What is known of a demand until hardware, rules or a drain change. */
struct plan {
    uint64_t generation;        /* the host's, when the plan was made */
    struct gpu_set possible;    /* GPUs that could serve it; empty if the host never can */
    struct gpu_set serviceable; /* the same without suspended GPUs */
    uint64_t least_cost;        /* towards a quota */
};

/* Where a cohort stands, as the scheduler last decided. Neither this nor a hold is stored, so a
 * restart resets them. */
struct standing {
    struct plan plan;
    bool is_impossible;
    uint64_t budget;       /* what was left of the quota when `wanted` was found */
    struct gpu_set wanted; /* the GPUs that could serve it, and that the budget pays for */

    /* A spell is a time in which `wanted` is not empty. Every member begins a hold with it. */
    uint64_t spell;
    int64_t spell_start, hold_back;

    /* No member's hold ends before this time, and none lapsed before this serial. */
    int64_t next_lapse;
    uint64_t oldest_lapse;
};

/* The waiters of one user that ask for the same. What is true of one is true of those behind it, so
 * the scheduler's work grows with the number of cohorts, and not with the length of a sweep. */
struct cohort {
    TAILQ_ENTRY(cohort) link;
    struct account *account;
    struct demand demand;
    struct identity who;
    size_t references; /* its members, and one that is only proposed */
    TAILQ_HEAD(, waiter) members;
    struct standing standing;
};

/* See hold_back in docs/scheduling.md. */
struct hold {
    uint64_t spell; /* in a later spell of its cohort, only `lapses` still counts */
    uint64_t lapses;
    bool has_lapsed;
    int64_t until;
    uint64_t serial_at_lapse; /* the slots with higher serials went to jobs that passed it */
};

struct waiter {
    TAILQ_ENTRY(waiter) link, cohort_link;
    struct session *session;
    struct cohort *cohort;
    struct hold hold;
};

/* The calendar. Its times are on the boot clock. */

/* GPUs that are held back for a waiter. No later request gets a slot of them while it is there. */
struct booking {
    uint64_t session;
    struct gpu_set gpus;
    int64_t until;     /* when the hold lapses; the queue is due by then */
    bool is_postponed; /* the waiter fits, but its grant could not be written */
};

struct calendar {
    struct gpu_set booked; /* the GPUs of all bookings */
    struct gpu_set wanted; /* the GPUs that some waiter could use */
    /* When the scheduler must next go through the queue. It may be early, never late. */
    int64_t queue_due;
    size_t count;
    struct booking bookings[GPU_MAX]; /* in the queue's order; a GPU is in at most one */
};

/* The host */

struct host {
    const struct inventory *inventory;
    const struct config *config;
    uint64_t generation; /* rises when hardware, rules, a drain or a failure change */
    uint64_t findings;   /* rises when what is found on a GPU could change a grant */

    struct gpu *gpus[GPU_MAX]; /* by number; NULL where there is none */
    struct gpu_set known;      /* also masked and missing ones */
    struct gpu_set offered;    /* present and not masked */
    struct gpu_set expected;   /* those, and the missing ones that are likely to come back */
    struct gpu_set suspended;  /* drained, failed, missing, or on the card of a held missing GPU */
    struct gpu_set busy;       /* with a foreign process on it */
    struct gpu_set cluttered;  /* with clutter and a free slot */
    uint64_t last_serial;

    uint64_t last_key;
    size_t session_count, waiter_count, cohort_count;
    void *by_key, *by_id, *accounts, *by_demand; /* tsearch() trees; the last is of cohorts */
    TAILQ_HEAD(, waiter) queue;
    TAILQ_HEAD(, cohort) cohorts;
    struct heap deadlines;
    struct calendar calendar;

    /* The commits that must survive a power cut are numbered. These are the last that was made, and
     * the last that is known to be on the disk. */
    uint64_t owed, synced;
};

/* Reading it. Those that return a pointer give NULL for what does not exist. */

static inline bool gpu_is_present(const struct gpu *gpu)
{
    return gpu->inventory_index >= 0;
}

static inline bool gpu_has_failed(const struct gpu *gpu)
{
    return gpu->condition.health.state == HEALTH_FAILED;
}

/* Whether its driver has answered with an error, which need not mean that it has failed. */
static inline bool gpu_has_fault(const struct gpu *gpu)
{
    return *gpu->condition.health.cause != '\0';
}

/* The holder, if this is the first of all its slots. So going through the slots meets each once. */
static inline const struct session *gpu_first_slot_holder(const struct gpu *gpu, unsigned slot)
{
    const struct session *holder = gpu->holders[slot];
    return holder && holder->claims->gpu == gpu->number && holder->claims->slot == slot ? holder
                                                                                        : NULL;
}

/* Every GPU but the masked ones that nobody holds. */
struct gpu_set host_listed_gpus(const struct host *host);
/* Those with a free slot that the calendar keeps from later requests. */
struct gpu_set host_held_back_gpus(const struct host *host);
enum gpu_state host_gpu_state(const struct host *host, const struct gpu *gpu);
const char *gpu_state_name(enum gpu_state state);

/* Whether CUDA is sure to give an NVIDIA GPU its index. `openable` has the GPUs that the job can
 * open, and is NULL if that is all of the host's cards. */
bool host_vouches_for_index(const struct host *host, const struct gpu *gpu,
                            const struct gpu_set *openable);

/* How many generations a process is below the session's job, or SIZE_MAX if it is not. */
size_t session_distance_to(const struct session *session, const struct origin *origin);
/* The session on this GPU that a process belongs to: by its tag, and without one by its user. */
const struct session *gpu_process_session(const struct gpu *gpu, const struct gpu_process *process);
/* A foreign process belongs to no session on its GPU, and has enough memory to make it busy. */
bool host_is_foreign(const struct host *host, const struct gpu *gpu,
                     const struct gpu_process *process);
const struct gpu_process *host_first_foreign(const struct host *host, const struct gpu *gpu);

struct session *host_session(const struct host *host, uint64_t key);
struct session *host_session_named(const struct host *host, const char *id);
/* Whether some session's id is longer than this one, and starts with it. */
bool host_has_longer_id(const struct host *host, const char *id);
/* The oldest session whose key is above `key`. */
struct session *host_session_after(const struct host *host, uint64_t key);

/* Oldest first. */
#define FOR_EACH_SESSION(session, host)                                                            \
    for (struct session *session = host_session_after(host, 0); (session);                         \
         (session) = host_session_after(host, (session)->key))

/* In the order in which they will be served. */
#define FOR_EACH_WAITER(name, host)                                                                \
    for (const struct waiter *name = TAILQ_FIRST(&(host)->queue); (name);                          \
         (name) = TAILQ_NEXT(name, link))

/* Whether something runs that the session ends with, and that cancelling it must stop first. */
static inline bool session_has_job(const struct session *session)
{
    return session->terms.process.pid != 0;
}

struct gpu_set session_gpus(const struct session *session);
/* Boot clock: when it took the slot that it has had longest. 0 while it is queued. */
int64_t session_held_since(const struct session *session);
/* NEVER without a lease. That of a queued session has not begun. */
int64_t session_lease_left(const struct session *session, struct moment now);
const char *session_state_name(enum session_state state);
const char *end_reason_name(enum end_reason reason);
/* Words that follow "waits for". */
const char *waiter_waits_for(const struct host *host, const struct waiter *waiter);
