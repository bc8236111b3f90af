/* Opening and closing the allocator, and carrying its state over a reboot. */
#include "array.h"
#include "internal.h"

static void alloc_free(struct alloc *alloc)
{
    struct host *host = &alloc->host;
    for (struct session *session; (session = host_session_after(host, 0));) {
        session_unregister(host, session);
        session_free(host, session);
    }
    FOR_EACH_GPU(number, host->known)
        gpu_delete(host, number);
    database_close(&alloc->store.database);
    free(alloc);
}

/* Waiters and bound processes went down with the machine, at about the time of the last commit. */
static int end_sessions_of_last_boot(struct alloc *alloc, struct refusal *why)
{
    struct decisions decisions = {0};
    int error = 0;
    FOR_EACH_SESSION(session, &alloc->host) {
        if (error || (!session->waiter && !session->terms.process.pid))
            continue;
        struct change *change = APPEND(decisions.changes, decisions.change_count);
        if (change)
            *change = change_to_end(session, END_REBOOT);
        else
            error = REFUSE_NO_MEMORY(why);
    }
    if (!error)
        error = apply(alloc, &decisions, alloc->store.record.written, why);
    decisions_done(&decisions);
    return error;
}

/* Memory may change before the commit, since its failure fails the start. */
static int start_new_boot(struct alloc *alloc, const struct alloc_setup *setup, struct moment now,
                          struct refusal *why)
{
    struct store *store = &alloc->store;
    struct moment last = store->record.written;
    int error = end_sessions_of_last_boot(alloc, why);
    if (error)
        return error;
    SET_TEXT(store->record.boot_id, setup->boot_id);
    store->record.simulated = setup->simulated;
    store_begin(store, true);
    /* A wall clock that went backwards gives no lease more time than it had. */
    store_shift_boot_clock(store, now.boot - MAX(now.wall - last.wall, 0) - last.boot);
    return store_commit(store, now, why);
}

static int start(struct alloc *alloc, const struct alloc_setup *setup, struct moment now,
                 struct refusal *why)
{
    struct store *store = &alloc->store;
    int error = database_open(&store->database, setup->state_path, why);
    if (error)
        return error;
    error = store_load(store);
    if (error == -ENOMEM)
        return REFUSE_NO_MEMORY(why);
    if (error)
        return REFUSE(why, EPROTO,
                      "is damaged (tables or rows are missing or disagree); it was left untouched: "
                      "restore a backup, or move it away to start empty");
    if (*store->record.boot_id && store->record.simulated != setup->simulated)
        return REFUSE(why, EPROTO, "holds the state of %s GPUs, and %s ones need their own --state",
                      setup->simulated ? "real" : "simulated",
                      setup->simulated ? "simulated" : "real");
    /* A crashed daemon may have left a commit unsynced. */
    store->sync_due = now.boot;
    database_accept(&store->database);
    if (strcmp(store->record.boot_id, setup->boot_id) == 0)
        return 0;
    return start_new_boot(alloc, setup, now, why);
}

int alloc_open(const struct alloc_setup *setup, struct moment now, struct alloc **alloc,
               struct refusal *why)
{
    struct alloc *opened = calloc(1, sizeof(*opened));
    if (!opened)
        return REFUSE_NO_MEMORY(why);
    TAILQ_INIT(&opened->host.queue);
    opened->store.host = &opened->host;
    int error = start(opened, setup, now, why);
    if (error)
        alloc_free(opened);
    else
        *alloc = opened;
    return error;
}

void alloc_close(struct alloc *alloc, struct moment now)
{
    if (!alloc)
        return;
    struct refusal unused;
    store_begin(&alloc->store, true);
    (void)store_commit(&alloc->store, now, &unused);
    alloc_free(alloc);
}

const struct host *alloc_host(const struct alloc *alloc)
{
    return &alloc->host;
}

void alloc_set_hooks(struct alloc *alloc, const struct alloc_hooks *hooks)
{
    alloc->hooks = *hooks;
}

uint64_t *alloc_receipt(struct alloc *alloc)
{
    return &alloc->store.record.receipt;
}

const char *alloc_state_path(const struct alloc *alloc)
{
    return database_path(&alloc->store.database);
}
