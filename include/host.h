/* The host as the allocator knows it: GPUs, sessions, the queue and the calendar, as plain data.
 * Everybody may read it. Only alloc/ changes it, except a session's `attachment`, and its `job`
 * through alloc_job_record(). Pointers into it last until the next change. */
#pragma once

#include "config.h"
#include "heap.h"
#include "process.h"
#include "queue.h"
#include "readings.h"
#include "request.h"

#include <math.h>
#include <sys/queue.h>

enum { DRAIN_REASON_SIZE = 256, SESSIONS_MAX = 65536, SESSIONS_PER_USER_MAX = 16384 };
enum { RESERVATIONS_MAX = 100, RESERVATIONS_PER_USER_MAX = 25, NESTING_MAX = 8 };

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
    int64_t idle;                /* for how long it had done no work, when it was last read */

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
    SESSION_RESERVED,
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
    END_PREEMPTED,
    END_REASON_COUNT,
};

/* One slot in the hands of a session. */
struct claim {
    uint16_t gpu, slot;
    uint16_t slot_count; /* of the GPU, which cannot change under the claim */
    uint32_t cost;       /* towards a quota, in billionths of a card */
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

/* A figure over time. NAN stands for unknown. */
struct time_series {
    double now, average, peak;
    double seconds; /* that the average covers */
};

/* What is known of a job, for `stats` and `history`. */
struct job_record {
    char command[COMMAND_SIZE];     /* a user's bytes: escape them. Empty if unknown */
    int exit_status;                /* as a shell gives it, or -1 */
    struct time_series memory;      /* of its processes, on all its GPUs */
    struct time_series utilization; /* the mean of its GPUs */
    int64_t idle; /* for how long none of them had done any work, at the last sample */
};

/* clang-format off */
#define UNKNOWN_SERIES {NAN, NAN, NAN, 0}
#define UNKNOWN_JOB {"", -1, UNKNOWN_SERIES, UNKNOWN_SERIES, 0}
/* clang-format on */

/* What ends a session by itself. Its owner may change them. */
struct terms {
    int64_t lease;       /* its length; 0 for none */
    int64_t lease_until; /* boot clock; NEVER without a lease, and until the grant */
    struct process_id process;
    enum binding binding;
    bool is_cut; /* it asked for no lease, and has one that ends at a reservation */
    /* The key of a waiter that this session passed, or 0. While that one waits, the lease cannot be
     * renewed beyond `passed_until`, on the boot clock. */
    uint64_t passed;
    int64_t passed_until;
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

/* The times that start= and until= named, on the wall clock; 0 for none. */
struct period {
    int64_t start, until;
    struct gpu_set gpus; /* that are reserved for it; after its grant, those that it still lacks */
    bool is_maintenance; /* an admin's reservation for themselves */
};

/* Waiters that keep their order among themselves: one user's of one priority, or those inside one
 * session. A reservation has a line to itself. */
struct line {
    TAILQ_ENTRY(line) link;                  /* among the host's, while anybody stands in it */
    TAILQ_HEAD(cohort_list, cohort) cohorts; /* by the age of their first members */
};

/* A session's place in the host's lists, which copies of the session must not use. */
struct links {
    struct heap_entry due;            /* among the deadlines, if it has one */
    TAILQ_ENTRY(session) holder;      /* among the holders of its level, once it is granted */
    TAILQ_ENTRY(session) reservation; /* until a reservation is granted */
    TAILQ_ENTRY(session) inside;      /* among all that are in its outer session */
    TAILQ_HEAD(session_list, session) inner, inner_holders;
    struct line own_line, inner_line;
};

/* What a user has had of the host. All of it is in cards, and as of `at` on the boot clock. */
struct past_use {
    int64_t at;
    double average; /* that they held, over about the last week */
    double credit;  /* hours of their share that they did not get, or below 0 got beyond it */
};

enum { HABITS = 12, RUNS_REMEMBERED = 5 };

/* How long a user's last jobs of one kind ran. */
struct habit {
    uint16_t kind, count;
    float seconds[RUNS_REMEMBERED]; /* the latest first */
};

/* One user. It exists while they have a session, or anything is remembered of them. */
struct account {
    uid_t uid;
    LIST_ENTRY(account) link;
    size_t sessions, waiters;
    bool contends;   /* with another user, for a GPU that both wait for and could take */
    uint64_t used;   /* billionths of a card, without filler */
    uint64_t filled; /* the same for filler */
    double weight;
    struct line lines[PRIORITY_LOW + 1]; /* by priority */

    struct past_use past, stored;
    double share_clock;          /* the host's at past.at */
    struct habit habits[HABITS]; /* the last used first */
    int64_t distrusted_until;    /* boot clock: a job went before others, and outlived its lease */
};

static inline bool account_is_waiting(const struct account *account)
{
    return !TAILQ_EMPTY(&account->lines[PRIORITY_NORMAL].cohorts);
}

struct session {
    uint64_t key; /* rises, and is never reused */
    char id[SESSION_ID_SIZE];
    struct identity owner;
    struct account *account;
    enum session_state state;
    enum end_reason end_reason;  /* set once it is over, also if that could not be written yet */
    enum end_reason stop_reason; /* set once it is cancelled */
    enum end_reason closing;     /* set if it is over but for the sessions inside it */
    /* Boot clock; NEVER until it is stopping. Its grace runs from then, and anew from SIGTERM. */
    int64_t kill_at;
    bool has_had_sigterm;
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
    struct period period;
    enum priority priority;
    uint16_t kind;         /* jobs of one user and kind are expected to run alike */
    struct session *outer; /* that it takes its slots out of, or NULL */
    size_t claim_count;
    struct claim *claims;  /* by GPU, then slot */
    struct waiter *waiter; /* until it is granted; in the queue only while it is queued */
    void *attachment;      /* for the allocator's caller */
    struct links links;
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
    TAILQ_HEAD(waiter_list, waiter) queue;       /* oldest first */
    struct session_list holders;      /* except those inside another session; by their grant */
    struct session_list reservations; /* by their start */
    size_t filler_count, reservation_count;

    LIST_HEAD(, account) account_list;
    size_t waiting_accounts;    /* those with a waiter of normal priority */
    size_t contending_accounts; /* those that contend; and their sums */
    double contending_weight;
    uint64_t contending_use;
    /* The card hours that a contending user of weight 1 was entitled to, up to a boot clock time.
     */
    double share_clock;
    int64_t share_clock_at;
    TAILQ_HEAD(, line) lines;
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
#define FOR_EACH_SESSION(name, host)                                                               \
    for (struct session *name = host_session_after(host, 0); (name);                               \
         (name) = host_session_after(host, (name)->key))

/* The holders of one level: those inside `outer`, or the others if that is NULL. */
static inline struct session *host_first_holder(const struct host *host,
                                                const struct session *outer)
{
    return TAILQ_FIRST(outer ? &outer->links.inner_holders : &host->holders);
}

#define FOR_EACH_HOLDER_IN(name, host, outer)                                                      \
    for (struct session *name = host_first_holder(host, outer); (name);                            \
         (name) = TAILQ_NEXT(name, links.holder))

/* The holder after this one, at any depth within `outer`, or on the host if that is NULL. */
struct session *session_next_within(const struct session *outer, const struct session *holder);

#define FOR_EACH_HOLDER(name, host)                                                                \
    for (struct session *name = host_first_holder(host, NULL); (name);                             \
         (name) = session_next_within(NULL, name))

#define FOR_EACH_RESERVATION(name, host)                                                           \
    for (struct session *name = TAILQ_FIRST(&(host)->reservations); (name);                        \
         (name) = TAILQ_NEXT(name, links.reservation))

#define FOR_EACH_LINE(name, host)                                                                  \
    for (const struct line *name = TAILQ_FIRST(&(host)->lines); (name);                            \
         (name) = TAILQ_NEXT(name, link))

#define FOR_EACH_COHORT_IN(name, line)                                                             \
    for (struct cohort *name = TAILQ_FIRST(&(line)->cohorts); (name);                              \
         (name) = TAILQ_NEXT(name, link))

/* Two loops, so `break` does not leave it. */
#define FOR_EACH_COHORT(name, host)                                                                \
    FOR_EACH_LINE(name##_line, host)                                                               \
        FOR_EACH_COHORT_IN(name, name##_line)

static inline struct session *cohort_first(const struct cohort *cohort)
{
    return TAILQ_FIRST(&cohort->members)->session;
}

/* Oldest first. */
#define FOR_EACH_WAITER(name, host)                                                                \
    for (const struct waiter *name = TAILQ_FIRST(&(host)->queue); (name);                          \
         (name) = TAILQ_NEXT(name, link))

/* Whether something runs that the session ends with, and that cancelling it must stop first. */
static inline bool session_has_job(const struct session *session)
{
    return session->terms.process.pid != 0;
}

/* Whether a cancel must wait for a job, or for sessions inside it, before the slots are free. */
static inline bool session_takes_time_to_stop(const struct session *session)
{
    return session_has_job(session) || !TAILQ_EMPTY(&session->links.inner);
}

/* Whether it has been cancelled, or is over. */
static inline bool session_is_going(const struct session *session)
{
    return session->stop_reason || session->end_reason;
}

/* Whether it has yet to be granted, and so has no slots. */
static inline bool session_is_pending(const struct session *session)
{
    return session->state == SESSION_QUEUED || session->state == SESSION_RESERVED;
}

static inline bool reservation_is_waiting_to_begin(const struct session *session)
{
    return session->state == SESSION_RESERVED && !session->end_reason && !session->closing;
}

static inline bool session_is_filler(const struct session *session)
{
    return session->priority == PRIORITY_LOW;
}

/* Whether `session` is `outer`, or lies inside it. Accepts NULL for the former. */
static inline bool session_is_within(const struct session *session, const struct session *outer)
{
    while (session && session != outer)
        session = session->outer;
    return session != NULL;
}

/* The holder of its slots as the host sees them. */
static inline const struct session *session_outermost(const struct session *session)
{
    while (session && session->outer)
        session = session->outer;
    return session;
}

struct gpu_set session_gpus(const struct session *session);
unsigned session_slots_on(const struct session *session, unsigned gpu);
/* Boot clock: when it took the slot that it has had longest. 0 while it is queued. */
int64_t session_held_since(const struct session *session);
/* NEVER without a lease. That of a queued session has not begun. An outer one counts too. */
int64_t session_lease_left(const struct session *session, struct moment now);
/* Of a holder and the sessions that it is inside, the one whose lease ends first. */
const struct session *session_first_to_expire(const struct session *session);
/* That one's end on the wall clock, cut to a whole second. It must have a lease. */
int64_t session_lease_end(const struct session *session, struct moment now);
const char *session_state_name(enum session_state state);
const char *end_reason_name(enum end_reason reason);
/* END_REASON_COUNT if there is no such name. */
enum end_reason end_reason_named(const char *name);

enum { WAITS_FOR_SIZE = DRAIN_REASON_SIZE + 64 };

/* Words that follow "waits for". They are a constant, or else `text`, which may then have an
 * admin's bytes: escape them. */
const char *waiter_waits_for(const struct host *host, const struct waiter *waiter,
                             char text[WAITS_FOR_SIZE]);
