/* Sessions: finding them, and their deadlines. */
#include "model.h"

#include <search.h>

/* An element of a tsearch() tree, from what tfind() gave. */
static void *element(void *found)
{
    return found ? *(void **)found : NULL;
}

struct session *session_new(struct host *host, const char *id, uid_t uid, const char *request)
{
    struct session *session = calloc(1, sizeof(*session));
    if (!session)
        return NULL;
    SET_TEXT(session->id, id);
    session->owner.uid = uid;
    session->wait_until = session->terms.lease_until = session->kill_at = NEVER;
    session->job = (struct job_record)UNKNOWN_JOB;
    TAILQ_INIT(&session->links.inner);
    TAILQ_INIT(&session->links.inner_holders);
    session->request = request ? strdup(request) : NULL;
    session->account = account_get(host, uid);
    if (session->account)
        session->account->sessions++;
    if (session->account && (session->request || !request))
        return session;
    session_free(host, session);
    return NULL;
}

void session_free(struct host *host, struct session *session)
{
    if (!session)
        return;
    waiter_free(host, session->waiter);
    if (session->account && --session->account->sessions == 0)
        account_put(host, session->account);
    free(session->claims);
    free(session->request);
    free(session->owner.groups);
    free(session);
}

/* The tree by id holds pointers to that member, so that a bare id can be sought. */
static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

_Static_assert(offsetof(struct session, key) == 0, "the tree by key compares first members");

int session_register(struct host *host, struct session *session)
{
    if (!tsearch(session, &host->by_key, compare_leading_u64))
        return -ENOMEM;
    if (!tsearch(session->id, &host->by_id, compare_ids)) {
        tdelete(session, &host->by_key, compare_leading_u64);
        return -ENOMEM;
    }
    host->session_count++;
    return 0;
}

void session_unregister(struct host *host, struct session *session)
{
    tdelete(session, &host->by_key, compare_leading_u64);
    tdelete(session->id, &host->by_id, compare_ids);
    heap_remove(&host->deadlines, &session->links.due);
    host->session_count--;
}

struct session *host_session(const struct host *host, uint64_t key)
{
    return element(tfind(&key, &host->by_key, compare_leading_u64));
}

struct session *host_session_named(const struct host *host, const char *id)
{
    char *found = element(tfind(id, &host->by_id, compare_ids));
    return found ? OWNER_OF(found, struct session, id) : NULL;
}

/* The ids that start with a text follow it in the tree, without a gap. */
static int compare_as_prefix(const void *prefix, const void *id)
{
    int order = strncmp(prefix, id, strlen(prefix));
    return order ? order : strcmp(prefix, id) == 0;
}

bool host_has_longer_id(const struct host *host, const char *id)
{
    return tfind(id, &host->by_id, compare_as_prefix) != NULL;
}

struct successor {
    uint64_t of;
    const struct session **found;
};

/* Never finds an equal, so tfind() descends to a leaf. The last larger key on its way is the next.
 */
static int note_successor(const void *sought, const void *candidate)
{
    const struct successor *successor = sought;
    const struct session *session = candidate;
    if (session->key <= successor->of)
        return 1;
    *successor->found = session;
    return -1;
}

struct session *host_session_after(const struct host *host, uint64_t key)
{
    const struct session *found = NULL;
    tfind(&(struct successor){key, &found}, &host->by_key, note_successor);
    return (struct session *)found;
}

struct session *session_next_within(const struct session *outer, const struct session *holder)
{
    struct session *next = TAILQ_FIRST(&holder->links.inner_holders);
    for (; !next && holder != outer; holder = holder->outer)
        next = TAILQ_NEXT(holder, links.holder);
    return next;
}

static int compare_claims(const void *a, const void *b)
{
    const struct claim *first = a, *second = b;
    return COMPARE(first->gpu * SLOTS_MAX + first->slot, second->gpu * SLOTS_MAX + second->slot);
}

struct claim *session_claim(const struct session *session, unsigned gpu, unsigned slot)
{
    const struct claim sought = {.gpu = (uint16_t)gpu, .slot = (uint16_t)slot};
    if (session->claim_count == 0)
        return NULL;
    return bsearch(&sought, session->claims, session->claim_count, sizeof(sought), compare_claims);
}

const struct session *session_inner_holder(const struct session *outer, unsigned gpu, unsigned slot)
{
    const struct session *inner = TAILQ_FIRST(&outer->links.inner_holders);
    while (inner && !session_claim(inner, gpu, slot))
        inner = TAILQ_NEXT(inner, links.holder);
    return inner;
}

void session_sort_claims(struct session *session)
{
    qsort(session->claims, session->claim_count, sizeof(*session->claims), compare_claims);
}

unsigned session_slots_on(const struct session *session, unsigned gpu)
{
    unsigned slots = 0;
    for (size_t i = 0; i < session->claim_count; i++)
        slots += session->claims[i].gpu == gpu;
    return slots;
}

struct gpu_set session_gpus(const struct session *session)
{
    struct gpu_set gpus = {0};
    for (size_t i = 0; i < session->claim_count; i++)
        gpu_set_add(&gpus, session->claims[i].gpu);
    return gpus;
}

uint64_t session_cost(const struct session *session)
{
    uint64_t weight = 0;
    for (size_t i = 0; i < session->claim_count; i++)
        weight += session->claims[i].cost;
    return weight;
}

int64_t session_held_since(const struct session *session)
{
    int64_t since = session->claim_count > 0 ? NEVER : 0;
    for (size_t i = 0; i < session->claim_count; i++)
        since = MIN(since, session->claims[i].since);
    return since;
}

bool session_has_slots_to_spare(const struct session *session)
{
    size_t used = 0;
    if (!session->closing || session->end_reason)
        return false;
    FOR_EACH_HOLDER_IN(inner, NULL, session)
        used += inner->claim_count;
    return used > 0 && used < session->claim_count;
}

static int64_t deadline_of(const struct host *host, const struct session *session)
{
    if (session_has_slots_to_spare(session) || session->end_reason ||
        (session->closing && TAILQ_EMPTY(&session->links.inner)))
        return 0;
    if (session->closing && session_is_pending(session))
        return NEVER;
    if (session->state == SESSION_STOPPING)
        return NEVER;
    if (session->stop_reason)
        return 0;
    if (session->state == SESSION_EXPIRED)
        return host->config && host->config->overrun == BREACH_CANCEL ? session->terms.lease_until
                                                                      : NEVER;
    return MIN(session->wait_until, session->terms.lease_until);
}

void session_note_deadline(struct host *host, struct session *session)
{
    int64_t deadline = deadline_of(host, session);
    if (deadline == NEVER)
        heap_remove(&host->deadlines, &session->links.due);
    else
        heap_set(&host->deadlines, &session->links.due, deadline);
}

void session_mark_cancelled(struct host *host, struct session *session, enum end_reason reason)
{
    session->stop_reason = reason;
    if (session_is_pending(session) || !session_takes_time_to_stop(session))
        session_mark_over(host, session, reason);
    else
        session_note_deadline(host, session);
}

void session_mark_over(struct host *host, struct session *session, enum end_reason reason)
{
    session->end_reason = reason;
    session_note_deadline(host, session);
    if (session->waiter)
        queue_forget_bookings_of(host, session);
}

int64_t host_next_deadline(const struct host *host)
{
    return host->deadlines.count > 0 ? host->deadlines.entries[1]->rank : NEVER;
}

int64_t session_lease_left(const struct session *session, struct moment now)
{
    if (session_is_pending(session))
        return session->terms.lease ? session_lease_wanted(session, now) : NEVER;
    int64_t until = session_first_to_expire(session)->terms.lease_until;
    return until == NEVER ? NEVER : MAX(until - now.boot, 0);
}

const struct session *session_first_to_expire(const struct session *session)
{
    const struct session *first = session;
    for (; session; session = session->outer)
        first = session->terms.lease_until < first->terms.lease_until ? session : first;
    return first;
}

int64_t session_lease_end(const struct session *session, struct moment now)
{
    int64_t until = session_first_to_expire(session)->terms.lease_until;
    /* The two clocks are read one after the other, so a whole second may come out just short. */
    return (wall_time_of(until, now) + MILLISECOND) / SECOND * SECOND;
}

int64_t session_lease_wanted(const struct session *session, struct moment now)
{
    const struct period *period = &session->period;
    return period->until ? MAX(period->until - MAX(now.wall, period->start), 1)
                         : session->terms.lease;
}

/* The database stores both kinds of name, so they never change. */

const char *session_state_name(enum session_state state)
{
    static const char *const names[SESSION_STATE_COUNT] = {"queued", "active", "expired",
                                                           "stopping", "reserved"};
    return names[state];
}

const char *end_reason_name(enum end_reason reason)
{
    static const char *const names[END_REASON_COUNT] = {
        "none",   "released",  "exited",  "lease", "wait-limit",  "unsatisfiable", "reboot",
        "undone", "cancelled", "overrun", "idle",  "over-memory", "preempted"};
    return names[reason];
}

enum end_reason end_reason_named(const char *name)
{
    enum end_reason reason = END_NONE;
    while (reason < END_REASON_COUNT && strcmp(name, end_reason_name(reason)) != 0)
        reason++;
    return reason;
}
