/* The queue: its waiters, their cohorts, and what each waits for. */
#include "model.h"

#include <search.h>

static int compare_cohorts(const void *a, const void *b)
{
    const struct cohort *first = a, *second = b;
    const struct identity *one = &first->who, *other = &second->who;
    if (one->uid != other->uid)
        return COMPARE(one->uid, other->uid);
    if (one->admin != other->admin)
        return COMPARE(one->admin, other->admin);
    if (one->group_count != other->group_count)
        return COMPARE(one->group_count, other->group_count);
    for (size_t i = 0; i < one->group_count; i++)
        if (one->groups[i] != other->groups[i])
            return COMPARE(one->groups[i], other->groups[i]);
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): padding can only split one */
    return memcmp(&first->demand, &second->demand, sizeof(first->demand));
}

static struct cohort *cohort_get(struct host *host, const struct session *session,
                                 const struct demand *demand)
{
    const struct identity *who = &session->owner;
    struct cohort *cohort = calloc(1, sizeof(*cohort) + who->group_count * sizeof(gid_t));
    if (!cohort)
        return NULL;
    cohort->account = session->account;
    memcpy(&cohort->demand, demand, sizeof(*demand));
    cohort->who = *who;
    cohort->who.groups = (gid_t *)(cohort + 1);
    for (size_t i = 0; i < who->group_count; i++)
        cohort->who.groups[i] = who->groups[i];
    TAILQ_INIT(&cohort->members);
    struct cohort **found = tsearch(cohort, &host->by_demand, compare_cohorts);
    if (!found || *found != cohort)
        free(cohort);
    return found ? *found : NULL;
}

int session_add_waiter(struct host *host, struct session *session, const struct demand *demand)
{
    struct waiter *waiter = malloc(sizeof(*waiter));
    struct cohort *cohort = waiter ? cohort_get(host, session, demand) : NULL;
    if (!cohort) {
        free(waiter);
        return -ENOMEM;
    }
    cohort->references++;
    *waiter = (struct waiter){.session = session, .cohort = cohort};
    session->waiter = waiter;
    return 0;
}

void waiter_free(struct host *host, struct waiter *waiter)
{
    if (waiter && --waiter->cohort->references == 0) {
        tdelete(waiter->cohort, &host->by_demand, compare_cohorts);
        free(waiter->cohort);
    }
    free(waiter);
}

void queue_join(struct host *host, struct waiter *waiter)
{
    struct cohort *cohort = waiter->cohort;
    if (TAILQ_EMPTY(&cohort->members)) {
        TAILQ_INSERT_TAIL(&host->cohorts, cohort, link);
        host->cohort_count++;
    }
    TAILQ_INSERT_TAIL(&cohort->members, waiter, cohort_link);
    TAILQ_INSERT_TAIL(&host->queue, waiter, link);
    cohort->account->waiters++;
    host->waiter_count++;
}

void queue_forget_bookings_of(struct host *host, const struct session *session)
{
    for (size_t i = 0; i < host->calendar.count; i++)
        if (host->calendar.bookings[i].session == session->key)
            host->calendar.queue_due = 0;
}

void queue_leave(struct host *host, struct waiter *waiter)
{
    struct cohort *cohort = waiter->cohort;
    TAILQ_REMOVE(&host->queue, waiter, link);
    TAILQ_REMOVE(&cohort->members, waiter, cohort_link);
    if (TAILQ_EMPTY(&cohort->members)) {
        TAILQ_REMOVE(&host->cohorts, cohort, link);
        host->cohort_count--;
    }
    cohort->account->waiters--;
    host->waiter_count--;
    queue_forget_bookings_of(host, waiter->session);
}

void calendar_copy(struct calendar *to, const struct calendar *from)
{
    memcpy(to, from, offsetof(struct calendar, bookings) + from->count * sizeof(struct booking));
}

static const char *cause_beyond_gpus(const struct host *host, const struct plan *plan)
{
    struct gpu_set suspended = gpu_set_and(plan->possible, host->suspended);
    if (!gpu_set_empty(plan->serviceable))
        return "room in its user's quota";
    FOR_EACH_GPU(number, suspended)
        if (host->gpus[number]->drained)
            return "a drained GPU to be resumed";
    FOR_EACH_GPU(number, suspended)
        if (gpu_has_failed(host->gpus[number]))
            return "a failed GPU to recover";
    if (!gpu_set_empty(gpu_set_minus(suspended, host->offered)))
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

const char *waiter_waits_for(const struct host *host, const struct waiter *waiter)
{
    const struct standing *standing = &waiter->cohort->standing;
    struct gpu_set unbooked = standing->wanted;
    if (standing->plan.generation != host->generation)
        return "GPUs to come free";
    if (gpu_set_empty(standing->wanted))
        return cause_beyond_gpus(host, &standing->plan);
    /* Nearly all waiters are behind every booking, and a report asks for each of them. */
    size_t count = host->calendar.count;
    bool is_behind_all =
        count > 0 && host->calendar.bookings[count - 1].session < waiter->session->key;
    if (is_behind_all)
        unbooked = gpu_set_minus(unbooked, host->calendar.booked);
    for (size_t i = 0; !is_behind_all && i < count; i++) {
        const struct booking *booking = &host->calendar.bookings[i];
        if (booking->session == waiter->session->key && booking->is_postponed)
            return "the daemon to be able to record its grant";
        if (booking->session < waiter->session->key)
            unbooked = gpu_set_minus(unbooked, booking->gpus);
    }
    if (gpu_set_empty(unbooked))
        return "GPUs, behind an earlier waiter";
    if (may_lack_memory(host, &waiter->cohort->demand, unbooked))
        return "GPUs, or memory that is in use on them, to come free";
    return waiter->hold.spell == standing->spell && waiter->hold.has_lapsed
               ? "running sessions to end; others may pass meanwhile"
               : "GPUs to come free";
}
