/* What the daemon learns of jobs: their use, their processes and their end. */
#include "internal.h"

void alloc_note_idle_job(struct alloc *alloc, uint64_t key, int64_t idle)
{
    store_note_idle(&alloc->store, &host_session(&alloc->host, key)->job.idle, idle);
}

void alloc_note_idle_gpu(struct alloc *alloc, unsigned number, int64_t idle)
{
    store_note_idle(&alloc->store, &alloc->host.gpus[number]->idle, idle);
}

void alloc_keep_measurements(struct alloc *alloc, struct moment now)
{
    store_keep_measurements(&alloc->store, now);
}

int alloc_note_sigterm(struct alloc *alloc, uint64_t key, int64_t kill_at, struct moment now,
                       struct refusal *why)
{
    struct change change = change_of(host_session(&alloc->host, key), CHANGE_NOTE);
    change.next.kill_at = kill_at;
    change.next.has_had_sigterm = true;
    return apply_one(alloc, change, now, why);
}

int alloc_note_members(struct alloc *alloc, uint64_t key, const struct process_id *members,
                       size_t count, struct moment now, struct refusal *why)
{
    store_begin(&alloc->store);
    for (size_t i = 0; i < count; i++)
        store_put_member(&alloc->store, key, members[i]);
    return store_commit(&alloc->store, now, why);
}

int alloc_recall_members(struct alloc *alloc, uint64_t key,
                         int (*take)(void *context, void *process_id), void *context)
{
    return store_read_members(&alloc->store, key, take, context);
}

int alloc_note_move(struct alloc *alloc, uint64_t key, struct moment now, struct refusal *why)
{
    struct change change = change_of(host_session(&alloc->host, key), CHANGE_NOTE);
    change.next.enclosure.was_moved = true;
    return apply_one(alloc, change, now, why);
}

struct job_record *alloc_job_record(struct alloc *alloc, uint64_t key)
{
    struct session *session = host_session(&alloc->host, key);
    return session ? &session->job : NULL;
}

void alloc_job_ended(struct alloc *alloc, uint64_t key)
{
    struct session *session = host_session(&alloc->host, key);
    if (session && !session->end_reason && !session->closing)
        session_mark_over(&alloc->host, session,
                          session->stop_reason ? session->stop_reason : END_EXITED);
}

void alloc_job_failed(struct alloc *alloc, uint64_t key)
{
    struct session *session = host_session(&alloc->host, key);
    if (session && !session->end_reason)
        session_mark_over(&alloc->host, session, END_UNSATISFIABLE);
}
