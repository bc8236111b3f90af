/* What each waiter waits for, in words. */
#include "model.h"

#define FOR_QUOTA "room in its user's quota"
#define FOR_OWN "GPUs, behind an earlier request of the same user"

static const char *cause_of_drain(const struct gpu *gpu, char text[WAITS_FOR_SIZE])
{
    if (!*gpu->drain_reason)
        return "a drained GPU to be resumed";
    (void)snprintf(text, WAITS_FOR_SIZE, "a drained GPU to be resumed (GPU %u: %s)", gpu->number,
                   gpu->drain_reason);
    return text;
}

static const char *cause_beyond_gpus(const struct host *host, const struct plan *plan,
                                     char text[WAITS_FOR_SIZE])
{
    struct gpu_set suspended = gpu_set_and(plan->possible, host->suspended);
    if (!gpu_set_empty(plan->serviceable))
        return FOR_QUOTA;
    FOR_EACH_GPU(number, suspended)
        if (host->gpus[number]->drained)
            return cause_of_drain(host->gpus[number], text);
    FOR_EACH_GPU(number, suspended)
        if (gpu_has_failed(host->gpus[number]))
            return "a failed GPU to recover";
    if (!gpu_set_within(suspended, host->offered))
        return "a missing GPU to come back";
    return gpu_set_empty(suspended) ? "a GPU to empty and take its new slot count"
                                    : "the holder of a missing GPU on the same card to end";
}

static bool may_lack_memory(const struct host *host, const struct demand *demand,
                            struct gpu_set gpus)
{
    FOR_EACH_GPU(number, gpu_set_minus(gpu_set_and(gpus, host->cluttered), host->busy))
        if (host->gpus[number]->lost_memory)
            return demand->memory || demand->kind != REQUEST_WHOLE;
    return false;
}

/* Those of the GPUs that it wants which are not booked for somebody ahead of it. */
static struct gpu_set unbooked_for(const struct host *host, const struct waiter *waiter,
                                   bool *is_postponed)
{
    const struct calendar *calendar = &host->calendar;
    uint64_t key = waiter->session->key;
    struct gpu_set unbooked = waiter->cohort->standing.wanted;
    bool goes_by_age = !calendar->is_ranked && waiter->cohort->tier == TIER_NORMAL;
    /* Nearly all waiters are behind every booking, and a report asks for each of them. */
    if (goes_by_age ? calendar->count > 0 && calendar->bookings[calendar->count - 1].session < key
                    : waiter != TAILQ_FIRST(&waiter->cohort->members))
        return gpu_set_minus(unbooked, calendar->booked);
    for (const struct booking *booking = calendar->bookings;
         booking < calendar->bookings + calendar->count; booking++) {
        if (booking->session == key) {
            *is_postponed = booking->is_postponed;
            break;
        }
        if (!goes_by_age || booking->session < key || booking->until == NEVER)
            unbooked = gpu_set_minus(unbooked, booking->gpus);
    }
    return unbooked;
}

static const char *cause_of_reservation(const struct session *reservation,
                                        char text[WAITS_FOR_SIZE])
{
    (void)snprintf(text, WAITS_FOR_SIZE, "the %s %s to be over",
                   reservation->period.is_maintenance ? "maintenance window" : "reservation",
                   reservation->id);
    return text;
}

/* The running maintenance window that has the first of these GPUs, or NULL. */
static const struct session *window_on(const struct host *host, struct gpu_set gpus)
{
    const struct session *holder = host->gpus[gpu_set_next(gpus, 0)]->holders[0];
    return holder && holder->period.is_maintenance ? holder : NULL;
}

static bool cause_of_lateness(const struct host *host, const struct session *reservation,
                              char text[WAITS_FOR_SIZE])
{
    FOR_EACH_HOLDER_IN(holder, host, NULL)
        if (gpu_sets_meet(session_gpus(holder), reservation->period.gpus))
            return snprintf(text, WAITS_FOR_SIZE, "session %s to leave its GPUs", holder->id) > 0;
    return false;
}

/* A pass looks only so far into a line, and the others' standings may be of an earlier budget. */
static const char *cause_far_back(const struct host *host, const struct cohort *cohort)
{
    const struct standing *standing = &cohort->standing;
    if (standing->budget == NO_QUOTA || gpu_set_empty(standing->plan.serviceable))
        return NULL;
    uint64_t budget = account_budget(host, cohort->account);
    if (budget == standing->budget)
        return NULL;
    return standing->plan.least_cost > budget ? FOR_QUOTA : FOR_OWN;
}

const char *waiter_waits_for(const struct host *host, const struct waiter *waiter,
                             char text[WAITS_FOR_SIZE])
{
    const struct cohort *cohort = waiter->cohort;
    const struct standing *standing = &cohort->standing;
    bool is_postponed = false;
    if (cohort->tier == TIER_INSIDE && session_is_pending(cohort->scope)) {
        (void)snprintf(text, WAITS_FOR_SIZE, "session %s to begin", cohort->scope->id);
        return text;
    }
    if (standing->plan.generation != host->generation)
        return "GPUs to come free";
    const char *far_back = cause_far_back(host, cohort);
    if (far_back)
        return far_back;
    if (gpu_set_empty(standing->wanted))
        return cause_beyond_gpus(host, &standing->plan, text);
    if (standing->held_up == HELD_UP_BY_OWN)
        return FOR_OWN;
    if (cohort->tier == TIER_INSIDE)
        return "GPUs of the session that it is in to come free";
    if (cohort->tier == TIER_FILLER)
        return "GPUs that nobody else wants";
    const struct session *reservation = standing->reservation
                                            ? host_session(host, standing->reservation)
                                            : window_on(host, standing->wanted);
    if (reservation)
        return cause_of_reservation(reservation, text);
    if (cohort->tier == TIER_RESERVED && standing->held_up != HELD_UP_BY_FILLER &&
        cause_of_lateness(host, cohort->scope, text))
        return text;
    if (standing->held_up == HELD_UP_BY_FILLER && waiter == TAILQ_FIRST(&cohort->members))
        return "filler to stop";
    struct gpu_set unbooked = unbooked_for(host, waiter, &is_postponed);
    if (is_postponed)
        return "the daemon to be able to record its grant";
    if (gpu_set_empty(unbooked))
        return "GPUs, behind an earlier waiter";
    if (may_lack_memory(host, &cohort->demand, unbooked))
        return "GPUs, or memory that is in use on them, to come free";
    return !host->calendar.is_ranked && waiter->hold.spell == standing->spell &&
                   waiter->hold.has_lapsed
               ? "running sessions to end; others may pass meanwhile"
               : "GPUs to come free";
}
