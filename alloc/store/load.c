/* Loading the host from its rows, at the start. */
#include "alloc/model/model.h"
#include "array.h"
#include "rows.h"

static int take_gpu(void *host, void *row)
{
    const struct gpu *stored = row;
    if (stored->number >= GPU_MAX || stored->device.vendor >= VENDOR_COUNT ||
        strlen(stored->device.card) > strlen(stored->device.id))
        return -EPROTO;
    struct gpu *gpu = malloc(sizeof(*gpu));
    if (!gpu)
        return -ENOMEM;
    *gpu = *stored;
    gpu_insert(host, gpu);
    return 0;
}

/* The request's words are a released format, and so the one that is stored. */
static int take_request(struct host *host, struct session *session, char *gids)
{
    struct request request;
    bool is_known = session->request && request_parse_stored(session->request, &request) == 0;
    session->kind = is_known ? kind_of(&request) : 0;
    if (!session_is_pending(session))
        return 0;
    if (!is_known || session->granted ||
        (session->state == SESSION_RESERVED && !session->period.start))
        return -EPROTO;
    struct identity *owner = &session->owner;
    for (char *gid; owner->group_count < WAITER_GROUPS_MAX && (gid = strtok_r(gids, " ", &gids));) {
        gid_t *group = APPEND(owner->groups, owner->group_count);
        if (!group)
            return -ENOMEM;
        *group = (gid_t)strtoul(gid, NULL, 10);
    }
    session->waiter = waiter_new(host, session, session, &request.demand);
    return session->waiter ? 0 : -ENOMEM;
}

/* Returns false if the row contradicts itself or those before it. */
static bool interpret(const struct host *host, struct session_row *row)
{
    struct session *loaded = &row->session;
    struct refusal unused;
    for (loaded->state = 0; loaded->state < SESSION_STATE_COUNT; loaded->state++)
        if (strcmp(row->state, session_state_name(loaded->state)) == 0)
            break;
    loaded->stop_reason = end_reason_named(row->stop_reason);
    loaded->closing = end_reason_named(row->closing);
    loaded->outer = host_session(host, row->inside);
    loaded->period.gpus = (struct gpu_set){0};
    for (char *rest = row->reserved_gpus, *number; (number = strtok_r(rest, " ", &rest));)
        gpu_set_add(&loaded->period.gpus, strtoul(number, NULL, 10) % GPU_MAX);
    return loaded->state < SESSION_STATE_COUNT && loaded->stop_reason < END_REASON_COUNT &&
           loaded->closing < END_REASON_COUNT && loaded->terms.binding <= BOUND_UNTOLD &&
           loaded->priority <= PRIORITY_LOW && (loaded->outer || !row->inside) &&
           session_id_check(loaded->id, &unused) == 0 && !host_session_named(host, loaded->id) &&
           loaded->key > 0 && loaded->key <= host->last_key && host->session_count < SESSIONS_MAX;
}

static int take_session(void *context, void *stored)
{
    struct host *host = context;
    struct session_row *row = stored;
    struct session *loaded = &row->session;
    if (!interpret(host, row))
        return -EPROTO;
    struct session *session =
        session_new(host, loaded->id, loaded->owner.uid, *row->request ? row->request : NULL);
    if (!session)
        return -ENOMEM;
    loaded->account = session->account;
    loaded->request = session->request;
    loaded->links = session->links;
    loaded->is_registered = true;
    *session = *loaded;
    if (session_register(host, session) < 0) {
        session_free(host, session);
        return -ENOMEM;
    }
    return take_request(host, session, row->gids);
}

static int take_claim(void *context, void *stored)
{
    const struct claim_row *row = stored;
    struct session *session = host_session(context, row->session);
    if (!session || row->inside != (session->outer ? session->outer->key : 0))
        return -EPROTO;
    struct claim *added = APPEND(session->claims, session->claim_count);
    if (added)
        *added = row->claim;
    return added ? 0 : -ENOMEM;
}

static bool can_have(const struct host *host, const struct session *session,
                     const struct claim *claim)
{
    const struct gpu *gpu = claim->gpu < GPU_MAX ? host->gpus[claim->gpu] : NULL;
    if (!gpu || claim->slot_count > SLOTS_MAX || claim->slot >= claim->slot_count ||
        (gpu->used > 0 && gpu->slot_count != claim->slot_count))
        return false;
    if (claim > session->claims && claim[-1].gpu == claim->gpu &&
        (claim[-1].slot == claim->slot || claim[-1].slot_count != claim->slot_count))
        return false;
    return session->outer ? session_claim(session->outer, claim->gpu, claim->slot) &&
                                !session_inner_holder(session->outer, claim->gpu, claim->slot)
                          : !gpu->holders[claim->slot];
}

/* As if it had just been made. An outer session is older than those inside, and so comes first. */
static int settle_in(struct host *host, struct session *session)
{
    if (session_is_pending(session) != (session->claim_count == 0))
        return -EPROTO;
    for (size_t i = 0; i < session->claim_count; i++)
        if (!can_have(host, session, &session->claims[i]))
            return -EPROTO;
    session_update_lists(host, &(struct session){.account = session->account}, session, false);
    if (session->stop_reason)
        session_mark_cancelled(host, session, session->stop_reason);
    return 0;
}

int store_load(struct store *store)
{
    struct database *database = &store->files->database;
    struct host *host = store->host;
    struct gpu gpu = gpu_blank(0);
    int error = table_read(database, &host_table, "", NULL, &store->record, NULL, NULL);
    host->last_key = store->record.last_key;
    if (!error)
        error = table_read(database, &gpu_table, "", NULL, &gpu, take_gpu, host);
    if (!error)
        error = table_read(database, &session_table, "ORDER BY key", NULL,
                           &(struct session_row){.session.job = UNKNOWN_JOB}, take_session, host);
    if (!error)
        error = table_read(database, &claim_table, "ORDER BY gpu, slot", NULL,
                           &(struct claim_row){0}, take_claim, host);
    FOR_EACH_SESSION(session, host)
        error = error ? error : settle_in(host, session);
    return error ? error : store_load_accounts(store);
}
