/* What the files of this folder share. Functions that take `why` return 0 or a refusal. */
#pragma once

#include "alloc/model/model.h"
#include "alloc/schedule/schedule.h"
#include "alloc/store/store.h"

struct alloc {
    struct host host;
    struct store store;
    struct alloc_hooks hooks;

    /* Of the scheduler's passes since it last had nothing to do. */
    unsigned failed_passes, failed_commits;
    int64_t deadlines_retry_at;

    struct forecast forecast;
    int64_t forecast_expires;     /* boot clock */
    uint64_t forecast_generation; /* the host's */

    /* For the last durable change of the sessions whose ids have each hash, also ended ones. */
    uint64_t owed_by_id[256];
};

/* apply.c */

/* The only way that a session's state, slots or terms change (a cancel or an exit only marks it):
 * all the decisions in one transaction, or none of them. Only an expiry holds even then. A new
 * session becomes the host's on success, and ended ones are freed. */
int apply(struct alloc *alloc, struct decisions *decisions, struct moment now, struct refusal *why);
/* For a change that is its owner's to make, and so needs no scheduler. Frees claims_to_free. */
int apply_one(struct alloc *alloc, struct change change, struct moment now, struct refusal *why);

/* For a request that succeeds because an earlier one has done the same: it too must wait until that
 * is durable. Returns 0 or -EINPROGRESS. */
int apply_nothing(struct alloc *alloc, const char *id, struct refusal *why);

/* Remembers the commit that such a request must wait for. */
void apply_note_owed(struct alloc *alloc, const char *id, uint64_t owed);

/* run.c */

/* Has the scheduler decide, on fresh scans of the GPUs that matter. The caller ends with
 * decisions_done(), also on failure. */
int decide_after_scans(struct alloc *alloc, const struct pass_input *view, struct moment now,
                       struct decisions *decisions, struct refusal *why);

/* amend.c */

/* Notes the session's terms as they are before a request changes them. */
struct outcome outcome_for(const struct session *session, enum outcome_effect effect);

/* admit.c: whether a request is allowed at all */

/* Whether the asker may change this session. */
int admit_change(const struct session *session, const struct asker *asker, struct refusal *why);
/* The same for a change that goes on with the session, which must then not be over already. */
int admit_continuation(const struct session *session, const struct asker *asker,
                       struct refusal *why);
/* `session` is the one that has the request's id, or NULL. */
int admit_request(const struct host *host, const struct session *session, const struct asker *asker,
                  const struct request *request, struct refusal *why);
int admit_user(const struct config *config, const struct identity *who, struct refusal *why);
int admit_lease(const struct config *config, int64_t lease, struct refusal *why);
/* Whether this GPU could ever be granted to someone who names it. */
int admit_named_gpu(const struct host *host, unsigned number, const struct identity *who,
                    struct refusal *why);

/* For a new session of `allocate`. It also finds the times that the request names. */
int admit_new_request(const struct host *host, const struct asker *asker,
                      const struct request *request, struct period *period, struct refusal *why);
int admit_priority(const struct asker *asker, enum priority priority, struct refusal *why);
/* Whether a holder may go on for as long as `next` says, despite reservations and those it passed.
 */
int admit_renewal(const struct host *host, const struct session *session,
                  const struct session *next, struct moment now, struct refusal *why);
/* The same for the reservations alone, and also if its lease is no longer than before. */
int admit_before_reservations(const struct host *host, const struct session *session,
                              const struct session *next, struct moment now, struct refusal *why);

/* times.c */

enum { LOCAL_TIME_SIZE = 32 };

/* The times that the request names, as of `now` on the wall clock. */
int period_resolve(const struct request *request, int64_t now, struct period *period,
                   struct refusal *why);
/* In a form that start= takes. Returns `text`. */
const char *format_local_time(int64_t wall, char text[LOCAL_TIME_SIZE]);

/* explain.c */

/* Always a refusal: why the scheduler turned this arrival down. */
int explain_refusal(const struct host *host, const struct arrival *arrival, struct refusal *why);
