/* A request written to `allocate`: granted whole, queued, or refused with its reason. */
#include "admission.h"
#include "alloc/model/rules.h"
#include "alloc/model/sessions.h"
#include "busy.h"
#include "change.h"
#include "queue.h"

#include <inttypes.h>

static bool has_unknown_memory(const struct alloc *alloc)
{
    FOR_EACH_GPU(number, alloc->offered)
        if (alloc->gpus[number]->device.memory == 0)
            return true;
    return false;
}

static int refuse_never(const struct alloc *alloc, const struct demand *demand,
                        const struct identity *who, struct refusal *why)
{
    FOR_EACH_GPU(number, demand->on) {
        int error = admit_named_gpu(alloc, number, who, why);
        if (error)
            return error;
    }
    if (gpu_set_empty(alloc->offered))
        return REFUSE(why, ENODEV, "this host has no GPU to give; see status");

    struct gpu_set matching = fit_matching(alloc, demand, who);
    unsigned slots = 0, of_one_model = 0;
    FOR_EACH_GPU(number, matching) {
        slots += alloc->gpus[number]->slot_count;
        of_one_model = MAX(of_one_model,
                           gpu_set_count(gpu_set_and(matching, alloc->gpus[number]->same_model)));
    }
    char words[REQUEST_TEXT_SIZE];
    request_format(&(struct request){.demand = *demand}, words);
    if (slots == 0)
        return REFUSE(
            why, ENODEV, "no GPU that you may use here matches %.200s%s; see status", words,
            demand->memory && has_unknown_memory(alloc) ? " (one of unknown memory never does)"
                                                        : "");
    if (demand->kind == REQUEST_WHOLE)
        return REFUSE(why, ENODEV,
                      "this host can never give %.200s: it has at most %u such GPUs of one model",
                      words, of_one_model);
    return REFUSE(why, ENODEV, "this host can never give %.200s: the matching GPUs have %u slots%s",
                  words, slots,
                  slots < demand->amount ? "" : ", but not with that much memory each");
}

static bool would_fit(const struct alloc *alloc, const struct demand *demand, struct gpu_set gpus)
{
    return !gpu_set_empty(fit_usable(alloc, demand, gpus, AS_IT_IS, NO_QUOTA));
}

/* A GPU whose drain, waiter or stranger is the reason for a refusal; NULL if holders are. */
static const struct gpu *gpu_in_the_way(const struct alloc *alloc, const struct demand *demand,
                                        const struct plan *plan)
{
    struct gpu_set with_room = gpu_set_and(plan->possible, alloc->with_room), causes = {0};
    struct gpu_set in_service = gpu_set_minus(with_room, alloc->suspended);
    if (gpu_set_empty(plan->serviceable))
        causes = gpu_set_and(plan->possible, alloc->suspended);
    else if (would_fit(alloc, demand, gpu_set_minus(in_service, alloc->busy)))
        causes = gpu_set_and(in_service, alloc_held_back_gpus(alloc));
    else if (would_fit(alloc, demand, in_service))
        causes = gpu_set_and(in_service, alloc->busy);
    else if (would_fit(alloc, demand, with_room))
        causes = gpu_set_and(with_room, alloc->suspended);
    return alloc_gpu(alloc, gpu_set_next(causes, 0));
}

static int refuse_not_now(const struct alloc *alloc, const struct demand *demand,
                          const struct plan *plan, struct refusal *why)
{
    struct gpu_set unavailable =
        gpu_set_or(gpu_set_or(alloc->suspended, alloc->busy), alloc->held_back);
    unsigned free_gpus = 0, free_slots = 0;
    FOR_EACH_GPU(number, gpu_set_minus(plan->possible, unavailable)) {
        free_gpus += alloc->gpus[number]->used == 0;
        free_slots += alloc->gpus[number]->slot_count - alloc->gpus[number]->used;
    }
    const struct gpu *obstacle = gpu_in_the_way(alloc, demand, plan);
    int error = obstacle ? admit_gpu_now(alloc, obstacle, NULL, why) : 0;
    if (error)
        return error;
    if (demand->kind == REQUEST_WHOLE)
        return REFUSE(why, EBUSY,
                      "too few matching GPUs are free now (%u free, %" PRIu64
                      " of one model needed); add wait to queue",
                      free_gpus, demand->amount);
    return REFUSE(why, EBUSY,
                  "the request does not fit the %u matching slots that are free now; add wait to "
                  "queue",
                  free_slots);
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

static int prepare_to_wait(const struct alloc *alloc, struct session *session,
                           const struct asker *asker, const struct request *request,
                           struct refusal *why)
{
    session->owner.groups =
        calloc(MIN(asker->who.group_count, WAITER_GROUPS_MAX) + 1, sizeof(gid_t));
    if (!session->owner.groups || waiter_attach(session, &request->demand) < 0)
        return REFUSE_NO_MEMORY(why);
    keep_groups(alloc->config, &asker->who, &session->owner);
    session->terms.deadline = request->wait == NEVER ? NEVER : asker->now.boot + request->wait;
    return 0;
}

/* Without a grant, the session is queued. */
static int create(struct alloc *alloc, const struct asker *asker, const struct request *request,
                  const char *words, const struct grant *grant, struct outcome *outcome,
                  struct refusal *why)
{
    struct session *session = session_new(alloc, request->id, asker->who.uid, words);
    if (!session)
        return REFUSE_NO_MEMORY(why);
    session->owner.admin = asker->who.admin;
    session->terms.lease = request->lease;
    session->terms.process = asker->process;
    int error = grant ? session_take_grant(alloc, session, grant, asker->now, why)
                      : prepare_to_wait(alloc, session, asker, request, why);
    if (error) {
        session_free(alloc, session);
        return error;
    }
    error = change_create(alloc, session, asker->now, why);
    if (error)
        return error;
    if (session->waiter)
        queue_place_last(alloc, session->waiter, asker->now);
    *outcome = (struct outcome){.session = session->key, .effect = DID_CREATE};
    return 0;
}

static int grant_or_queue(struct alloc *alloc, const struct asker *asker,
                          const struct request *request, const char *words, struct outcome *outcome,
                          struct refusal *why)
{
    const struct demand *demand = &request->demand;
    uid_t uid = asker->who.uid;
    struct plan plan = fit_plan(alloc, demand, &asker->who);
    if (gpu_set_empty(plan.possible))
        return refuse_never(alloc, demand, &asker->who, why);

    struct grant grant;
    struct gpu_set open = gpu_set_minus(plan.serviceable, alloc->held_back);
    busy_look_again(alloc, gpu_set_and(open, alloc->busy));
    uint64_t budget = account_budget(alloc, uid, account_find(alloc, uid));
    if (busy_choose(alloc, demand, open, budget, &grant))
        return create(alloc, asker, request, words, &grant, outcome, why);
    if (request->wait && plan.least_cost <= rules_quota(alloc->config, uid))
        return create(alloc, asker, request, words, NULL, outcome, why);
    if (plan.least_cost > budget)
        return refuse_over_quota(alloc, uid, plan.least_cost, why);
    return refuse_not_now(alloc, demand, &plan, why);
}

int alloc_request(struct alloc *alloc, const struct asker *asker, const struct request *request,
                  struct outcome *outcome, struct refusal *why)
{
    char words[REQUEST_TEXT_SIZE];
    struct request resolved = *request;
    resolved.pid = asker->process.pid;
    request_format(&resolved, words);

    const struct session *session = session_by_id(alloc, request->id);
    int error = admit_request(alloc, session, asker, request, why);
    if (error)
        return error;
    if (session && (!session->request || strcmp(session->request, words) != 0))
        return REFUSE(why, EEXIST,
                      "session %s exists with a different request (%.150s); release it or pick "
                      "another id",
                      session->id, session->request ? session->request : "a write to a slot");
    if (session) {
        *outcome = (struct outcome){.session = session->key, .effect = DID_NOTHING};
        return 0;
    }
    error = rules_check_user(alloc->config, &asker->who, why);
    if (!error)
        error = rules_check_lease(alloc->config, request->lease, why);
    return error ? error : grant_or_queue(alloc, asker, request, words, outcome, why);
}
