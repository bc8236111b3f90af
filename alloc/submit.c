/* Requests for slots, written to `allocate` or to a slot. */
#include "internal.h"

/* A session that is only proposed: nothing knows of it until its first change is applied. */
static struct session *propose(struct host *host, const struct asker *asker, const char *id,
                               const char *words)
{
    struct session *session = session_new(host, id, asker->who.uid, words);
    if (session) {
        session->key = host->last_key + 1;
        session->created = asker->now.wall;
    }
    return session;
}

static bool must_wait(const struct decisions *decisions, const struct session *session)
{
    for (size_t i = 0; i < decisions->change_count; i++)
        if (decisions->changes[i].session == session)
            return session_is_pending(&decisions->changes[i].next);
    return false;
}

/* Has the scheduler grant, queue or refuse it. Frees a proposed session that is not accepted. */
static int submit(struct alloc *alloc, const struct arrival *arrival, struct refusal *why)
{
    struct host *host = &alloc->host;
    struct moment now = arrival->asker->now;
    const struct gpu_set clearing = host->calendar.clearing;
    int error;
    for (bool is_decided = false; !is_decided;) {
        struct decisions decisions;
        error = decide_after_scans(alloc, &(struct pass_input){host, .arrival = arrival}, now,
                                   &decisions, why);
        if (!error && decisions.change_count == 0)
            error = explain_refusal(host, arrival, why);
        if (!error && arrival->asker->lacks_groups && must_wait(&decisions, arrival->session))
            error = REFUSE(why, ENODATA, "a request that waits needs its user's groups");
        if (!error) {
            host->last_key = MAX(host->last_key, arrival->session->key);
            error = apply(alloc, &decisions, now, why);
        }
        is_decided = error || !decisions.makes_room;
        /* What the filler leaves is this request's. */
        host->calendar.clearing = is_decided ? host->calendar.clearing : clearing;
        decisions_done(&decisions);
    }
    if (!arrival->session->is_registered)
        session_free(host, arrival->session);
    return error;
}

/* The groups that the rules name come first, in case there are too many to keep. */
static void keep_groups(const struct config *config, const struct identity *who,
                        struct identity *owner)
{
    for (int named = 1; named >= 0; named--)
        for (size_t i = 0; i < who->group_count && owner->group_count < WAITER_GROUPS_MAX; i++)
            if (rules_name_group(config, who->groups[i]) == named)
                owner->groups[owner->group_count++] = who->groups[i];
}

static int prepare_to_wait(struct host *host, struct session *session, const struct asker *asker,
                           const struct request *request)
{
    session->owner.groups =
        calloc(MIN(asker->who.group_count, WAITER_GROUPS_MAX) + 1, sizeof(gid_t));
    if (!session->owner.groups)
        return -ENOMEM;
    keep_groups(host->config, &asker->who, &session->owner);
    struct moment now = asker->now;
    if (!session->period.start && request->wait != NEVER)
        session->wait_until = now.boot + request->wait;
    if (!session->period.start && session->period.until)
        session->wait_until = MIN(session->wait_until, boot_time_of(session->period.until, now));
    session->waiter = waiter_new(host, session, session, &request->demand);
    return session->waiter ? 0 : -ENOMEM;
}

/* The clients, which name their command, write again without `new` when the mount has been away.
 * A waiter that was cancelled meanwhile must not come back by that. */
static int check_not_cancelled(struct alloc *alloc, const struct asker *asker,
                               const struct request *request, const char *words,
                               struct refusal *why)
{
    if (request->must_be_new || !*request->command || !asker->process.pid)
        return 0;
    int64_t started = (int64_t)asker->process.start_time * (SECOND / sysconf(_SC_CLK_TCK));
    int result = ledger_has_cancelled(&alloc->store, request->id, words, asker->process.pid,
                                      wall_time_of(started, asker->now));
    if (result < 0)
        return REFUSE(why, -result, "cannot read the history: %s", strerror(-result));
    return result ? REFUSE(why, ECANCELED, "session %s was cancelled", request->id) : 0;
}

static int start_session(struct alloc *alloc, const struct asker *asker,
                         const struct request *request, const char *words, struct outcome *outcome,
                         struct refusal *why)
{
    struct host *host = &alloc->host;
    struct period period;
    int error = check_not_cancelled(alloc, asker, request, words, why);
    if (!error)
        error = admit_new_request(host, asker, request, &period, why);
    if (error)
        return error;
    struct session *session = propose(host, asker, request->id, words);
    if (!session)
        return REFUSE_NO_MEMORY(why);
    session->owner.admin = asker->who.admin;
    session->period = period;
    session->priority = request->priority;
    session->kind = kind_of(request);
    session->outer = *request->in ? host_session_named(host, request->in) : NULL;
    if ((request->wait || period.start) && prepare_to_wait(host, session, asker, request) < 0) {
        session_free(host, session);
        return REFUSE_NO_MEMORY(why);
    }
    SET_TEXT(session->job.command, request->command);
    session->terms.lease =
        period.until ? session_lease_wanted(session, asker->now) : request->lease;
    session->terms.process = asker->process;
    session->terms.binding = asker->binding;
    session->enclosure = asker->enclosure;
    *outcome = (struct outcome){.session = session->key, .effect = DID_CREATE};
    return submit(alloc, &(struct arrival){session, asker, .request = request}, why);
}

static int accept_repetition(struct alloc *alloc, const struct session *session,
                             struct outcome *outcome, struct refusal *why)
{
    *outcome = (struct outcome){.session = session->key, .effect = DID_NOTHING};
    return apply_nothing(alloc, session->id, why);
}

int alloc_request(struct alloc *alloc, const struct asker *asker, const struct request *request,
                  struct outcome *outcome, struct refusal *why)
{
    const struct host *host = &alloc->host;
    char words[REQUEST_TEXT_SIZE];
    struct request resolved = *request;
    resolved.pid = asker->process.pid;
    request_format(&resolved, words);

    const struct session *session = host_session_named(host, request->id);
    int error = admit_request(host, session, asker, request, why);
    if (error)
        return error;
    if (session && (!session->request || strcmp(session->request, words) != 0))
        return REFUSE(why, EEXIST,
                      "session %s exists with a different request (%.150s); release it or pick "
                      "another id",
                      session->id, session->request ? session->request : "a write to a slot");
    if (session && request->binds_cgroup && session->enclosure.cgroup != asker->enclosure.cgroup)
        return REFUSE(why, EEXIST, "session %s ends with another cgroup; pick another id",
                      session->id);
    return session ? accept_repetition(alloc, session, outcome, why)
                   : start_session(alloc, asker, request, words, outcome, why);
}

/* A write to a slot that the session holds already sets its terms, unless it is a repetition. */
static int claim_again(struct alloc *alloc, const struct arrival *write, struct outcome *outcome,
                       struct refusal *why)
{
    const struct request *request = write->request;
    const struct claim *claim = session_claim(write->session, write->gpu->number, write->slot);
    bool is_repetition = (!request->lease || request->lease == claim->asked_lease) &&
                         (!request->pid || write->asker->process.pid == claim->asked_pid);
    if (is_repetition)
        return accept_repetition(alloc, write->session, outcome, why);
    *outcome = outcome_for(write->session, DID_SET_TERMS);
    int error = admit_lease(alloc->host.config, request->lease, why);
    if (error)
        return error;
    struct change change = change_of(write->session, CHANGE_TERMS);
    if (change_take_slot(&change, alloc->host.config, write->asker, request, write->gpu,
                         write->slot) < 0)
        return REFUSE_NO_MEMORY(why);
    error = admit_renewal(&alloc->host, write->session, &change.next, write->asker->now, why);
    if (error)
        free(change.claims_to_free);
    return error ? error : apply_one(alloc, change, write->asker->now, why);
}

int alloc_claim_slot(struct alloc *alloc, const struct asker *asker, const struct request *request,
                     unsigned gpu, unsigned slot, struct outcome *outcome, struct refusal *why)
{
    struct host *host = &alloc->host;
    struct session *session = host_session_named(host, request->id);
    struct arrival write = {session, asker, request, host->gpus[gpu], slot};
    int error = admit_request(host, session, asker, request, why);
    if (error)
        return error;
    if (session && session_is_pending(session))
        return REFUSE(why, EEXIST, "session %s is %s; release it first, or pick another id",
                      session->id, session_state_name(session->state));
    if (session && session->outer)
        return REFUSE(why, EEXIST,
                      "session %s is inside %s, and takes no slot of its own; pick another id",
                      session->id, session->outer->id);
    if (session && write.gpu->holders[slot] == session)
        return claim_again(alloc, &write, outcome, why);

    /* An admin who adds to a user's session acts as that user. */
    struct identity who = asker->who;
    who.uid = session ? session->owner.uid : who.uid;
    if ((error = admit_lease(host->config, request->lease, why)) ||
        (error = admit_user(host->config, &who, why)) ||
        (error = admit_named_gpu(host, gpu, &who, why)))
        return error;
    if (session && request->lease) {
        struct session renewed = *session;
        rules_start_lease(host->config, &renewed.terms, request->lease, asker->now.boot);
        if ((error = admit_renewal(host, session, &renewed, asker->now, why)))
            return error;
    }
    if (!session && !(write.session = propose(host, asker, request->id, NULL)))
        return REFUSE_NO_MEMORY(why);
    *outcome = outcome_for(write.session, DID_CLAIM);
    outcome->gpu = gpu;
    outcome->slot = slot;
    return submit(alloc, &write, why);
}
