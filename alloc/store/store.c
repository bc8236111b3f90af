#include "store.h"

#include "database.h"

/* Half of the promised second, which leaves the rest for the timer and the disk. */
#define SYNC_DELAY (SECOND / 2)

void store_begin(struct alloc *alloc, bool durable)
{
    alloc->committing_durably = durable;
    database_begin(alloc->database, durable);
}

int store_commit(struct alloc *alloc, struct moment now, struct refusal *why)
{
    const struct host_record *host = &alloc->host;
    database_write(alloc->database, "REPLACE INTO host VALUES (1, ?, ?, ?, ?, ?, ?)",
                   VALUES(INTEGER(host->simulated), TEXT(host->boot_id), INTEGER(host->last_key),
                          INTEGER(now.boot), INTEGER(now.wall), INTEGER(host->receipt)));
    int error = database_commit(alloc->database, why);
    if (database_is_in_doubt(alloc->database))
        alloc->sync_due = MIN(alloc->sync_due, now.boot + RETRY_PAUSE);
    if (error)
        return error;
    alloc->host.written = now;
    alloc->sync_due =
        alloc->committing_durably ? NEVER : MIN(alloc->sync_due, now.boot + SYNC_DELAY);
    return 0;
}

void store_put_gpu(struct alloc *alloc, unsigned number, const struct device *device,
                   const char *drain_reason)
{
    database_write(alloc->database, "REPLACE INTO gpus VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                   VALUES(INTEGER(number), TEXT(device->id), TEXT(device->card), TEXT(device->pci),
                          INTEGER(device->partition), INTEGER(device->vendor), TEXT(device->model),
                          INTEGER(device->memory), TEXT(drain_reason)));
}

void store_delete_gpu(struct alloc *alloc, unsigned number)
{
    database_write(alloc->database, "DELETE FROM gpus WHERE number = ?", VALUES(INTEGER(number)));
}

void store_put_session(struct alloc *alloc, const struct session *session)
{
    const struct identity *owner = &session->owner;
    char gids[GROUPS_TEXT_SIZE] = "";
    size_t used = 0;
    for (size_t i = 0; i < owner->group_count; i++)
        used += (size_t)snprintf(gids + used, sizeof(gids) - used, "%u ", owner->groups[i]);
    const struct terms *terms = &session->terms;
    database_write(alloc->database,
                   "INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?8, ?9, ?10, ?11, ?12, ?13)"
                   " ON CONFLICT (key) DO UPDATE SET granted = ?8, gpu_seconds = ?9, lease = ?10,"
                   " deadline = ?11, pid = ?12, pid_start = ?13",
                   VALUES(INTEGER(session->key), TEXT(session->id), INTEGER(owner->uid),
                          INTEGER(owner->admin), TEXT(gids), TEXT(session->request),
                          INTEGER(session->created), INTEGER(session->granted),
                          REAL(session->gpu_seconds), INTEGER(terms->lease),
                          INTEGER(terms->deadline), INTEGER(terms->process.pid),
                          INTEGER(terms->process.start_time)));
}

void store_delete_session(struct alloc *alloc, const struct session *session)
{
    database_write(alloc->database, "DELETE FROM sessions WHERE key = ?",
                   VALUES(INTEGER(session->key)));
}

void store_add_claim(struct alloc *alloc, const struct session *session, const struct claim *claim)
{
    database_write(alloc->database, "INSERT INTO claims VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                   VALUES(INTEGER(claim->gpu), INTEGER(claim->slot), INTEGER(session->key),
                          INTEGER(claim->slot_count), INTEGER(claim->weight), INTEGER(claim->since),
                          INTEGER(claim->asked_lease), INTEGER(claim->asked_pid)));
}

void store_delete_claim(struct alloc *alloc, const struct claim *claim)
{
    database_write(alloc->database, "DELETE FROM claims WHERE gpu = ? AND slot = ?",
                   VALUES(INTEGER(claim->gpu), INTEGER(claim->slot)));
}

void alloc_set_receipt(struct alloc *alloc, uint64_t receipt)
{
    alloc->host.receipt = receipt;
}

uint64_t alloc_receipt(const struct alloc *alloc)
{
    return alloc->host.receipt;
}
