/* A change to one session that is yet to be made. Building one changes nothing. */
#pragma once

#include "alloc.h"

struct change {
    enum change_kind kind;
    struct session *session; /* as it is */
    struct session next;     /* as it is to be */
    struct session before;   /* as it was, once the change is made */
    /* For the change's maker to free: a new array if the change was not made, else the old one. */
    struct claim *claims_to_free;
    bool is_automatic; /* nobody asked for it, so it is made also while the disk fails */
    bool was_refused;  /* before the commit */
};

/* One that leaves the session as it is, for the caller to edit `next`. */
struct change change_of(struct session *session, enum change_kind kind);
struct change change_to_end(struct session *session, enum end_reason reason);
/* For a holder. It becomes `stopping`, or ends if there is nothing to stop. */
struct change change_to_stop(struct session *session, enum end_reason reason, int64_t kill_at);

/* Gives `next` an array of claims of its own, with room for `more`. Returns 0 or -ENOMEM. */
int change_copy_claims(struct change *change, size_t more);

/* A renewal or a new process can also end the state `expired`, or begin it. */
void change_set_terms(struct change *change, struct terms terms, struct moment now);

/* Marks `next` as granted now, and starts the lease that it asked for. */
void change_grant(struct change *change, const struct config *config, struct moment now);

/* What comes with slots that others have a claim to later on. Times are on the boot clock. */
struct lease_limits {
    int64_t cut_at;  /* a reservation's start, or NEVER */
    uint64_t passed; /* as in struct terms, or 0 */
    int64_t passed_until;
};

void change_limit_lease(struct change *change, const struct lease_limits *limits,
                        struct moment now);

/* What a write to a slot does: takes it, unless the session has it, and sets the terms that the
 * request names. Returns 0 or -ENOMEM. */
int change_take_slot(struct change *change, const struct config *config, const struct asker *asker,
                     const struct request *request, const struct gpu *gpu, unsigned slot);
