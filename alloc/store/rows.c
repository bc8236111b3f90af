/* GPUs, sessions and claims as rows: their columns, and writing them. */
#include "rows.h"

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
    COLUMN("priority", struct session_row, session.priority),
    COLUMN("start", struct session_row, session.period.start),
    COLUMN("until", struct session_row, session.period.until),
    COLUMN("reserved_gpus", struct session_row, reserved_gpus),
    COLUMN("maintenance", struct session_row, session.period.is_maintenance),
    COLUMN("lease_is_cut", struct session_row, session.terms.is_cut),
    COLUMN("passed", struct session_row, session.terms.passed),
    COLUMN("passed_until", struct session_row, session.terms.passed_until),
    COLUMN("inside", struct session_row, inside),
    COLUMN("closing", struct session_row, closing),
    COLUMN("lease", struct session_row, session.terms.lease),
    COLUMN("lease_until", struct session_row, session.terms.lease_until),
    COLUMN("pid", struct session_row, session.terms.process.pid),
    COLUMN("pid_start", struct session_row, session.terms.process.start_time),
    COLUMN("binding", struct session_row, session.terms.binding),
    COLUMN("stop_reason", struct session_row, stop_reason),
    COLUMN("kill_at", struct session_row, session.kill_at),
    COLUMN("had_sigterm", struct session_row, session.has_had_sigterm),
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
    COLUMN("weight", struct claim_row, claim.cost),
    COLUMN("since", struct claim_row, claim.since),
    COLUMN("asked_lease", struct claim_row, claim.asked_lease),
    COLUMN("asked_pid", struct claim_row, claim.asked_pid),
    COLUMN("inside", struct claim_row, inside),
};

const struct table host_table = {"host", host_columns, COUNT_OF(host_columns), true};
const struct table gpu_table = {"gpus", gpu_columns, COUNT_OF(gpu_columns), true};
const struct table session_table = {"sessions", session_columns, COUNT_OF(session_columns), true};
/* A claim is never updated in place, so that the key refuses a second holder of a slot. */
const struct table claim_table = {"claims", claim_columns, COUNT_OF(claim_columns), false};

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

void store_put_member(struct store *store, uint64_t key, struct process_id member)
{
    database_write(&store->files->database, "REPLACE INTO members VALUES (?, ?, ?)",
                   NUMBERS((int64_t)key, member.pid, (int64_t)member.start_time));
}

int store_read_members(struct store *store, uint64_t key, int (*take)(void *, void *),
                       void *context)
{
    static const struct column columns[] = {COLUMN("pid", struct process_id, pid),
                                            COLUMN("pid_start", struct process_id, start_time)};
    static const struct table table = {"members", columns, COUNT_OF(columns), false};
    return table_read(&store->files->database, &table, "WHERE session = ? ORDER BY pid",
                      NUMBERS((int64_t)key), &(struct process_id){0}, take, context);
}

void store_put_gpu(struct store *store, const struct gpu *gpu)
{
    table_put(&store->files->database, &gpu_table, gpu);
}

void store_delete_gpu(struct store *store, unsigned number)
{
    database_write(&store->files->database, "DELETE FROM gpus WHERE number = ?", NUMBERS(number));
}

static uint64_t level_of(const struct session *session)
{
    return session->outer ? session->outer->key : 0;
}

static void put_session(struct store *store, const struct session *session)
{
    struct session_row row;
    row.session = *session;
    SET_TEXT(row.state, session_state_name(session->state));
    SET_TEXT(row.stop_reason, end_reason_name(session->stop_reason));
    SET_TEXT(row.closing, end_reason_name(session->closing));
    gpu_set_format(session->period.gpus, ' ', row.reserved_gpus);
    row.inside = level_of(session);
    SET_TEXT(row.request, session->request ? session->request : "");
    *row.gids = '\0';
    for (size_t i = 0, used = 0; session->waiter && i < session->owner.group_count; i++)
        used += (size_t)snprintf(row.gids + used, sizeof(row.gids) - used, "%u ",
                                 session->owner.groups[i]);
    table_put(&store->files->database, &session_table, &row);
}

/* Whether the session has this claim, with the same words. */
static bool has_claim(const struct session *session, const struct claim *claim)
{
    const struct claim *own = session_claim(session, claim->gpu, claim->slot);
    return own && own->asked_lease == claim->asked_lease && own->asked_pid == claim->asked_pid;
}

void store_write_change(struct store *store, struct change *change, struct moment now)
{
    const struct session *session = change->session;
    struct session *next = &change->next;
    bool ends = change->kind == CHANGE_ENDED;
    for (size_t i = 0; i < session->claim_count; i++) {
        const struct claim *claim = &session->claims[i];
        if (ends || !has_claim(next, claim))
            database_write(&store->files->database,
                           "DELETE FROM claims WHERE gpu = ? AND slot = ? AND inside = ?",
                           NUMBERS(claim->gpu, claim->slot, (int64_t)level_of(session)));
        if (ends || !session_claim(next, claim->gpu, claim->slot))
            next->gpu_seconds += ledger_charge_claim(store, session->owner.uid, claim, now);
    }
    if (session->claim_count > 0)
        store_keep_account(store, session->account, now);
    if (ends && session->state == SESSION_STOPPING)
        database_write(&store->files->database, "DELETE FROM members WHERE session = ?",
                       NUMBERS((int64_t)session->key));
    if (ends) {
        database_write(&store->files->database, "DELETE FROM sessions WHERE key = ?",
                       NUMBERS((int64_t)session->key));
        ledger_add_history(store, next, now);
        return;
    }
    put_session(store, next);
    for (size_t i = 0; i < next->claim_count; i++)
        if (!has_claim(session, &next->claims[i]))
            table_put(&store->files->database, &claim_table,
                      &(struct claim_row){next->claims[i], next->key, level_of(next)});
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
    store_shift_accounts(store, shift);
    FOR_EACH_GPU(number, store->host->known)
        store->host->gpus[number]->held_since += shift;
    FOR_EACH_SESSION(session, store->host) {
        for (size_t i = 0; i < session->claim_count; i++)
            session->claims[i].since += shift;
        if (session->terms.lease_until != NEVER)
            session->terms.lease_until += shift;
        if (session->wait_until != NEVER)
            session->wait_until += shift;
        if (session->terms.passed && session->terms.passed_until != NEVER)
            session->terms.passed_until += shift;
        session_note_deadline(store->host, session);
        put_session(store, session);
    }
}
