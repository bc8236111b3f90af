/* The host in memory: changing it, and what follows from it (rules, guesses, ranks). Nothing here
 * grants or stores. */
#pragma once

#include "host.h"

/* A waiter keeps its owner's groups, to be judged again when the rules change. */
enum { WAITER_GROUPS_MAX = 256 };

/* How many different requests of one line a pass weighs, so that its work has a bound. */
enum { LINE_DEPTH = 16 };

/* gpus.c */

/* A missing GPU that the host does not know yet. */
struct gpu gpu_blank(unsigned number);
/* Takes `gpu`, from malloc(). */
void gpu_insert(struct host *host, struct gpu *gpu);
void gpu_delete(struct host *host, unsigned number);
/* Derives the sets of GPUs anew, after hardware, rules or a drain changed. */
void gpus_refresh(struct host *host);
/* Takes the list. */
void gpu_take_scan(struct host *host, struct gpu *gpu, struct process_list list,
                   const struct condition *condition);
/* For a session that is inside no other. */
void gpu_occupy(struct host *host, struct session *session, const struct claim *claim);
void gpu_vacate(struct host *host, struct session *session, const struct claim *claim);
/* Those that have a free slot. */
struct gpu_set gpus_with_room(const struct host *host, struct gpu_set among);

/* What one slot counts towards a quota, in billionths of a card. */
uint32_t gpu_slot_cost(const struct gpu *gpu);
/* A claim of this slot from now on. It has no cost if the session pays nothing for it. */
struct claim gpu_make_claim(const struct gpu *gpu, unsigned slot, const struct session *session,
                            struct moment now);
bool host_ignores(const struct host *host, const struct gpu_process *process);
/* Whether it is made for computing, unlike a display card or the usual integrated graphics. */
bool is_accelerator(const struct device *device);
/* The held GPU that is missing from this one's card, or NULL. */
const struct gpu *gpu_missing_sibling(const struct host *host, const struct gpu *gpu);

/* memory.c */

/* Derives the GPU's figures of memory anew, from the last scan and the holders. */
void gpu_account_memory(const struct host *host, struct gpu *gpu);
/* The bytes that are really free, and promised to nobody, while `room` of its slots are and the
 * grants after `last_serial` are gone. `roughly` overlooks what a desktop or the system has. */
uint64_t gpu_free_memory(const struct gpu *gpu, unsigned room, uint64_t last_serial, bool roughly);

/* sessions.c */

/* A session with its account, which is not registered yet. It copies `request`, which may be
 * NULL. Returns NULL when out of memory. */
struct session *session_new(struct host *host, const char *id, uid_t uid, const char *request);
/* For one that is not registered. Accepts NULL. */
void session_free(struct host *host, struct session *session);

/* Lets it be found by key and id. Returns 0 or -ENOMEM. */
int session_register(struct host *host, struct session *session);
void session_unregister(struct host *host, struct session *session);

/* Brings the host's lists, slots and accounts in step with a session that was `former` until now.
 * One that `ends` is left in none of them. */
void session_update_lists(struct host *host, const struct session *former, struct session *session,
                          bool ends);

/* Has it come up when its wait or its lease ends, or at once if it is over. */
void session_note_deadline(struct host *host, struct session *session);
/* From now on it gets nothing more, and the scheduler ends it as soon as that can be written. */
void session_mark_over(struct host *host, struct session *session, enum end_reason reason);
/* The same if nothing runs yet. Otherwise the scheduler will make it `stopping`. */
void session_mark_cancelled(struct host *host, struct session *session, enum end_reason reason);
/* NEVER if no session has one. */
int64_t host_next_deadline(const struct host *host);

/* NULL if the session does not hold that slot. */
struct claim *session_claim(const struct session *session, unsigned gpu, unsigned slot);
/* The session directly inside that has this slot, or NULL. */
const struct session *session_inner_holder(const struct session *outer, unsigned gpu,
                                           unsigned slot);
/* Whether it is over, and has slots that those inside it do not use. */
bool session_has_slots_to_spare(const struct session *session);
void session_sort_claims(struct session *session);
/* Billionths of a card. */
uint64_t session_cost(const struct session *session);
/* The lease that it would get if it were granted now; 0 for none. */
int64_t session_lease_wanted(const struct session *session, struct moment now);

/* accounts.c */

/* NULL for a user of whom nothing is known. */
struct account *account_find(const struct host *host, uid_t uid);
/* Makes it if need be. NULL when out of memory. */
struct account *account_get(struct host *host, uid_t uid);
/* Frees it, unless it has a session or something to remember. */
void account_put(struct host *host, struct account *account);
/* What is left of its quota, or NO_QUOTA. */
uint64_t account_budget(const struct host *host, const struct account *account);
/* Whether its jobs can be relied on to end with their leases. */
bool account_is_trusted(const struct host *host, const struct account *account, int64_t now);
void accounts_free(struct host *host);

/* Its past use as of that time on the boot clock. */
struct past_use account_past(const struct host *host, const struct account *account, int64_t now);
/* To be called before anything about the account changes. */
void account_settle(struct host *host, struct account *account, int64_t now);
/* When its first waiter of normal priority comes, or its last goes. It contends until found not to.
 */
void account_set_waiting(struct host *host, struct account *account, bool is_waiting);
/* After the queue or its standings have changed. */
void accounts_find_contenders(struct host *host, int64_t now);
/* After the configuration has changed. */
void accounts_reweigh(struct host *host, int64_t now);
/* An average of `held` cards since then, that was `average` before. */
double average_after(double average, double held, int64_t duration);

/* guess.c */

/* Jobs that end at once are more often failures than a sign of what the next will do. */
#define SHORTEST_GUESS (5 * MINUTE)

uint16_t kind_of(const struct request *request);
void account_note_run(struct account *account, uint16_t kind, int64_t duration);
/* Whether a session that ended so tells how long its kind runs. */
bool is_whole_run(enum end_reason reason);

/* How long it is expected to run. */
struct guess {
    int64_t duration;
    enum { GUESS_FROM_NOTHING, GUESS_FROM_LEASE, GUESS_FROM_RUNS } source;
};

struct guess session_guess(const struct session *session, struct moment now);
/* The time that it needs before a reservation: its lease. Without one, a waiter needs as long as
 * its past runs, since nobody may be there to see that its lease is cut. */
int64_t session_time_needed(const struct session *session, struct moment now);
/* Boot clock: when a holder is expected to be gone. */
int64_t holder_expected_end(const struct session *holder, struct guess guess, struct moment now);

/* rank.c */

/* What a user's rank follows from. */
struct contender {
    double held, weight;
    struct past_use past;
    bool is_modest; /* their first request is within their share */
};

/* What the waiting users compete for. */
struct contest {
    double cards; /* that they hold, or want and that are idle */
    double weights;
    unsigned gpus; /* that they want, whoever holds them */
    size_t modest_users;
};

struct contender contender_of(const struct host *host, const struct account *account, int64_t now);
/* In cards. */
double share_of(const struct contest *contest, const struct contender *user);
/* Whether that many more cards are within the user's share, which is rounded up if they have none.
 */
bool is_within_share(const struct contest *contest, const struct contender *user, double cards);
/* `newcomer` is about to wait for that many cards too; it may be NULL. */
struct contest contest_of(const struct host *host, const struct account *newcomer, double cards);
/* Whether the account's first waiting request is within its share. If it has none, one for
 * `otherwise` cards takes its place. */
bool account_is_modest(const struct host *host, const struct contest *contest,
                       const struct account *account, double otherwise);
/* For how long a request has waited since the last grant to an earlier one of its line, as of that
 * time on the wall clock. */
int64_t time_stuck(const struct session *session, int64_t now);
bool is_overdue(int64_t stuck, int64_t guess);
/* Lower goes first. From RANK_BEYOND_SHARE on, the guess has had no say. */
double rank_for(const struct contest *contest, const struct contender *user, int64_t guess,
                double cards, int64_t stuck);

#define RANK_BEYOND_SHARE 1e8

/* queue.c */

enum tier session_tier(const struct session *session);
struct line *session_line(struct session *session, enum priority priority);
/* A waiter that is not in the queue yet, for `session` as it is in `next`, which may be the same.
 * NULL when out of memory. */
struct waiter *waiter_new(struct host *host, struct session *session, const struct session *next,
                          const struct demand *demand);
/* For one that is not in the queue. Accepts NULL. */
void waiter_free(struct host *host, struct waiter *waiter);

void queue_join(struct host *host, struct waiter *waiter);
void queue_leave(struct host *host, struct waiter *waiter);
/* Makes a pass due that looks at every waiter and reservation. */
void queue_reconsider(struct host *host);
/* Makes a pass through the queue due, if GPUs are held back for this session. */
void queue_forget_bookings_of(struct host *host, const struct session *session);

/* Leaves out the unused bookings, which are most of its size. */
void calendar_copy(struct calendar *to, const struct calendar *from);

/* rules.c */

/* The user's quota, and what is left of it beside `used`: billionths of a card, or NO_QUOTA. */
uint64_t rules_quota(const struct config *config, uid_t uid);
double rules_weight(const struct config *config, uid_t uid);
uint64_t rules_budget(const struct config *config, uid_t uid, uint64_t used);

/* Starts a lease of that length, cut to max_lease. 0 asks for none, and gets max_lease if set. */
void rules_start_lease(const struct config *config, struct terms *terms, int64_t lease,
                       int64_t from);

bool rules_allow_user(const struct config *config, const struct identity *who);
/* An admin may name a GPU that is kept for other users, but is not placed on one. */
bool rules_allow_gpu(const struct gpu *gpu, const struct identity *who, bool named);
/* Whether membership of this group decides who may allocate, on the host or on any GPU. */
bool rules_name_group(const struct config *config, gid_t group);
