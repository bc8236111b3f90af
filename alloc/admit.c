/* Whether a request is allowed at all, however many GPUs are free. */
#include "internal.h"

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
    if (!error && session->stop_reason)
        return REFUSE(why, ECANCELED, "session %s is cancelled, and ends when its job has stopped",
                      session->id);
    if (!error && session->end_reason)
        return REFUSE(why, EIO, "session %s is over, but that could not be written yet; try again",
                      session->id);
    return error;
}

static int admit_new_session(const struct host *host, uid_t uid, struct refusal *why)
{
    const struct account *account = account_find(host, uid);
    if (account && account->sessions >= SESSIONS_PER_USER_MAX)
        return REFUSE(why, EDQUOT, "a user can have at most %d sessions; release some",
                      SESSIONS_PER_USER_MAX);
    if (host->session_count >= SESSIONS_MAX)
        return REFUSE(why, EDQUOT, "the host can have at most %d sessions; try again later",
                      SESSIONS_MAX);
    return 0;
}

int admit_request(const struct host *host, const struct session *session, const struct asker *asker,
                  const struct request *request, struct refusal *why)
{
    if (session && request->must_be_new)
        return REFUSE(why, EEXIST, "session %s exists and the request says new; pick another id",
                      session->id);
    if (session && *request->user && asker->who.uid != session->owner.uid)
        return REFUSE(why, EPERM, "session %s belongs to another user than %.40s", session->id,
                      request->user);
    return session ? admit_continuation(session, asker, why)
                   : admit_new_session(host, asker->who.uid, why);
}

int admit_user(const struct config *config, const struct identity *who, struct refusal *why)
{
    if (rules_allow_user(config, who))
        return 0;
    return REFUSE(why, EPERM, "you are not among the users who may allocate here; ask an admin");
}

int admit_lease(const struct config *config, int64_t lease, struct refusal *why)
{
    char limit[QUANTITY_TEXT_SIZE];
    if (config->max_lease == 0 || lease <= config->max_lease)
        return 0;
    return REFUSE(why, EINVAL,
                  "the longest lease here is %s (max_lease); ask for that and renew it",
                  format_duration(config->max_lease, limit));
}

int admit_named_gpu(const struct host *host, unsigned number, const struct identity *who,
                    struct refusal *why)
{
    const struct gpu *gpu = host->gpus[number];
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
