#include "limits.h"

#include "fs/session/tracker.h"

/* A cancellation that cannot be written now is made at a later sample. */
static void cancel(const struct monitor *monitor, const struct session *session,
                   enum end_reason reason)
{
    struct refusal unused;
    (void)alloc_cancel(monitor->runner->alloc, session->id, session->owner.uid, reason,
                       moment_now(), &unused);
}

/* Its owner's own waiters may lack nothing but the quota that it uses up. Filler and the sessions
 * inside another have no claim to its GPUs. */
static bool is_wanted(const struct host *host, const struct session *session)
{
    FOR_EACH_COHORT(cohort, host) {
        const struct standing *standing = &cohort->standing;
        struct gpu_set wanted =
            cohort->account == session->account ? standing->plan.serviceable : standing->wanted;
        if (cohort->tier <= TIER_NORMAL && standing->held_up != HELD_UP_BY_RESERVATION &&
            gpu_sets_meet(wanted, session_gpus(session)))
            return true;
    }
    return false;
}

static bool is_too_idle(const struct host *host, const struct session *session)
{
    const struct tracker *tracker = tracker_of(session);
    return host->config->idle_limit && !session->period.is_maintenance && tracker->idle_since &&
           tracker->sampled_at - tracker->idle_since >= host->config->idle_limit &&
           is_wanted(host, session);
}

static bool is_over_memory(const struct host *host, const struct session *session)
{
    const struct tracker *tracker = tracker_of(session);
    return host->config->over_memory == BREACH_CANCEL && tracker->over_memory_since &&
           tracker->sampled_at - tracker->over_memory_since >= host->config->grace;
}

/* Whether a GPU that the queue wants is about to come free. One that does not stop is passed over.
 */
static bool is_making_room(const struct host *host, int64_t now)
{
    FOR_EACH_HOLDER_IN(holder, host, NULL)
        if (holder->stop_reason && holder->kill_at > now - SECOND &&
            gpu_sets_meet(session_gpus(holder), host->calendar.wanted))
            return true;
    return host->calendar.queue_due <= now;
}

/* Idle sessions go one at a time, the longest idle first, since one may be all that the queue
 * needs.
 */
static void cancel_longest_idle(const struct monitor *monitor)
{
    const struct host *host = monitor->host;
    const struct session *longest = NULL;
    FOR_EACH_HOLDER_IN(holder, host, NULL)
        if (!holder->stop_reason && is_too_idle(host, holder) &&
            (!longest || tracker_of(holder)->idle_since < tracker_of(longest)->idle_since))
            longest = holder;
    if (longest && !is_making_room(host, moment_now().boot))
        cancel(monitor, longest, END_IDLE);
}

void limits_apply(const struct monitor *monitor, struct gpu_set gpus)
{
    const struct host *host = monitor->host;
    FOR_EACH_HOLDER(holder, host)
        if (!holder->stop_reason && is_over_memory(host, holder) &&
            gpu_sets_meet(session_gpus(holder), gpus))
            cancel(monitor, holder, END_OVER_MEMORY);
    if (host->config->idle_limit)
        cancel_longest_idle(monitor);
}
