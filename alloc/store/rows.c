/* GPUs, sessions and claims as rows: writing them, and loading them at the start. */
#include "alloc/model/model.h"
#include "array.h"
#include "columns.h"
#include "store.h"

struct session_row {
    struct session session;
    char state[16], stop_reason[16];
    char request[REQUEST_TEXT_SIZE];
    char gids[WAITER_GROUPS_MAX * 11 + 1];
};

struct claim_row {
    struct claim claim;
    uint64_t session;
};

static const struct column host_columns[] = {
    COLUMN("only_row", struct host_record, only_row),
    COLUMN("simulated", struct host_record, simulated),
    COLUMN("boot_id", struct host_record, boot_id),
    COLUMN("last_key", struct host_record, last_key),
    COLUMN("boot_time", struct host_record, written.boot),
    COLUMN("wall_time", struct host_record, written.wall),
    COLUMN("receipt", struct host_record, receipt),
};

static const struct column gpu_columns[] = {
    COLUMN("number", struct gpu, number),
    COLUMN("id", struct gpu, device.id),
    COLUMN("card", struct gpu, device.card),
    COLUMN("pci", struct gpu, device.pci),
    COLUMN("partition", struct gpu, device.partition),
    COLUMN("vendor", struct gpu, device.vendor),
    COLUMN("model", struct gpu, device.model),
    COLUMN("memory", struct gpu, device.memory),
    COLUMN("drained", struct gpu, drained),
    COLUMN("drain_reason", struct gpu, drain_reason),
};

static const struct column session_columns[] = {
    COLUMN("key", struct session_row, session.key),
    COLUMN("id", struct session_row, session.id),
    COLUMN("uid", struct session_row, session.owner.uid),
    COLUMN("by_admin", struct session_row, session.owner.admin),
    COLUMN("gids", struct session_row, gids),
    COLUMN("request", struct session_row, request),
    COLUMN("state", struct session_row, state),
    COLUMN("created", struct session_row, session.created),
    COLUMN("granted", struct session_row, session.granted),
    COLUMN("gpu_seconds", struct session_row, session.gpu_seconds),
    COLUMN("wait_until", struct session_row, session.wait_until),
    COLUMN("lease", struct session_row, session.terms.lease),
    COLUMN("lease_until", struct session_row, session.terms.lease_until),
    COLUMN("pid", struct session_row, session.terms.process.pid),
    COLUMN("pid_start", struct session_row, session.terms.process.start_time),
    COLUMN("binding", struct session_row, session.terms.binding),
    COLUMN("stop_reason", struct session_row, stop_reason),
    COLUMN("kill_at", struct session_row, session.kill_at),
    COLUMN("command", struct session_row, session.job.command),
    COLUMN("exit_status", struct session_row, session.job.exit_status),
    COLUMN("cgroup", struct session_row, session.enclosure.cgroup),
    COLUMN("owns_cgroup", struct session_row, session.enclosure.owns_cgroup),
    COLUMN("contained", struct session_row, session.enclosure.is_contained),
    COLUMN("moved", struct session_row, session.enclosure.was_moved),
};

static const struct column claim_columns[] = {
    COLUMN("gpu", struct claim_row, claim.gpu),
    COLUMN("slot", struct claim_row, claim.slot),
    COLUMN("session", struct claim_row, session),
    COLUMN("slot_count", struct claim_row, claim.slot_count),
    COLUMN("weight", struct claim_row, claim.weight),
    COLUMN("since", struct claim_row, claim.since),
    COLUMN("asked_lease", struct claim_row, claim.asked_lease),
    COLUMN("asked_pid", struct claim_row, claim.asked_pid),
};

static const struct table host_table = {"host", host_columns, COUNT_OF(host_columns), true};
static const struct table gpus = {"gpus", gpu_columns, COUNT_OF(gpu_columns), true};
static const struct table sessions = {"sessions", session_columns, COUNT_OF(session_columns), true};
/* A claim is never updated in place, so that the key refuses a second holder of a slot. */
static const struct table claims = {"claims", claim_columns, COUNT_OF(claim_columns), false};

/* Writing */

void store_begin(struct store *store)
{
    if (disk_takes_commits(&store->disk))
        database_begin(&store->files->database);
    else
        store->files->database.error = -EINPROGRESS;
}

int store_commit(struct store *store, struct moment now, struct refusal *why)
{
    struct database *database = &store->files->database;
    struct host_record record = store->record;
    struct refusal unused;
    if (!disk_takes_commits(&store->disk))
        return disk_refuse_for_now(store, why);
    record.only_row = 1;
    record.last_key = store->host->last_key;
    record.written = now;
    table_put(database, &host_table, &record);
    int error = database_commit(database, why);
    if (!error)
        store->record = record;
    /* A failed commit may be whole in the log. The next one takes its place there. */
    if (!error || (database->is_in_doubt && database_touch(database, &unused) == 0))
        disk_note_commit(store, now);
    else if (error == -EINPROGRESS || database->is_in_doubt)
        disk_close_log(store, 0);
    return error;
}

void store_put_gpu(struct store *store, const struct gpu *gpu)
{
    table_put(&store->files->database, &gpus, gpu);
}

void store_delete_gpu(struct store *store, unsigned number)
{
    database_write(&store->files->database, "DELETE FROM gpus WHERE number = ?", NUMBERS(number));
}

static void put_session(struct store *store, const struct session *session)
{
    struct session_row row;
    row.session = *session;
    SET_TEXT(row.state, session_state_name(session->state));
    SET_TEXT(row.stop_reason, end_reason_name(session->stop_reason));
    SET_TEXT(row.request, session->request ? session->request : "");
    *row.gids = '\0';
    for (size_t i = 0, used = 0; session->waiter && i < session->owner.group_count; i++)
        used += (size_t)snprintf(row.gids + used, sizeof(row.gids) - used, "%u ",
                                 session->owner.groups[i]);
    table_put(&store->files->database, &sessions, &row);
}

/* Whether the session has this claim, with the same words. */
static bool has_claim(const struct session *session, const struct claim *claim)
{
    const struct claim *own = session_claim(session, claim->gpu, claim->slot);
    return own && own->asked_lease == claim->asked_lease && own->asked_pid == claim->asked_pid;
}

/* In the order that the foreign keys need: a claim exists only while its session does. */
void store_write_change(struct store *store, struct change *change, struct moment now)
{
    const struct session *session = change->session;
    struct session *next = &change->next;
    bool ends = change->kind == CHANGE_ENDED;
    for (size_t i = 0; i < session->claim_count; i++) {
        const struct claim *claim = &session->claims[i];
        if (ends || !has_claim(next, claim))
            database_write(&store->files->database, "DELETE FROM claims WHERE gpu = ? AND slot = ?",
                           NUMBERS(claim->gpu, claim->slot));
        if (ends || !session_claim(next, claim->gpu, claim->slot))
            next->gpu_seconds += ledger_charge_claim(store, session->owner.uid, claim, now);
    }
    if (ends) {
        database_write(&store->files->database, "DELETE FROM sessions WHERE key = ?",
                       NUMBERS((int64_t)session->key));
        ledger_add_history(store, next, now);
        return;
    }
    put_session(store, next);
    for (size_t i = 0; i < next->claim_count; i++)
        if (!has_claim(session, &next->claims[i]))
            table_put(&store->files->database, &claims,
                      &(struct claim_row){next->claims[i], next->key});
}

void store_cancel(struct store *store, const struct session *only, const char *pattern, uid_t uid,
                  enum end_reason reason)
{
    struct database *database = &store->files->database;
    char sql[2 * SESSION_ID_SIZE + 200];
    sqlite3_snprintf(sizeof(sql), sql,
                     "UPDATE sessions SET stop_reason = %Q WHERE key BETWEEN %lld AND %lld"
                     " AND stop_reason = 'none' AND id GLOB %Q AND %u IN (uid, %u)",
                     end_reason_name(reason), (sqlite3_int64)(only ? only->key : 0),
                     (sqlite3_int64)(only ? only->key : INT64_MAX), pattern, uid, ANY_USER);
    if (!database->error)
        database->error = database_execute(database, sql);
}

void store_shift_boot_clock(struct store *store, int64_t shift)
{
    database_write(&store->files->database, "UPDATE claims SET since = since + ?", NUMBERS(shift));
    FOR_EACH_GPU(number, store->host->known)
        store->host->gpus[number]->held_since += shift;
    FOR_EACH_SESSION(session, store->host) {
        for (size_t i = 0; i < session->claim_count; i++)
            session->claims[i].since += shift;
        if (session->terms.lease_until != NEVER)
            session->terms.lease_until += shift;
        session_note_deadline(store->host, session);
        put_session(store, session);
    }
}

/* Loading */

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
static int requeue(struct host *host, struct session *session, char *gids)
{
    char line[SESSION_ID_SIZE + REQUEST_TEXT_SIZE];
    struct request request;
    struct refusal unused;
    if (!session->request || session->granted)
        return -EPROTO;
    (void)snprintf(line, sizeof(line), "%s %s", session->id, session->request);
    if (request_parse(line, &request, &unused) < 0)
        return -EPROTO;
    struct identity *owner = &session->owner;
    for (char *gid; owner->group_count < WAITER_GROUPS_MAX && (gid = strtok_r(gids, " ", &gids));) {
        gid_t *group = APPEND(owner->groups, owner->group_count);
        if (!group)
            return -ENOMEM;
        *group = (gid_t)strtoul(gid, NULL, 10);
    }
    int error = session_add_waiter(host, session, &request.demand);
    if (!error)
        queue_join(host, session->waiter);
    return error;
}

static int take_session(void *context, void *stored)
{
    struct host *host = context;
    struct session_row *row = stored;
    struct session *loaded = &row->session;
    struct refusal unused;
    for (loaded->state = 0; loaded->state < SESSION_STATE_COUNT; loaded->state++)
        if (strcmp(row->state, session_state_name(loaded->state)) == 0)
            break;
    for (loaded->stop_reason = 0; loaded->stop_reason < END_REASON_COUNT; loaded->stop_reason++)
        if (strcmp(row->stop_reason, end_reason_name(loaded->stop_reason)) == 0)
            break;
    if (loaded->state == SESSION_STATE_COUNT || loaded->stop_reason == END_REASON_COUNT ||
        loaded->terms.binding > BOUND_UNTOLD || session_id_check(loaded->id, &unused) < 0 ||
        host_session_named(host, loaded->id) || loaded->key == 0 || loaded->key > host->last_key ||
        host->session_count == SESSIONS_MAX)
        return -EPROTO;

    struct session *session =
        session_new(host, loaded->id, loaded->owner.uid, *row->request ? row->request : NULL);
    if (!session)
        return -ENOMEM;
    loaded->account = session->account;
    loaded->request = session->request;
    loaded->is_registered = true;
    *session = *loaded;
    if (session_register(host, session) < 0) {
        session_free(host, session);
        return -ENOMEM;
    }
    session_note_deadline(host, session);
    if (session->stop_reason)
        session_mark_cancelled(host, session, session->stop_reason);
    return session->state == SESSION_QUEUED ? requeue(host, session, row->gids) : 0;
}

static int take_claim(void *context, void *stored)
{
    struct host *host = context;
    const struct claim_row *row = stored;
    const struct claim *claim = &row->claim;
    const struct gpu *gpu = claim->gpu < GPU_MAX ? host->gpus[claim->gpu] : NULL;
    struct session *session = host_session(host, row->session);
    if (!gpu || !session || claim->slot_count > SLOTS_MAX || claim->slot >= claim->slot_count ||
        gpu->holders[claim->slot] || (gpu->used > 0 && gpu->slot_count != claim->slot_count))
        return -EPROTO;
    struct claim *added = APPEND(session->claims, session->claim_count);
    if (!added)
        return -ENOMEM;
    *added = *claim;
    gpu_occupy(host, session, claim);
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
        error = table_read(database, &gpus, "", NULL, &gpu, take_gpu, host);
    if (!error)
        error = table_read(database, &sessions, "ORDER BY key", NULL,
                           &(struct session_row){.session.job = UNKNOWN_JOB}, take_session, host);
    if (!error)
        error = table_read(database, &claims, "ORDER BY gpu, slot", NULL, &(struct claim_row){0},
                           take_claim, host);
    FOR_EACH_SESSION(session, host)
        if (!error && (session->state == SESSION_QUEUED) != (session->claim_count == 0))
            error = -EPROTO;
    return error;
}
