/* Opening and closing the allocator, and carrying its state over a reboot. */
#include "alloc/model/gpus.h"
#include "alloc/model/sessions.h"
#include "alloc/store/database.h"
#include "alloc/store/load.h"
#include "alloc/store/store.h"
#include "change.h"
#include "queue.h"

static void alloc_free(struct alloc *alloc)
{
    for (size_t i = 0; i < alloc->session_count; i++)
        session_free(alloc, alloc->by_key[i]);
    FOR_EACH_GPU(number, alloc->known)
        gpu_free(alloc->gpus[number]);
    free(alloc->by_key);
    free(alloc->by_id);
    database_close(alloc->database);
    free(alloc);
}

static void carry_over(struct alloc *alloc, struct session *session, int64_t shift)
{
    if (session->terms.deadline != NEVER)
        session->terms.deadline += shift;
    store_put_session(alloc, session);
    for (size_t i = 0; i < session->claim_count; i++) {
        session->claims[i].since += shift;
        store_delete_claim(alloc, &session->claims[i]);
        store_add_claim(alloc, session, &session->claims[i]);
    }
}

/* Memory may change before this commit, since its failure fails the start. */
static int start_new_boot(struct alloc *alloc, const struct alloc_setup *setup, struct moment now,
                          struct refusal *why)
{
    struct moment last = alloc->host.written;
    /* A wall clock that went backwards gives no lease more time than it had. */
    int64_t shift = now.boot - MAX(now.wall - last.wall, 0) - last.boot;
    SET_TEXT(alloc->host.boot_id, setup->boot_id);
    alloc->host.simulated = setup->simulated;
    store_begin(alloc, true);
    for (size_t i = alloc->session_count; i-- > 0;) {
        struct session *session = alloc->by_key[i];
        if (!session->waiter && !session->terms.process.pid) {
            carry_over(alloc, session, shift);
            continue;
        }
        change_write_end(alloc, session, END_REBOOT, last);
        change_discard(alloc, session, END_REBOOT);
    }
    return store_commit(alloc, now, why);
}

static int start(struct alloc *alloc, const struct alloc_setup *setup, struct moment now,
                 struct refusal *why)
{
    int error = database_open(setup->state_path, &alloc->database, why);
    if (error)
        return error;
    error = load_state(alloc);
    if (error == -ENOMEM)
        return REFUSE_NO_MEMORY(why);
    if (error)
        return REFUSE(why, EPROTO,
                      "is damaged (tables or rows are missing or disagree); it was left untouched: "
                      "restore a backup, or move it away to start empty");
    if (*alloc->host.boot_id && alloc->host.simulated != setup->simulated)
        return REFUSE(why, EPROTO, "holds the state of %s GPUs, and %s ones need their own --state",
                      setup->simulated ? "real" : "simulated",
                      setup->simulated ? "simulated" : "real");
    database_accept(alloc->database);
    if (strcmp(alloc->host.boot_id, setup->boot_id) != 0)
        return start_new_boot(alloc, setup, now, why);
    /* A crashed daemon may have left a commit unsynced. */
    alloc->sync_due = now.boot;
    return 0;
}

int alloc_open(const struct alloc_setup *setup, struct moment now, struct alloc **alloc,
               struct refusal *why)
{
    struct alloc *opened = calloc(1, sizeof(*opened));
    if (!opened)
        return REFUSE_NO_MEMORY(why);
    TAILQ_INIT(&opened->queue);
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
    store_begin(alloc, true);
    (void)store_commit(alloc, now, &unused);
    alloc_free(alloc);
}

void alloc_set_hooks(struct alloc *alloc, const struct alloc_hooks *hooks)
{
    alloc->hooks = *hooks;
}

void alloc_attach(struct alloc *alloc, uint64_t key, void *attachment)
{
    session_by_key(alloc, key)->attachment = attachment;
}
