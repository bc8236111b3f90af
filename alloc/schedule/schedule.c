/* First come, first served, with GPUs held back so that wide requests get their turn. */
#include "schedule.h"

#include "alloc/model/model.h"
#include "array.h"
#include "fit.h"

#define HOLD_MAX (3650 * DAY)

/* What a pass has granted to one user. */
struct spending {
    const struct account *account;
    uint64_t cost;
};

struct pass {
    const struct host *host;
    bool cannot_write;
    struct moment now;
    struct decisions *decisions;

    /* The host as the decisions so far will leave it. */
    struct calendar *calendar;
    struct slot_map free;
    struct gpu_set open; /* GPUs that have a free slot and are not busy */
    uint64_t last_serial;
    size_t spender_count;
    struct spending *spenders;
};

/* A waiter or an arrival on its way through the pass. */
struct entry {
    struct session *session;
    const struct demand *demand;
    struct wait_state wait;
    uint64_t budget;
    struct gpu_set wanted; /* the GPUs that could serve it, and that its quota can pay for now */
};

/* Takes the change's claims, also on failure. */
static int decide(struct pass *pass, struct change change)
{
    struct change *added = APPEND(pass->decisions->changes, pass->decisions->change_count);
    if (added)
        *added = change;
    else
        free(change.claims_to_free);
    return added ? 0 : -ENOMEM;
}

/* A change that has just failed is not tried again at once. Brings *due forward to its next try. */
static bool must_postpone(const struct pass *pass, const struct session *session, int64_t *due)
{
    int64_t retry_at = pass->cannot_write ? pass->now.boot + RETRY_PAUSE : session->retry_at;
    if (retry_at > pass->now.boot)
        *due = MIN(*due, retry_at);
    return retry_at > pass->now.boot;
}

/* Deadlines */

/* A lease cannot take the slots from under a running process, so its session only expires. */
static struct change change_at_deadline(struct session *session)
{
    if (session->end_reason)
        return change_to_end(session, session->end_reason);
    if (session->state == SESSION_QUEUED)
        return change_to_end(session, END_WAIT_LIMIT);
    if (!session->terms.process.pid)
        return change_to_end(session, END_LEASE);
    struct change change = change_of(session, CHANGE_EXPIRED);
    change.next.state = SESSION_EXPIRED;
    return change;
}

static int meet_deadlines(struct pass *pass)
{
    int64_t *due = &pass->calendar->deadlines_due;
    *due = NEVER;
    FOR_EACH_SESSION(session, pass->host) {
        int64_t deadline = session->end_reason ? 0 : session_deadline(session);
        if (deadline > pass->now.boot)
            *due = MIN(*due, deadline);
        else if (!must_postpone(pass, session, due) &&
                 decide(pass, change_at_deadline(session)) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Grants */

static struct spending *spending_of(const struct pass *pass, const struct account *account)
{
    for (size_t i = 0; i < pass->spender_count; i++)
        if (pass->spenders[i].account == account)
            return &pass->spenders[i];
    return NULL;
}

static uint64_t budget_of(const struct pass *pass, const struct account *account)
{
    const struct spending *spent = spending_of(pass, account);
    return rules_budget(pass->host->config, account->uid,
                        account->used + (spent ? spent->cost : 0));
}

/* Takes the lowest slots of the GPU that are free and that this pass has not given away. */
static void claim_slots(struct pass *pass, const struct gpu *gpu, unsigned count,
                        struct session *next)
{
    unsigned given_away = gpu->slot_count - gpu->used - pass->free.slots[gpu->number];
    for (unsigned slot = 0, free_seen = 0; free_seen < given_away + count; slot++)
        if (!gpu->holders[slot] && free_seen++ >= given_away)
            next->claims[next->claim_count++] = gpu_make_claim(gpu, slot, pass->now);
    pass->last_serial += count;
    pass->free.slots[gpu->number] -= count;
    if (pass->free.slots[gpu->number] == 0)
        gpu_set_remove(&pass->open, gpu->number);
    gpu_set_add(&pass->decisions->gpus_to_scan, gpu->number);
}

static int grant(struct pass *pass, const struct entry *entry, const struct slot_map *chosen)
{
    struct spending *spent = spending_of(pass, entry->session->account);
    struct change change = change_of(entry->session, CHANGE_GRANTED);
    size_t count = 0;
    FOR_EACH_GPU(number, entry->wanted)
        count += chosen->slots[number];
    if ((!spent && !(spent = APPEND(pass->spenders, pass->spender_count))) ||
        change_copy_claims(&change, count) < 0)
        return -ENOMEM;
    FOR_EACH_GPU(number, entry->wanted)
        if (chosen->slots[number] > 0)
            claim_slots(pass, pass->host->gpus[number], chosen->slots[number], &change.next);
    spent->account = entry->session->account;
    for (size_t i = 0; i < count; i++)
        spent->cost += change.next.claims[i].weight;
    change_grant(&change, pass->host->config, pass->now);
    return decide(pass, change);
}

static void find_wanted(const struct pass *pass, struct entry *entry)
{
    const struct plan *plan = &entry->wait.plan;
    entry->budget = budget_of(pass, entry->session->account);
    entry->wanted = plan->least_cost <= entry->budget ? plan->serviceable : (struct gpu_set){0};
    if (entry->budget != NO_QUOTA && !gpu_set_empty(entry->wanted))
        entry->wanted =
            fit_usable(pass->host, entry->demand, entry->wanted, EMPTY_HOST, entry->budget);
}

static bool fits_now(const struct pass *pass, const struct entry *entry, struct slot_map *chosen)
{
    struct gpu_set gpus =
        gpu_set_minus(gpu_set_and(entry->wanted, pass->open), pass->calendar->booked);
    return !gpu_set_empty(gpus) &&
           fit_choose(pass->host, entry->demand, gpus, &pass->free, entry->budget, chosen);
}

/* Waiting */

static void start_hold(const struct pass *pass, struct wait_state *wait)
{
    int64_t length = pass->host->config->hold_back;
    for (uint64_t i = 0; i < wait->lapses && length < HOLD_MAX; i++)
        length *= 2;
    wait->hold = HOLD_ACTIVE;
    wait->hold_until = pass->now.boot + length;
}

/* Whether the waiter would fit if only the jobs that were running at the lapse still held their
 * slots. It need not outlast them all: one endless job, on a GPU that it can do without, would
 * starve it. */
static bool has_outlasted_blockers(const struct pass *pass, const struct entry *entry)
{
    const struct host *host = pass->host;
    uint64_t serial = entry->wait.serial_at_lapse;
    struct gpu_set gpus = gpu_set_minus(entry->wanted, host->busy);
    /* This pass's grants are not in `host` yet. If the hold lapsed after them, they are in the way
     * too, and only the pass's own map shows that. */
    struct slot_map free = serial > host->last_serial
                               ? pass->free
                               : free_slots_ignoring_grants_after(host, gpus, serial);
    return !gpu_set_empty(fit_usable(host, entry->demand, gpus, &free, entry->budget));
}

/* A waiter books the GPUs that it wants, so that they collect for it as they come free. If
 * `hold_back` goes by in vain, its hold lapses and later requests may pass. Once the jobs then in
 * its way have ended, it holds again for twice as long. */
static void hold_back(struct pass *pass, struct entry *entry)
{
    struct calendar *calendar = pass->calendar;
    struct wait_state *wait = &entry->wait;
    struct gpu_set unbooked = gpu_set_minus(entry->wanted, calendar->booked);
    wait->cause = gpu_set_empty(unbooked) ? WAITS_BEHIND_ANOTHER : WAITS_FOR_GPUS;
    if (wait->hold == HOLD_NONE)
        start_hold(pass, wait);
    if (wait->hold == HOLD_ACTIVE && wait->hold_until <= pass->now.boot) {
        wait->hold = HOLD_LAPSED;
        wait->lapses++;
        wait->serial_at_lapse = pass->last_serial;
    }
    if (wait->hold == HOLD_LAPSED && !gpu_set_empty(unbooked) &&
        has_outlasted_blockers(pass, entry))
        start_hold(pass, wait);
    if (wait->hold == HOLD_LAPSED)
        return;
    calendar->queue_due = MIN(calendar->queue_due, wait->hold_until);
    calendar->booked = gpu_set_or(calendar->booked, unbooked);
    if (!gpu_set_empty(unbooked))
        calendar->bookings[calendar->count++] =
            (struct booking){entry->session->key, unbooked, wait->hold_until};
}

/* What it waits for, when that is not a free GPU. */
static enum wait_cause cause_beyond_gpus(const struct host *host, const struct plan *plan)
{
    struct gpu_set suspended = gpu_set_and(plan->possible, host->suspended);
    if (!gpu_set_empty(plan->serviceable))
        return WAITS_FOR_QUOTA;
    FOR_EACH_GPU(number, suspended)
        if (host->gpus[number]->drained)
            return WAITS_FOR_RESUME;
    return gpu_set_empty(suspended) ? WAITS_FOR_SLOT_COUNT : WAITS_FOR_CARD;
}

static void keep_waiting(struct pass *pass, struct entry *entry)
{
    const struct plan *plan = &entry->wait.plan;
    pass->calendar->wanted = gpu_set_or(pass->calendar->wanted, plan->serviceable);
    if (!gpu_set_empty(entry->wanted)) {
        hold_back(pass, entry);
        return;
    }
    entry->wait.cause = cause_beyond_gpus(pass->host, plan);
    entry->wait.hold = HOLD_NONE;
}

/* Most passes leave most waiters as they are, and those need no record. */
static int record_wait_state(struct pass *pass, const struct entry *entry)
{
    struct waiter *waiter = entry->session->waiter;
    if (memcmp(&waiter->wait, &entry->wait, sizeof(entry->wait)) == 0)
        return 0;
    struct new_wait_state *added =
        APPEND(pass->decisions->wait_states, pass->decisions->wait_state_count);
    if (added)
        *added = (struct new_wait_state){waiter, entry->wait};
    return added ? 0 : -ENOMEM;
}

static bool can_ever_start(const struct host *host, const struct entry *entry)
{
    const struct plan *plan = &entry->wait.plan;
    return !gpu_set_empty(plan->possible) &&
           plan->least_cost <= rules_quota(host->config, entry->session->owner.uid);
}

/* The queue */

static int serve_waiter(struct pass *pass, const struct waiter *waiter)
{
    const struct host *host = pass->host;
    struct session *session = waiter->session;
    struct entry entry = {session, &waiter->demand, .wait = waiter->wait};
    int64_t *due = &pass->calendar->queue_due;
    /* Its end could not be written yet. */
    if (session->end_reason || session->wait_until <= pass->now.boot)
        return 0;
    if (entry.wait.plan.generation != host->generation) {
        entry.wait.plan = fit_plan(host, entry.demand, &session->owner);
        if (!can_ever_start(host, &entry) || !rules_allow_user(host->config, &session->owner))
            return must_postpone(pass, session, due)
                       ? 0
                       : decide(pass, change_to_end(session, END_UNSATISFIABLE));
    }

    struct slot_map chosen;
    find_wanted(pass, &entry);
    bool fits = fits_now(pass, &entry, &chosen);
    if (fits && !must_postpone(pass, session, due))
        return grant(pass, &entry, &chosen);
    keep_waiting(pass, &entry);
    if (fits)
        entry.wait.cause = WAITS_FOR_RETRY;
    return record_wait_state(pass, &entry);
}

static int serve_queue(struct pass *pass)
{
    struct calendar *calendar = pass->calendar;
    calendar->count = 0;
    calendar->booked = calendar->wanted = (struct gpu_set){0};
    calendar->queue_due = NEVER;
    FOR_EACH_WAITER(waiter, pass->host)
        if (serve_waiter(pass, waiter) < 0)
            return -ENOMEM;
    return 0;
}

/* Arrivals. The calendar already holds what the waiters before them have booked. */

static int serve_request(struct pass *pass, const struct arrival *arrival)
{
    const struct host *host = pass->host;
    struct entry entry = {arrival->session, .demand = &arrival->request->demand};
    struct slot_map chosen;
    entry.wait.plan = fit_plan(host, entry.demand, &arrival->asker->who);
    /* Not yet narrowed by find_wanted(): its cost is an estimate, which a real choice can beat. */
    entry.wanted = entry.wait.plan.serviceable;
    entry.budget = budget_of(pass, entry.session->account);
    /* A foreign process may have left since the last scan. */
    pass->decisions->gpus_to_scan =
        gpu_set_minus(gpu_set_and(entry.wanted, host->busy), pass->calendar->booked);
    if (fits_now(pass, &entry, &chosen))
        return grant(pass, &entry, &chosen);
    if (!entry.session->waiter || !can_ever_start(host, &entry))
        return 0;
    find_wanted(pass, &entry);
    keep_waiting(pass, &entry);
    int error = record_wait_state(pass, &entry);
    return error ? error : decide(pass, change_of(entry.session, CHANGE_QUEUED));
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
        gpu_slot_weight(gpu) > budget_of(pass, arrival->session->account))
        return 0;
    int error = change_take_slot(&change, pass->host->config, arrival->asker, arrival->request, gpu,
                                 arrival->slot);
    return error ? error : decide(pass, change);
}

int schedule(const struct host_view *view, struct moment now, struct decisions *decisions)
{
    const struct host *host = view->host;
    *decisions = (struct decisions){.calendar = malloc(sizeof(struct calendar))};
    if (!decisions->calendar)
        return -ENOMEM;
    calendar_copy(decisions->calendar, &host->calendar);
    struct pass pass = {
        .host = host,
        .cannot_write = view->cannot_write,
        .now = now,
        .decisions = decisions,
        .calendar = decisions->calendar,
        .free = free_slots(host),
        .last_serial = host->last_serial,
    };
    FOR_EACH_GPU(number, gpu_set_minus(host->offered, host->busy))
        if (pass.free.slots[number] > 0)
            gpu_set_add(&pass.open, number);

    int error;
    if (view->arrival)
        error = (view->arrival->gpu ? serve_slot_write : serve_request)(&pass, view->arrival);
    else if (host->calendar.deadlines_due <= now.boot)
        error = meet_deadlines(&pass);
    else
        error = serve_queue(&pass);
    free(pass.spenders);
    return error;
}

void decisions_done(struct decisions *decisions)
{
    for (size_t i = 0; i < decisions->change_count; i++)
        free(decisions->changes[i].claims_to_free);
    free(decisions->changes);
    free(decisions->wait_states);
    free(decisions->calendar);
}
