/* Lines in `errors` that refuse nothing: the request was met, but not quite as it was meant. */
#include "fs/util/text.h"
#include "handlers.h"

static void tell_of_cut_lease(struct files *files, const struct session *session, const char *news)
{
    struct refusal notice;
    char time[TIME_TEXT_SIZE];
    refusal_set(&notice, "%s a lease that ends at %s, when a reservation begins", news,
                format_time(session_lease_end(session, moment_now()), time));
    errors_add(files, session->owner.uid, NULL, session->id, &notice);
}

static void tell_of_endless_holder(struct files *files, const struct host *host,
                                   const struct session *session)
{
    struct refusal notice;
    if (session->period.is_maintenance && host->config->overrun == BREACH_CANCEL)
        return;
    FOR_EACH_HOLDER_IN(holder, host, NULL) {
        if (holder->terms.lease_until != NEVER || session_is_filler(holder) ||
            !gpu_sets_meet(session_gpus(holder), session->period.gpus))
            continue;
        refusal_set(
            &notice,
            "reserved, but session %s is on its GPUs without a lease, and will be waited for",
            holder->id);
        errors_add(files, session->owner.uid, NULL, session->id, &notice);
        return;
    }
}

/* gpufs-run, which always names its command, tells its user itself. */
static void tell_if_share_is_whole(struct files *files, const struct session *session)
{
    const struct claim *claim = session->claims;
    struct refusal notice;
    if (!session->request || !has_prefix(session->request, "gpus=0.") || *session->job.command ||
        session->claim_count < claim->slot_count)
        return;
    int length = (int)strcspn(session->request, " ");
    if (claim->slot_count == 1)
        refusal_set(&notice,
                    "granted, but %.*s takes all of GPU %u, which has only one slot; an admin can "
                    "give it more",
                    length, session->request, claim->gpu);
    else
        refusal_set(&notice,
                    "granted, but %.*s takes all of GPU %u, since a share is rounded up to its %u "
                    "slots",
                    length, session->request, claim->gpu, claim->slot_count);
    errors_add(files, session->owner.uid, NULL, session->id, &notice);
}

void notices_add(struct files *files, const struct session *before, const struct session *session,
                 enum change_kind kind)
{
    if (kind == CHANGE_RESERVED)
        tell_of_endless_holder(files, files->host, session);
    if (kind == CHANGE_TERMS && session->terms.is_cut &&
        session->terms.lease_until < before->terms.lease_until)
        tell_of_cut_lease(files, session, "for maintenance, it now has");
    if (kind == CHANGE_GRANTED && session->terms.is_cut)
        tell_of_cut_lease(files, session, "granted, but with");
    if (kind == CHANGE_GRANTED)
        tell_if_share_is_whole(files, session);
}
