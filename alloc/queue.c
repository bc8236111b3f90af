#include "queue.h"

#include "alloc/model/rules.h"
#include "alloc/model/sessions.h"
#include "busy.h"
#include "change.h"

#define HOLD_MAX (3650 * DAY)

enum obstacle {
    OBSTACLE_GPUS,
    OBSTACLE_WAITER,
    OBSTACLE_QUOTA,
    OBSTACLE_DRAIN,
    OBSTACLE_CARD,
    OBSTACLE_SLOT_COUNT,
    OBSTACLE_ERROR
};

struct waiter {
    TAILQ_ENTRY(waiter) link;
    struct session *session;
    struct plan plan;
    struct gpu_set wanted; /* the serviceable GPUs that its quota can pay for now */
    enum obstacle obstacle;
    enum { NOT_HOLDING, HOLDING, YIELDING } stance;
    unsigned times_yielded;
    int64_t hold_until;
    uint64_t yield_stamp; /* the last slot granted before it began to yield */
    struct demand demand;
};

int waiter_attach(struct session *session, const struct demand *demand)
{
    session->waiter = calloc(1, sizeof(*session->waiter));
    if (!session->waiter)
        return -ENOMEM;
    session->waiter->session = session;
    session->waiter->demand = *demand;
    return 0;
}

void queue_join(struct alloc *alloc, struct waiter *waiter)
{
    TAILQ_INSERT_TAIL(&alloc->queue, waiter, link);
    waiter->session->account->waiters++;
}

void queue_leave(struct alloc *alloc, struct session *session)
{
    TAILQ_REMOVE(&alloc->queue, session->waiter, link);
    session->account->waiters--;
    free(session->waiter);
    session->waiter = NULL;
}

static uint64_t budget_of(const struct alloc *alloc, const struct waiter *waiter)
{
    return account_budget(alloc, waiter->session->owner.uid, waiter->session->account);
}

static void start_holding(const struct alloc *alloc, struct waiter *waiter, struct moment now)
{
    int64_t length = alloc->config->hold_back;
    for (unsigned i = 0; i < waiter->times_yielded && length < HOLD_MAX; i++)
        length *= 2;
    waiter->stance = HOLDING;
    waiter->hold_until = now.boot + length;
}

/* A waiter yields until it would fit beside what is left of the sessions that it yielded to. To
 * wait for every one of them would let one endless job, on a GPU it can do without, starve it. */
static void hold_or_yield(struct alloc *alloc, struct waiter *waiter, struct moment now)
{
    struct gpu_set gpus = waiter->wanted;
    struct gpu_set first_in_line_for = gpu_set_minus(gpus, alloc->held_back);
    waiter->obstacle = gpu_set_empty(first_in_line_for) ? OBSTACLE_WAITER : OBSTACLE_GPUS;
    if (waiter->stance == NOT_HOLDING)
        start_holding(alloc, waiter, now);
    if (waiter->stance == HOLDING && waiter->hold_until <= now.boot) {
        waiter->stance = YIELDING;
        waiter->times_yielded++;
        waiter->yield_stamp = alloc->last_stamp;
    }
    if (waiter->stance == YIELDING && waiter->obstacle == OBSTACLE_GPUS &&
        !gpu_set_empty(fit_usable(alloc, &waiter->demand, gpu_set_minus(gpus, alloc->busy),
                                  waiter->yield_stamp, budget_of(alloc, waiter))))
        start_holding(alloc, waiter, now);
    if (waiter->stance == HOLDING) {
        alloc->held_back = gpu_set_or(alloc->held_back, gpus);
        alloc->queue_due = MIN(alloc->queue_due, waiter->hold_until);
    }
}

static enum obstacle why_none_can_serve(const struct alloc *alloc, struct gpu_set gpus)
{
    FOR_EACH_GPU(number, gpu_set_and(gpus, alloc->suspended))
        if (alloc->gpus[number]->drained)
            return OBSTACLE_DRAIN;
    return gpu_set_empty(gpu_set_and(gpus, alloc->suspended)) ? OBSTACLE_SLOT_COUNT : OBSTACLE_CARD;
}

/* A waiter that free GPUs would not help holds none back. */
static bool waits_for_gpus(struct alloc *alloc, struct waiter *waiter)
{
    const struct plan *plan = &waiter->plan;
    uint64_t budget = budget_of(alloc, waiter);
    alloc->awaited = gpu_set_or(alloc->awaited, plan->serviceable);
    waiter->wanted = plan->least_cost <= budget ? plan->serviceable : (struct gpu_set){0};
    if (budget != NO_QUOTA && !gpu_set_empty(waiter->wanted))
        waiter->wanted = fit_usable(alloc, &waiter->demand, waiter->wanted, EMPTY_HOST, budget);
    if (!gpu_set_empty(waiter->wanted))
        return true;
    waiter->obstacle = gpu_set_empty(plan->serviceable) ? why_none_can_serve(alloc, plan->possible)
                                                        : OBSTACLE_QUOTA;
    waiter->stance = NOT_HOLDING;
    return false;
}

void queue_place_last(struct alloc *alloc, struct waiter *waiter, struct moment now)
{
    waiter->plan = fit_plan(alloc, &waiter->demand, &waiter->session->owner);
    if (waits_for_gpus(alloc, waiter))
        hold_or_yield(alloc, waiter, now);
}

static bool is_hopeless(const struct alloc *alloc, const struct waiter *waiter)
{
    const struct identity *owner = &waiter->session->owner;
    struct refusal unused;
    return gpu_set_empty(waiter->plan.possible) ||
           waiter->plan.least_cost > rules_quota(alloc->config, owner->uid) ||
           rules_check_user(alloc->config, owner, &unused) < 0;
}

static int grant_waiter(struct alloc *alloc, struct session *session, const struct grant *grant,
                        struct moment now, struct refusal *why)
{
    struct session next = *session;
    int error = session_take_grant(alloc, &next, grant, now, why);
    return error ? error : change_update(alloc, session, &next, now, why);
}

static int serve_waiter(struct alloc *alloc, struct waiter *waiter, bool replan, struct moment now,
                        struct refusal *why)
{
    struct session *session = waiter->session;
    if (replan) {
        waiter->plan = fit_plan(alloc, &waiter->demand, &session->owner);
        if (!session->end_reason && is_hopeless(alloc, waiter))
            session->end_reason = END_UNSATISFIABLE;
    }
    if (session->end_reason)
        return change_end(alloc, session, session->end_reason, now, why);
    if (!waits_for_gpus(alloc, waiter))
        return 0;

    struct grant grant;
    struct gpu_set open =
        gpu_set_and(gpu_set_minus(waiter->wanted, alloc->held_back), alloc->with_room);
    bool fits = !gpu_set_empty(open) &&
                busy_choose(alloc, &waiter->demand, open, budget_of(alloc, waiter), &grant);
    int error = fits ? grant_waiter(alloc, session, &grant, now, why) : 0;
    if (!fits || error)
        hold_or_yield(alloc, waiter, now);
    if (error)
        waiter->obstacle = OBSTACLE_ERROR;
    return error;
}

int queue_serve(struct alloc *alloc, struct moment now, struct refusal *why)
{
    int first_error = 0;
    struct refusal later;
    /* A grant can use up the quota of an earlier waiter, which then must let go. */
    do {
        bool replan = alloc->must_replan;
        alloc->must_serve = alloc->must_replan = false;
        alloc->held_back = alloc->awaited = (struct gpu_set){0};
        alloc->queue_due = NEVER;
        for (struct waiter *waiter = TAILQ_FIRST(&alloc->queue), *next; waiter; waiter = next) {
            next = TAILQ_NEXT(waiter, link);
            int error = serve_waiter(alloc, waiter, replan, now, first_error ? &later : why);
            first_error = first_error ? first_error : error;
        }
    } while (alloc->must_serve);
    if (first_error)
        alloc->queue_due = MIN(alloc->queue_due, now.boot + RETRY_PAUSE);
    return first_error;
}

const struct session *queue_holder(const struct alloc *alloc, struct gpu_set gpus)
{
    const struct waiter *waiter;
    if (gpu_set_empty(gpu_set_and(gpus, alloc->held_back)))
        return NULL;
    TAILQ_FOREACH(waiter, &alloc->queue, link)
        if (waiter->stance == HOLDING && !gpu_set_empty(gpu_set_and(gpus, waiter->wanted)))
            return waiter->session;
    return NULL;
}

const char *alloc_waits_for(const struct session *session)
{
    static const char *const obstacles[] = {
        [OBSTACLE_GPUS] = "GPUs to come free",
        [OBSTACLE_WAITER] = "GPUs, behind an earlier waiter",
        [OBSTACLE_QUOTA] = "room in its user's quota",
        [OBSTACLE_DRAIN] = "a drained GPU to be resumed",
        [OBSTACLE_CARD] = "the holder of a missing GPU on the same card to end",
        [OBSTACLE_SLOT_COUNT] = "a GPU to empty and take its new slot count",
        [OBSTACLE_ERROR] = "the daemon to be able to record its grant",
    };
    const struct waiter *waiter = session->waiter;
    if (waiter->obstacle == OBSTACLE_GPUS && waiter->stance == YIELDING)
        return "running sessions to end; others may pass meanwhile";
    return obstacles[waiter->obstacle];
}

struct gpu_set alloc_held_back_gpus(const struct alloc *alloc)
{
    return gpu_set_minus(gpu_set_and(alloc->held_back, alloc->with_room), alloc->busy);
}

struct gpu_set alloc_awaited_busy_gpus(const struct alloc *alloc)
{
    return gpu_set_and(alloc->awaited, alloc->busy);
}
