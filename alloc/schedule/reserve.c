/* Accepting a reservation. */
#include "alloc/model/model.h"
#include "pass.h"

/* A holder without a lease may still be there when the reservation begins. */
static struct gpu_set held_without_end(const struct host *host)
{
    struct gpu_set gpus = {0};
    FOR_EACH_HOLDER_IN(holder, host, NULL)
        if (holder->terms.lease_until == NEVER && !session_is_filler(holder))
            gpus = gpu_set_or(gpus, session_gpus(holder));
    return gpus;
}

struct gpu_set reservation_gpus(const struct host *host, const struct session *session,
                                int64_t from, bool with_quota, struct moment now)
{
    const struct cohort *cohort = session->waiter->cohort;
    int64_t end = from + (session->period.until - session->period.start);
    struct allowance left = reserved_allowance(host, session, from, end, now);
    struct gpu_set gpus =
        gpu_set_and(fit_plan(host, &cohort->demand, &cohort->who).possible, host->offered);
    /* Slots of several GPUs are placed anew at the start, so each GPU must have room for its most.
     */
    FOR_EACH_GPU(number, gpus)
        if (left.slots.slots[number] < fit_most_slots(&cohort->demand, host->gpus[number]))
            gpu_set_remove(&gpus, number);
    struct gpu_set working = gpu_set_minus(gpus, host->suspended);
    const struct gpu_set preferred[] = {
        gpu_set_minus(working, gpu_set_or(host->busy, held_without_end(host))), working, gpus};
    struct slot_map chosen;
    for (size_t i = 0; i < COUNT_OF(preferred); i++)
        if (fit_choose(host, &cohort->demand, preferred[i], &left.slots,
                       with_quota ? left.budget : NO_QUOTA, &chosen))
            return slot_map_gpus(&chosen, gpus);
    return (struct gpu_set){0};
}

int serve_reservation(struct pass *pass, const struct arrival *arrival)
{
    struct session *session = arrival->session;
    struct change change = change_of(session, CHANGE_RESERVED);
    change.next.state = SESSION_RESERVED;
    change.next.period.gpus = reservation_gpus(
        pass->host, session, boot_time_of(session->period.start, pass->now), true, pass->now);
    return gpu_set_empty(change.next.period.gpus) ? 0 : pass_decide(pass, change);
}
