/* The three kinds of pass: for deadlines, for an arrival, and through the queue. */
#include "alloc/model/model.h"
#include "pass.h"

/* Deadlines */

/* Nothing takes the slots from under a running job, so its session only expires or is stopping. */
static struct change change_at_deadline(const struct config *config, struct session *session)
{
    if (session->end_reason)
        return change_to_end(session, session->end_reason);
    if (session->state == SESSION_QUEUED)
        return change_to_end(session, END_WAIT_LIMIT);
    if (!session_has_job(session))
        return change_to_end(session, END_LEASE);
    if (session->stop_reason || config->overrun == BREACH_CANCEL) {
        struct change change = change_of(session, CHANGE_STOPPING);
        change.next.state = SESSION_STOPPING;
        change.next.stop_reason = session->stop_reason ? session->stop_reason : END_OVERRUN;
        return change;
    }
    struct change change = change_of(session, CHANGE_EXPIRED);
    change.next.state = SESSION_EXPIRED;
    return change;
}

static int compare_by_age(const void *a, const void *b)
{
    return COMPARE(((const struct change *)a)->next.key, ((const struct change *)b)->next.key);
}

/* The deadlines that have passed are at the top of the heap, so the search goes no deeper. */
static int meet_deadlines(struct pass *pass)
{
    const struct heap *deadlines = &pass->host->deadlines;
    struct decisions *decisions = pass->decisions;
    for (size_t place = 1; place > 0 && !pass_is_full(pass);) {
        if (place <= deadlines->count && deadlines->entries[place]->rank <= pass->now.boot) {
            struct session *session = OWNER_OF(deadlines->entries[place], struct session, due);
            if (pass_decide(pass, change_at_deadline(pass->host->config, session)) < 0)
                return -ENOMEM;
            place *= 2;
            continue;
        }
        while (place % 2 == 1)
            place /= 2;
        place += place > 0;
    }
    if (decisions->change_count > 1)
        qsort(decisions->changes, decisions->change_count, sizeof(struct change), compare_by_age);
    return 0;
}

/* Arrivals. The calendar already holds what the waiters before them have booked. */

static int serve_request(struct pass *pass, const struct arrival *arrival)
{
    const struct host *host = pass->host;
    const struct demand *demand = &arrival->request->demand;
    struct session *session = arrival->session;
    struct plan plan = fit_plan(host, demand, &arrival->asker->who);
    struct slot_map chosen;
    /* A foreign process may have left since the last scan, or memory have come free. */
    struct gpu_set in_use = gpu_set_or(host->busy, host->cluttered);
    pass->decisions->gpus_to_scan =
        gpu_set_minus(gpu_set_and(plan.serviceable, in_use), pass->calendar->booked);
    /* Whatever the plan's cost says: that is an estimate, which a real choice can beat. */
    if (pass_fits(pass, demand, plan.serviceable, pass_budget(pass, session->account), &chosen))
        return pass_grant(pass, session, &chosen);
    return session->waiter ? join_queue(pass, session, &plan) : 0;
}

enum obstacle gpu_obstacle(const struct host *host, const struct gpu *gpu,
                           const struct identity *claimant)
{
    if (gpu_set_has(host->suspended, gpu->number))
        return OBSTACLE_SUSPENDED;
    /* A user may claim the GPU that their own process makes busy. No waiter could have it. */
    for (size_t i = 0; claimant && i < gpu->seen.count; i++)
        if (gpu->seen.processes[i].uid == claimant->uid &&
            host_is_foreign(host, gpu, &gpu->seen.processes[i]))
            return OBSTACLE_NONE;
    if (gpu_set_has(host->busy, gpu->number))
        return OBSTACLE_BUSY;
    return gpu_set_has(host->calendar.booked, gpu->number) ? OBSTACLE_BOOKED : OBSTACLE_NONE;
}

static int serve_slot_write(struct pass *pass, const struct arrival *arrival)
{
    const struct gpu *gpu = arrival->gpu;
    struct change change = change_of(arrival->session, CHANGE_SLOTS);
    if (gpu->holders[arrival->slot])
        return 0;
    pass->decisions->gpus_to_scan = gpu_set_of(gpu->number);
    if (gpu_obstacle(pass->host, gpu, &arrival->session->owner) != OBSTACLE_NONE ||
        gpu_slot_weight(gpu) > pass_budget(pass, arrival->session->account))
        return 0;
    int error = change_take_slot(&change, pass->host->config, arrival->asker, arrival->request, gpu,
                                 arrival->slot);
    return error ? error : pass_decide(pass, change);
}

int schedule(const struct host_view *view, struct moment now, struct decisions *decisions)
{
    const struct host *host = view->host;
    *decisions = (struct decisions){.calendar = malloc(sizeof(struct calendar))};
    if (!decisions->calendar)
        return -ENOMEM;
    calendar_copy(decisions->calendar, &host->calendar);
    struct pass pass;
    pass_start(&pass, view, now, decisions);
    int error;
    if (view->arrival)
        error = (view->arrival->gpu ? serve_slot_write : serve_request)(&pass, view->arrival);
    else
        error = view->meets_deadlines ? meet_deadlines(&pass) : serve_queue(&pass);
    decisions->is_partial = pass_is_full(&pass);
    free(pass.spenders);
    return error;
}

void decisions_done(struct decisions *decisions)
{
    for (size_t i = 0; i < decisions->change_count; i++)
        free(decisions->changes[i].claims_to_free);
    free(decisions->changes);
    free(decisions->standings);
    free(decisions->holds);
    free(decisions->calendar);
}
