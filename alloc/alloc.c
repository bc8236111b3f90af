/* Opening and closing the allocator, and carrying its state over a reboot. */
#include "array.h"
#include "internal.h"

/* Closing takes about four syncs. */
#define SLOW_TO_CLOSE (250 * MILLISECOND)

static void alloc_free(struct alloc *alloc)
{
    struct host *host = &alloc->host;
    for (struct session *session; (session = host_session_after(host, 0));) {
        session_unregister(host, session);
        session_free(host, session);
    }
    accounts_free(host);
    FOR_EACH_GPU(number, host->known)
        gpu_delete(host, number);
    state_files_close(alloc->store.files);
    free(host->deadlines.entries);
    free(alloc);
}

/* Waiters and bound processes went down with the machine, at about the time of the last commit. */
static int end_sessions_of_last_boot(struct alloc *alloc, struct refusal *why)
{
    struct decisions decisions = {0};
    int error = 0;
    FOR_EACH_SESSION(session, &alloc->host) {
        bool is_waiter = session->state == SESSION_QUEUED && !session->period.start;
        if (error || (!is_waiter && !session_has_job(session)))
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
    store_begin(store);
    /* A wall clock that went backwards gives no lease more time than it had. */
    store_shift_boot_clock(store, now.boot - MAX(now.wall - last.wall, 0) - last.boot);
    return store_commit(store, now, why);
}

static int start(struct alloc *alloc, const struct alloc_setup *setup, struct moment now,
                 struct refusal *why)
{
    struct store *store = &alloc->store;
    int error = state_files_open(&store->files, setup->state_path, why);
    if (error)
        return error;
    error = store_load(store);
    if (!error)
        error = store_load_measurements(store, now);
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
    error = state_files_accept(store->files, setup->state_path, why);
    if (error)
        return error;
    /* On a full disk this fails, and the daemon starts all the same. */
    disk_close_log(store, 0);
    (void)disk_run(store, now, why);
    if (strcmp(store->record.boot_id, setup->boot_id) != 0)
        error = start_new_boot(alloc, setup, now, why);
    if (error == -EINPROGRESS)
        return store->disk.trouble ? store->disk.trouble : -EBUSY;
    /* A crashed daemon may have left a commit unsynced. */
    disk_owe(store);
    return error;
}

int alloc_open(const struct alloc_setup *setup, struct moment now, struct alloc **alloc,
               struct refusal *why)
{
    struct alloc *opened = calloc(1, sizeof(*opened));
    if (!opened)
        return REFUSE_NO_MEMORY(why);
    TAILQ_INIT(&opened->host.queue);
    TAILQ_INIT(&opened->host.lines);
    TAILQ_INIT(&opened->host.holders);
    TAILQ_INIT(&opened->host.reservations);
    opened->store = (struct store){setup->state_path, setup->make_folders, .host = &opened->host};
    /* Only the pages that are in use take memory. */
    opened->host.deadlines.entries = malloc((SESSIONS_MAX + 1) * sizeof(void *));
    int error =
        opened->host.deadlines.entries ? start(opened, setup, now, why) : REFUSE_NO_MEMORY(why);
    if (error)
        alloc_free(opened);
    else
        *alloc = opened;
    return error;
}

void alloc_close(struct alloc *alloc, struct moment now, bool is_restart)
{
    if (!alloc)
        return;
    struct store *store = &alloc->store;
    struct refusal unused;
    store_begin(store);
    store_put_accounts(store, now);
    store_put_measurements(store);
    (void)store_commit(store, now, &unused);
    store->disk.has_lost_files = !state_files_are_in_place(store->files, store->path);
    /* Callers wait for the next daemon, which will sync anyway. */
    bool hurries =
        is_restart && store->disk.sync_time > SLOW_TO_CLOSE && !store->disk.has_lost_files;
    /* Without its files, the log at the path may be another's. */
    if (hurries || store->disk.has_lost_files)
        database_keep_log(&store->files->database);
    if (!hurries)
        (void)disk_run(store, now, &unused);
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
    return alloc->store.path;
}
