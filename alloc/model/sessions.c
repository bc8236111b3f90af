#include "sessions.h"

#include "rules.h"

#include <search.h>

static int compare_accounts(const void *a, const void *b)
{
    uid_t first = ((const struct account *)a)->uid, second = ((const struct account *)b)->uid;
    return (first > second) - (first < second);
}

struct account *account_find(const struct alloc *alloc, uid_t uid)
{
    struct account **found =
        tfind(&(struct account){.uid = uid}, &alloc->accounts, compare_accounts);
    return found ? *found : NULL;
}

static struct account *account_get(struct alloc *alloc, uid_t uid)
{
    struct account *account = account_find(alloc, uid);
    if (account)
        return account;
    account = calloc(1, sizeof(*account));
    if (!account)
        return NULL;
    account->uid = uid;
    if (tsearch(account, &alloc->accounts, compare_accounts))
        return account;
    free(account);
    return NULL;
}

uint64_t account_budget(const struct alloc *alloc, uid_t uid, const struct account *account)
{
    uint64_t quota = rules_quota(alloc->config, uid);
    return quota == NO_QUOTA ? quota : quota - MIN(quota, account ? account->used : 0);
}

/* The two functions below give the place of the first session that is not before the one sought. */

static size_t place_of_key(const struct alloc *alloc, uint64_t key)
{
    size_t low = 0, high = alloc->session_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (alloc->by_key[middle]->key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t place_of_id(const struct alloc *alloc, const char *id)
{
    size_t low = 0, high = alloc->session_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(alloc->by_id[middle]->id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct session *session_by_key(const struct alloc *alloc, uint64_t key)
{
    size_t at = place_of_key(alloc, key);
    return at < alloc->session_count && alloc->by_key[at]->key == key ? alloc->by_key[at] : NULL;
}

struct session *session_by_id(const struct alloc *alloc, const char *id)
{
    size_t at = place_of_id(alloc, id);
    bool found = at < alloc->session_count && strcmp(alloc->by_id[at]->id, id) == 0;
    return found ? alloc->by_id[at] : NULL;
}

static bool resize_index(struct session ***index, size_t capacity)
{
    struct session **resized = reallocarray(*index, capacity, sizeof(struct session *));
    if (resized)
        *index = resized;
    return resized != NULL;
}

static bool make_room(struct alloc *alloc)
{
    if (alloc->session_count < alloc->session_capacity)
        return true;
    size_t capacity = MAX(64, alloc->session_capacity * 2);
    if (!resize_index(&alloc->by_key, capacity) || !resize_index(&alloc->by_id, capacity))
        return false;
    alloc->session_capacity = capacity;
    return true;
}

struct session *session_new(struct alloc *alloc, const char *id, uid_t uid, const char *request)
{
    struct session *session = make_room(alloc) ? calloc(1, sizeof(*session)) : NULL;
    if (!session)
        return NULL;
    SET_TEXT(session->id, id);
    session->owner.uid = uid;
    session->terms.deadline = NEVER;
    session->request = request ? strdup(request) : NULL;
    session->account = account_get(alloc, uid);
    if (session->account)
        session->account->sessions++;
    if (session->account && (session->request || !request))
        return session;
    session_free(alloc, session);
    return NULL;
}

void session_free(struct alloc *alloc, struct session *session)
{
    if (!session)
        return;
    if (session->account && --session->account->sessions == 0) {
        tdelete(session->account, &alloc->accounts, compare_accounts);
        free(session->account);
    }
    free(session->waiter);
    free(session->claims);
    free(session->request);
    free(session->owner.groups);
    free(session);
}

static void insert_at(struct session **index, size_t count, size_t at, struct session *session)
{
    memmove(index + at + 1, index + at, (count - at) * sizeof(struct session *));
    index[at] = session;
}

static void remove_at(struct session **index, size_t count, size_t at)
{
    memmove(index + at, index + at + 1, (count - at - 1) * sizeof(struct session *));
}

void session_insert(struct alloc *alloc, struct session *session)
{
    insert_at(alloc->by_key, alloc->session_count, place_of_key(alloc, session->key), session);
    insert_at(alloc->by_id, alloc->session_count, place_of_id(alloc, session->id), session);
    alloc->session_count++;
}

void session_remove(struct alloc *alloc, struct session *session)
{
    remove_at(alloc->by_key, alloc->session_count, place_of_key(alloc, session->key));
    remove_at(alloc->by_id, alloc->session_count, place_of_id(alloc, session->id));
    alloc->session_count--;
}

size_t alloc_session_count(const struct alloc *alloc)
{
    return alloc->session_count;
}

const struct session *alloc_session(const struct alloc *alloc, uint64_t key)
{
    return session_by_key(alloc, key);
}

const struct session *alloc_session_named(const struct alloc *alloc, const char *id)
{
    return session_by_id(alloc, id);
}

const struct session *alloc_session_after(const struct alloc *alloc, uint64_t key)
{
    size_t at = place_of_key(alloc, key + 1);
    return at < alloc->session_count ? alloc->by_key[at] : NULL;
}

struct gpu_set session_gpus(const struct session *session)
{
    struct gpu_set gpus = {0};
    for (size_t i = 0; i < session->claim_count; i++)
        gpu_set_add(&gpus, session->claims[i].gpu);
    return gpus;
}

int64_t session_held_since(const struct session *session)
{
    int64_t since = session->claim_count > 0 ? NEVER : 0;
    for (size_t i = 0; i < session->claim_count; i++)
        since = MIN(since, session->claims[i].since);
    return since;
}

int64_t session_lease_left(const struct session *session, struct moment now)
{
    if (session->terms.lease == 0)
        return NEVER;
    if (session->state == SESSION_QUEUED)
        return session->terms.lease;
    return MAX(session->terms.deadline - now.boot, 0);
}

const char *session_state_name(enum session_state state)
{
    static const char *const names[] = {"queued", "active", "expired"};
    return names[state];
}

const char *end_reason_name(enum end_reason reason)
{
    static const char *const names[] = {"none",       "released",      "exited", "lease",
                                        "wait-limit", "unsatisfiable", "reboot", "undone"};
    return names[reason];
}
