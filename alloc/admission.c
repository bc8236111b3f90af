#include "admission.h"

#include "alloc/model/gpus.h"
#include "alloc/model/rules.h"
#include "alloc/model/sessions.h"
#include "busy.h"
#include "queue.h"

int admit_change(const struct session *session, const struct asker *asker, struct refusal *why)
{
    if (asker->who.admin || asker->who.uid == session->owner.uid)
        return 0;
    return REFUSE(why, EPERM,
                  "session %s belongs to another user; only they or an admin may change it",
                  session->id);
}

int admit_continuation(const struct session *session, const struct asker *asker,
                       struct refusal *why)
{
    int error = admit_change(session, asker, why);
    if (!error && session->end_reason)
        return REFUSE(why, EIO, "session %s is over, but that could not be written yet; try again",
                      session->id);
    return error;
}

static int admit_new_session(const struct alloc *alloc, uid_t uid, struct refusal *why)
{
    const struct account *account = account_find(alloc, uid);
    if (account && account->sessions >= SESSIONS_PER_USER_MAX)
        return REFUSE(why, EDQUOT, "a user can have at most %d sessions; release some",
                      SESSIONS_PER_USER_MAX);
    if (alloc->session_count >= SESSIONS_MAX)
        return REFUSE(why, EDQUOT, "the host can have at most %d sessions; try again later",
                      SESSIONS_MAX);
    return 0;
}

int admit_request(const struct alloc *alloc, const struct session *session,
                  const struct asker *asker, const struct request *request, struct refusal *why)
{
    if (session && request->must_be_new)
        return REFUSE(why, EEXIST, "session %s exists and the request says new; pick another id",
                      session->id);
    if (session && *request->user && asker->who.uid != session->owner.uid)
        return REFUSE(why, EPERM, "session %s belongs to another user than %.40s", session->id,
                      request->user);
    return session ? admit_continuation(session, asker, why)
                   : admit_new_session(alloc, asker->who.uid, why);
}

int refuse_over_quota(const struct alloc *alloc, uid_t uid, uint64_t cost, struct refusal *why)
{
    const struct account *account = account_find(alloc, uid);
    uint64_t quota = rules_quota(alloc->config, uid);
    return REFUSE(why, EDQUOT,
                  "this needs %.4g GPUs on top of %.4g held, and the quota is %.4g; %s",
                  (double)cost / WHOLE_GPU, (double)(account ? account->used : 0) / WHOLE_GPU,
                  (double)quota / WHOLE_GPU,
                  cost > quota ? "ask for less" : "release a session, or use allocate with wait");
}

int admit_named_gpu(const struct alloc *alloc, unsigned number, const struct identity *who,
                    struct refusal *why)
{
    const struct gpu *gpu = alloc->gpus[number];
    if (!gpu)
        return REFUSE(why, ENODEV, "this host has no GPU %u; see status", number);
    if (gpu->masked)
        return REFUSE(why, ENODEV, "GPU %u is masked by the configuration; take another", number);
    if (!gpu_is_present(gpu))
        return REFUSE(why, ENODEV, "GPU %u is missing; take another", number);
    if (!rules_allow_gpu(gpu, who, true))
        return REFUSE(why, EPERM, "GPU %u is reserved for other users; take another", number);
    return 0;
}

int admit_gpu_now(const struct alloc *alloc, const struct gpu *gpu, const struct identity *claimant,
                  struct refusal *why)
{
    if (gpu->drained)
        return REFUSE(why, EBUSY, "GPU %u is drained%s%.200s; take another", gpu->number,
                      *gpu->drain_reason ? ": " : "", gpu->drain_reason);
    if (gpu_set_has(alloc->suspended, gpu->number))
        return REFUSE(why, EBUSY,
                      "GPU %u is on the card of GPU %u, which is missing but still held; take "
                      "another",
                      gpu->number, gpu_missing_sibling(alloc, gpu)->number);
    /* No waiter could have the GPU that the claimant's own process is on. */
    if (claimant && busy_is_caused_by(alloc, gpu, claimant->uid))
        return 0;
    const struct gpu_process *stranger = alloc_first_stranger(alloc, gpu);
    if (stranger)
        return REFUSE(why, EBUSY,
                      "GPU %u is busy with process %d (%s), which is in no session; take another%s",
                      gpu->number, stranger->pid, *stranger->name ? stranger->name : "unknown",
                      claimant ? ""
                               : ", or if the process is yours, write to one of this GPU's slots");
    const struct session *waiter = queue_holder(alloc, gpu_set_of(gpu->number));
    if (waiter)
        return REFUSE(why, EBUSY,
                      "GPU %u is held back for the earlier waiter %s; use allocate with wait to "
                      "join the queue",
                      gpu->number, waiter->id);
    return 0;
}
