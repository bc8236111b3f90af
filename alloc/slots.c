#include "slots.h"

#include "admission.h"
#include "alloc/model/gpus.h"
#include "alloc/model/rules.h"
#include "alloc/model/sessions.h"
#include "busy.h"
#include "change.h"

static size_t claim_index(const struct session *session, unsigned gpu, unsigned slot)
{
    size_t index = 0;
    while (index < session->claim_count &&
           (session->claims[index].gpu != gpu || session->claims[index].slot != slot))
        index++;
    return index;
}

/* Gives `next` an array of its own, with room for one more claim. */
static int copy_claims(struct session *next, struct refusal *why)
{
    struct claim *claims = calloc(next->claim_count + 1, sizeof(*claims));
    if (!claims)
        return REFUSE_NO_MEMORY(why);
    for (size_t i = 0; i < next->claim_count; i++)
        claims[i] = next->claims[i];
    next->claims = claims;
    return 0;
}

static int admit_slot(const struct alloc *alloc, const struct identity *who, const struct gpu *gpu,
                      unsigned slot, struct refusal *why)
{
    int error = rules_check_user(alloc->config, who, why);
    if (!error)
        error = admit_named_gpu(alloc, gpu->number, who, why);
    if (error)
        return error;
    if (gpu->holders[slot])
        return REFUSE(why, EBUSY,
                      "slot %u/%u is held by session %s; take a free one, or use allocate",
                      gpu->number, slot, gpu->holders[slot]->id);
    busy_look_again(alloc, gpu_set_of(gpu->number));
    error = admit_gpu_now(alloc, gpu, who, why);
    if (error)
        return error;
    uint32_t cost = gpu_slot_weight(gpu);
    if (cost > account_budget(alloc, who->uid, account_find(alloc, who->uid)))
        return refuse_over_quota(alloc, who->uid, cost, why);
    return 0;
}

/* Puts the slot, unless it has it, and the request's words into `next`. */
static int take_slot(const struct alloc *alloc, struct session *next, const struct asker *asker,
                     const struct request *request, const struct gpu *gpu, unsigned slot,
                     struct refusal *why)
{
    int error = copy_claims(next, why);
    if (error)
        return error;
    if (request->lease || next->claim_count == 0)
        terms_start_lease(alloc, &next->terms, request->lease, asker->now);
    if (request->pid)
        next->terms.process = asker->process;
    size_t index = claim_index(next, gpu->number, slot);
    if (index == next->claim_count)
        next->claims[next->claim_count++] = gpu_make_claim(gpu, slot, asker->now);
    next->claims[index].asked_lease = request->lease;
    next->claims[index].asked_pid = asker->process.pid;
    return 0;
}

static int start_session(struct alloc *alloc, const struct asker *asker,
                         const struct request *request, const struct gpu *gpu, unsigned slot,
                         struct outcome *outcome, struct refusal *why)
{
    struct session *session = session_new(alloc, request->id, asker->who.uid, NULL);
    if (!session)
        return REFUSE_NO_MEMORY(why);
    session->granted = asker->now.wall;
    int error = take_slot(alloc, session, asker, request, gpu, slot, why);
    if (error) {
        session_free(alloc, session);
        return error;
    }
    error = change_create(alloc, session, asker->now, why);
    if (!error)
        *outcome = (struct outcome){session->key, DID_CLAIM, gpu->number, slot, session->terms};
    return error;
}

static bool is_repetition(const struct session *session, const struct asker *asker,
                          const struct request *request, unsigned gpu, unsigned slot)
{
    const struct claim *claim = &session->claims[claim_index(session, gpu, slot)];
    return (!request->lease || request->lease == claim->asked_lease) &&
           (!request->pid || asker->process.pid == claim->asked_pid);
}

int alloc_claim_slot(struct alloc *alloc, const struct asker *asker, const struct request *request,
                     unsigned number, unsigned slot, struct outcome *outcome, struct refusal *why)
{
    const struct gpu *gpu = alloc->gpus[number];
    struct session *session = session_by_id(alloc, request->id);
    int error = admit_request(alloc, session, asker, request, why);
    if (error)
        return error;
    if (session && session->state == SESSION_QUEUED)
        return REFUSE(why, EEXIST, "session %s is queued; release it first, or pick another id",
                      session->id);
    bool holds_it = session && gpu->holders[slot] == session;
    if (holds_it && is_repetition(session, asker, request, number, slot)) {
        *outcome = (struct outcome){.session = session->key, .effect = DID_NOTHING};
        return 0;
    }

    /* An admin who adds to a user's session spends that user's quota. */
    struct identity who = asker->who;
    who.uid = session ? session->owner.uid : who.uid;
    error = rules_check_lease(alloc->config, request->lease, why);
    if (!error && !holds_it)
        error = admit_slot(alloc, &who, gpu, slot, why);
    if (error)
        return error;
    if (!session)
        return start_session(alloc, asker, request, gpu, slot, outcome, why);

    struct outcome done = {session->key, holds_it ? DID_SET_TERMS : DID_CLAIM, number, slot,
                           session->terms};
    struct session next = *session;
    error = take_slot(alloc, &next, asker, request, gpu, slot, why);
    if (!error)
        error = change_update(alloc, session, &next, asker->now, why);
    if (!error)
        *outcome = done;
    return error;
}

int slot_give_back(struct alloc *alloc, struct session *session, unsigned gpu, unsigned slot,
                   struct terms terms, enum end_reason reason, struct moment now,
                   struct refusal *why)
{
    if (session->claim_count == 1)
        return change_end(alloc, session, reason, now, why);
    struct session next = *session;
    int error = copy_claims(&next, why);
    if (error)
        return error;
    next.claims[claim_index(session, gpu, slot)] = next.claims[--next.claim_count];
    next.terms = terms;
    return change_update(alloc, session, &next, now, why);
}

int alloc_release_slot(struct alloc *alloc, const struct asker *asker, const char *id, unsigned gpu,
                       unsigned slot, struct refusal *why)
{
    struct session *holder = alloc->gpus[gpu]->holders[slot];
    if (!holder)
        return 0;
    if (strcmp(holder->id, id) != 0)
        return REFUSE(why, EPERM, "slot %u/%u is held by session %s, not by %s", gpu, slot,
                      holder->id, id);
    int error = admit_change(holder, asker, why);
    if (error)
        return error;
    return slot_give_back(alloc, holder, gpu, slot, holder->terms, END_RELEASED, asker->now, why);
}
