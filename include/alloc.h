/* Who holds which slot, and who is next. Time and hardware are passed in.
 *
 * A function that changes something does all of it, in the database and then in memory, or nothing.
 * It returns 0, or a negative errno with a sentence in `why`; -ENOSPC, -EIO and -ENOMEM are
 * possible everywhere. Pointers to GPUs and sessions are borrowed until the next such call. */
#pragma once

#include "config.h"
#include "process.h"
#include "readings.h"
#include "request.h"

enum {
    SESSIONS_MAX = 65536,
    SESSIONS_PER_USER_MAX = 16384,
    HISTORY_MAX = 1000000,
    DRAIN_REASON_SIZE = 256,
};

struct moment {
    int64_t boot; /* CLOCK_BOOTTIME */
    int64_t wall; /* CLOCK_REALTIME */
};

/* GPUs */

enum gpu_state { GPU_FREE, GPU_PARTIAL, GPU_FULL, GPU_BUSY, GPU_DRAINED, GPU_MISSING };

struct gpu {
    unsigned number;
    struct device device; /* as last seen */
    int inventory_index;  /* -1 while it is missing */
    bool drained;
    char drain_reason[DRAIN_REASON_SIZE]; /* an admin's bytes: escape them */

    /* From the configuration. */
    bool masked;
    unsigned configured_slots;
    const struct principals *users; /* NULL for everyone */
    const char *hsa_override;       /* the target to present; empty for its own */

    unsigned slot_count; /* becomes configured_slots whenever the GPU is empty */
    unsigned used;
    struct session *holders[SLOTS_MAX];
    int64_t held_since;       /* boot clock: when it last stopped being empty */
    struct process_list seen; /* at the last look */

    /* Private to alloc/. */
    uint64_t stamps[SLOTS_MAX]; /* the order in which the slots were granted */
    struct gpu_set same_model;
};

static inline bool gpu_is_present(const struct gpu *gpu)
{
    return gpu->inventory_index >= 0;
}

/* Sessions */

enum session_state { SESSION_QUEUED, SESSION_ACTIVE, SESSION_EXPIRED };

enum end_reason {
    END_NONE,
    END_RELEASED,
    END_EXITED,
    END_LEASE,
    END_WAIT_LIMIT,
    END_UNSATISFIABLE,
    END_REBOOT,
    END_UNDONE,
};

struct claim {
    uint16_t gpu, slot;
    uint16_t slot_count; /* of the GPU, which cannot change under the claim */
    uint32_t weight;     /* billionths of a card */
    int64_t since;       /* boot clock */
    /* The words that came with a slot write, to recognise its repetition. */
    int64_t asked_lease;
    pid_t asked_pid;
};

/* What ends a session. */
struct terms {
    int64_t lease;    /* 0 for none */
    int64_t deadline; /* boot clock, or NEVER: of the wait while queued, then of the lease */
    struct process_id process;
};

struct session {
    uint64_t key; /* rises, and is never reused */
    char id[SESSION_ID_SIZE];
    struct identity owner;
    enum session_state state;
    enum end_reason end_reason; /* set once the session is over, or only its commit is missing */
    char *request;              /* from request_format(); NULL if a slot write made the session */
    int64_t created, granted;   /* wall clock; granted is 0 while queued */
    double gpu_seconds;         /* of slots that it has given back */
    struct terms terms;
    size_t claim_count;
    struct claim *claims; /* by GPU, then slot */
    void *attachment;     /* the hooks' own */

    /* Private to alloc/. */
    struct account *account;
    struct waiter *waiter;
};

/* The session on this GPU that a process belongs to: by GPUFS_SESSION, else by its user. */
const struct session *gpu_process_session(const struct gpu *gpu, const struct gpu_process *process);

struct gpu_set session_gpus(const struct session *session);
/* Boot clock: when it took the slot that it has had longest. 0 while it is queued. */
int64_t session_held_since(const struct session *session);
/* NEVER without a lease. That of a queued session has not begun. */
int64_t session_lease_left(const struct session *session, struct moment now);
const char *session_state_name(enum session_state state);
const char *end_reason_name(enum end_reason reason);
const char *gpu_state_name(enum gpu_state state);

/* Hooks */

enum change {
    CHANGE_QUEUED,
    CHANGE_GRANTED,
    CHANGE_SLOTS,
    CHANGE_TERMS,
    CHANGE_EXPIRED,
    CHANGE_ENDED,
};

/* How the world outside follows a session. Hooks may read the allocator but not change it. */
struct alloc_hooks {
    void *context;
    /* Before the commit that makes `current` (NULL if new) into `next`. It may set
     * next->attachment, and an error refuses the change. Not called for expiry or an end. */
    int (*prepare)(void *context, const struct session *current, struct session *next,
                   struct refusal *why);
    /* The change that prepare() accepted did not happen. */
    void (*abandon)(void *context, const struct session *current, const struct session *next);
    /* After the commit. With CHANGE_ENDED the session is freed when this returns. */
    void (*changed)(void *context, const struct session *session, enum change change);
    /* Before these GPUs are granted. This one may call alloc_set_processes(). */
    void (*look)(void *context, struct gpu_set gpus);
};

/* Life of the allocator */

struct alloc;

struct alloc_setup {
    const char *state_path;
    const char *boot_id;
    bool simulated;
};

/* Opens or creates the database and loads it; its GPUs are missing until alloc_configure().
 * -EBUSY: it is in use. -EPROTO: it is newer, damaged or something else, and was left untouched. */
int alloc_open(const struct alloc_setup *setup, struct moment now, struct alloc **alloc,
               struct refusal *why);
/* Accepts NULL. Sessions stay in the database, and no hook is called. */
void alloc_close(struct alloc *alloc, struct moment now);

void alloc_set_hooks(struct alloc *alloc, const struct alloc_hooks *hooks);
/* Sets the attachment of a session that was loaded, and so never passed prepare(). */
void alloc_attach(struct alloc *alloc, uint64_t key, void *attachment);

/* Adopts hardware and rules, and borrows both until the next call that succeeds. */
int alloc_configure(struct alloc *alloc, const struct inventory *inventory,
                    const struct config *config, struct moment now, struct refusal *why);

/* A mark of the caller's that every later commit stores, and that is loaded again. Set before a
 * change, it tells the next daemon whether that change was made. */
void alloc_set_receipt(struct alloc *alloc, uint64_t receipt);
uint64_t alloc_receipt(const struct alloc *alloc);

/* Takes the list. */
void alloc_set_processes(struct alloc *alloc, unsigned number, struct process_list list);

/* Does what is due: ends leases and waits, serves the queue, syncs. Call it whenever the boot clock
 * has reached alloc_next_due(), which every change may bring forward. What cannot be written is
 * tried again a second later; the first such error is returned. */
int alloc_run(struct alloc *alloc, struct moment now, struct refusal *why);
int64_t alloc_next_due(const struct alloc *alloc);

/* Requests */

/* Who asks, for whom and when. fs/ has checked that `process` is the caller's to bind. */
struct asker {
    struct identity who;       /* the caller, or the user that an admin named */
    struct process_id process; /* what pid= stands for */
    struct moment now;
};

/* What an accepted request did, and so how to take it back. */
struct outcome {
    uint64_t session;
    enum { DID_NOTHING, DID_CREATE, DID_CLAIM, DID_SET_TERMS } effect;
    unsigned gpu, slot;
    struct terms former_terms;
};

/* The errors are those of docs/files.md. */
int alloc_request(struct alloc *alloc, const struct asker *asker, const struct request *request,
                  struct outcome *outcome, struct refusal *why);
int alloc_claim_slot(struct alloc *alloc, const struct asker *asker, const struct request *request,
                     unsigned number, unsigned slot, struct outcome *outcome, struct refusal *why);
int alloc_release_slot(struct alloc *alloc, const struct asker *asker, const char *id, unsigned gpu,
                       unsigned slot, struct refusal *why);
int alloc_release(struct alloc *alloc, const struct asker *asker, const char *id,
                  struct refusal *why);
/* A lease of 0 removes it. */
int alloc_renew(struct alloc *alloc, const struct asker *asker, uint64_t key, int64_t lease,
                struct outcome *outcome, struct refusal *why);
/* Binds to asker->process, or to none. */
int alloc_rebind(struct alloc *alloc, const struct asker *asker, uint64_t key,
                 struct outcome *outcome, struct refusal *why);
int alloc_undo(struct alloc *alloc, const struct outcome *outcome, struct moment now,
               struct refusal *why);

/* Ends the session now, or in a later alloc_run() if that cannot be written. */
void alloc_process_exited(struct alloc *alloc, uint64_t key, struct moment now);

/* For admins; the caller checks that. A NULL reason resumes. */
int alloc_drain(struct alloc *alloc, unsigned number, const char *reason, struct moment now,
                struct refusal *why);
int alloc_forget(struct alloc *alloc, unsigned number, struct moment now, struct refusal *why);

/* Looking. Those that return a pointer give NULL for what does not exist. */

/* Every GPU but the masked ones that nobody holds. */
struct gpu_set alloc_listed_gpus(const struct alloc *alloc);
/* Also finds a masked GPU. */
const struct gpu *alloc_gpu(const struct alloc *alloc, unsigned number);
enum gpu_state alloc_gpu_state(const struct alloc *alloc, const struct gpu *gpu);
/* Those with room that a waiter keeps from later requests; the busy ones that a waiter wants. */
struct gpu_set alloc_held_back_gpus(const struct alloc *alloc);
struct gpu_set alloc_awaited_busy_gpus(const struct alloc *alloc);
/* A stranger is a process that makes its GPU busy. */
bool alloc_is_stranger(const struct alloc *alloc, const struct gpu *gpu,
                       const struct gpu_process *process);
const struct gpu_process *alloc_first_stranger(const struct alloc *alloc, const struct gpu *gpu);

size_t alloc_session_count(const struct alloc *alloc);
const struct session *alloc_session(const struct alloc *alloc, uint64_t key);
const struct session *alloc_session_named(const struct alloc *alloc, const char *id);
/* The oldest session whose key is above `key`. Queued ones come in the queue's order. */
const struct session *alloc_session_after(const struct alloc *alloc, uint64_t key);

/* What a queued session waits for, in words. */
const char *alloc_waits_for(const struct session *session);

#define FOR_EACH_SESSION(session, alloc)                                                           \
    for (const struct session *session = alloc_session_after(alloc, 0); (session);                 \
         (session) = alloc_session_after(alloc, (session)->key))

/* Past use. Both functions return 0, -EIO or -ENOMEM. */

struct past_session {
    char id[SESSION_ID_SIZE];
    uid_t uid;
    char request[REQUEST_TEXT_SIZE]; /* empty if a slot write made it */
    char gpus[GPU_LIST_SIZE];
    int64_t created, granted, ended;
    double gpu_seconds;
    char reason[24];
};

/* Gives the next `limit` ended sessions after number *last, oldest first, and moves *last on. */
typedef void past_session_fn(void *context, const struct past_session *session);
int alloc_history(const struct alloc *alloc, uint64_t *last, unsigned limit, past_session_fn *take,
                  void *context);

struct monthly_use {
    int month; /* as 202612, in UTC */
    uid_t uid;
    double gpu_seconds;
};

/* By month and user, with live sessions up to now. The caller frees *rows. */
int alloc_usage(const struct alloc *alloc, struct moment now, struct monthly_use **rows,
                size_t *count);
