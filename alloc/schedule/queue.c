/* First come, first served, with GPUs held back so that wide requests get their turn. */
#include "alloc/model/model.h"
#include "array.h"
#include "pass.h"

#define HOLD_MAX (3650 * DAY)
#define NO_SERIAL UINT64_MAX

/* A cohort on its way through a pass, which merges all cohorts in the order of arrival. */
struct cursor {
    struct heap_entry turn; /* ranked by the key of `next` */
    struct cohort *cohort;
    struct waiter *next;
    bool is_revised;
    size_t revision; /* the index of its standing among the decisions */

    /* As in the standing, of the members that it has gone by. */
    int64_t next_lapse;
    uint64_t oldest_lapse;
};

static const struct standing *standing_of(const struct pass *pass, const struct cursor *cursor)
{
    return cursor->is_revised ? &pass->decisions->standings[cursor->revision].standing
                              : &cursor->cohort->standing;
}

/* The standing that the pass will leave, to be changed. NULL when out of memory. */
static struct standing *revise(struct pass *pass, struct cursor *cursor)
{
    struct decisions *decisions = pass->decisions;
    if (!cursor->is_revised) {
        struct new_standing *added = APPEND(decisions->standings, decisions->standing_count);
        if (!added)
            return NULL;
        *added = (struct new_standing){cursor->cohort, cursor->cohort->standing};
        cursor->is_revised = true;
        cursor->revision = decisions->standing_count - 1;
    }
    return &decisions->standings[cursor->revision].standing;
}

static bool can_ever_start(const struct host *host, const struct cohort *cohort,
                           const struct plan *plan)
{
    return !gpu_set_empty(plan->possible) && rules_allow_user(host->config, &cohort->who) &&
           plan->least_cost <= rules_quota(host->config, cohort->who.uid);
}

/* Brings the standing up to date with the hardware, the rules and the user's budget. */
static int review(struct pass *pass, struct cursor *cursor)
{
    const struct host *host = pass->host;
    const struct cohort *cohort = cursor->cohort;
    const struct standing *known = standing_of(pass, cursor);
    uint64_t budget = pass_budget(pass, cohort->account);
    bool is_planned = known->plan.generation == host->generation;
    if (is_planned && known->budget == budget)
        return 0;
    struct standing *standing = revise(pass, cursor);
    if (!standing)
        return -ENOMEM;
    if (!is_planned)
        standing->plan = fit_plan(host, &cohort->demand, &cohort->who);
    struct gpu_set wanted =
        standing->plan.least_cost <= budget ? standing->plan.serviceable : (struct gpu_set){0};
    pass->reviews += !is_planned || !gpu_set_empty(wanted);
    if (budget != NO_QUOTA && !gpu_set_empty(wanted))
        wanted = fit_usable(host, &cohort->demand, wanted, EMPTY_HOST, budget);
    if (gpu_set_empty(standing->wanted) && !gpu_set_empty(wanted)) {
        standing->spell++;
        standing->spell_start = pass->now.boot;
        standing->hold_back = host->config->hold_back;
        standing->next_lapse = pass->now.boot + standing->hold_back;
        standing->oldest_lapse = NO_SERIAL;
    }
    standing->is_impossible = !can_ever_start(host, cohort, &standing->plan);
    standing->budget = budget;
    standing->wanted = wanted;
    return 0;
}

/* Holds */

static struct hold new_hold(uint64_t spell, uint64_t lapses, int64_t from, int64_t length)
{
    for (uint64_t i = 0; i < lapses && length < HOLD_MAX; i++)
        length *= 2;
    return (struct hold){spell, lapses, .until = from + length};
}

/* The start of a spell touches no member, so their holds are worked out when they are needed. */
static struct hold hold_of(const struct standing *standing, const struct waiter *waiter)
{
    if (waiter->hold.spell == standing->spell)
        return waiter->hold;
    return new_hold(standing->spell, waiter->hold.lapses, standing->spell_start,
                    standing->hold_back);
}

static void note_hold(const struct hold *hold, int64_t *next_lapse, uint64_t *oldest_lapse)
{
    if (hold->has_lapsed)
        *oldest_lapse = MIN(*oldest_lapse, hold->serial_at_lapse);
    else
        *next_lapse = MIN(*next_lapse, hold->until);
}

static int set_hold(struct pass *pass, struct cursor *cursor, struct hold hold)
{
    struct standing *standing = revise(pass, cursor);
    struct new_hold *added =
        standing ? APPEND(pass->decisions->holds, pass->decisions->hold_count) : NULL;
    if (!added)
        return -ENOMEM;
    *added = (struct new_hold){cursor->next, hold};
    note_hold(&hold, &standing->next_lapse, &standing->oldest_lapse);
    return 0;
}

/* Whether the waiter would fit if only the jobs that were running at the lapse still held their
 * slots. It need not outlast them all: one endless job, on a GPU that it can do without, would
 * starve it. */
static bool has_outlasted_blockers(const struct pass *pass, const struct cursor *cursor,
                                   uint64_t serial)
{
    const struct host *host = pass->host;
    const struct standing *standing = standing_of(pass, cursor);
    struct gpu_set gpus = gpu_set_minus(standing->wanted, host->busy);
    /* This pass's grants are not in `host` yet. If the hold lapsed after them, they are in the way
     * too, and only the pass's own map shows that. */
    struct slot_map free = serial > host->last_serial
                               ? pass->free
                               : free_slots_ignoring_grants_after(host, gpus, serial);
    return !gpu_set_empty(fit_usable(host, &cursor->cohort->demand, gpus, &free, standing->budget));
}

/* A GPU is not worth holding back if it would lack the memory even without any session. */
static struct gpu_set unbooked_for(const struct pass *pass, const struct cursor *cursor)
{
    const struct host *host = pass->host;
    const struct standing *standing = standing_of(pass, cursor);
    struct gpu_set unbooked = gpu_set_minus(standing->wanted, pass->calendar->booked);
    if (gpu_set_empty(unbooked) || gpu_set_empty(gpu_set_and(standing->wanted, host->cluttered)))
        return unbooked;
    struct slot_map free = free_slots_ignoring_grants_after(host, standing->wanted, 0);
    return gpu_set_and(unbooked, fit_usable(host, &cursor->cohort->demand, standing->wanted, &free,
                                            standing->budget));
}

/* A waiter books the GPUs that it wants, so that they collect for it as they come free. If
 * `hold_back` goes by in vain, its hold lapses and later requests may pass. Once the jobs then in
 * its way have ended, it holds again for twice as long. */
static int hold_back(struct pass *pass, struct cursor *cursor, struct hold *hold, bool fits)
{
    struct calendar *calendar = pass->calendar;
    struct gpu_set unbooked = unbooked_for(pass, cursor);
    bool lapses = !hold->has_lapsed && hold->until <= pass->now.boot;
    pass->reviews += lapses;
    if (lapses)
        *hold = (struct hold){hold->spell, hold->lapses + 1, true,
                              .serial_at_lapse = pass->last_serial};
    bool resumes = hold->has_lapsed && !gpu_set_empty(unbooked) &&
                   has_outlasted_blockers(pass, cursor, hold->serial_at_lapse);
    if (resumes)
        *hold = new_hold(hold->spell, hold->lapses, pass->now.boot, pass->host->config->hold_back);
    if (!hold->has_lapsed && !gpu_set_empty(unbooked)) {
        calendar->booked = gpu_set_or(calendar->booked, unbooked);
        calendar->bookings[calendar->count++] =
            (struct booking){cursor->next->session->key, unbooked, hold->until, fits};
    }
    note_hold(hold, &cursor->next_lapse, &cursor->oldest_lapse);
    return lapses || resumes ? set_hold(pass, cursor, *hold) : 0;
}

/* A pass */

/* After a member that stays, with this hold: moves on to the next one for which the pass could do
 * more. None of them fits, so that is one whose hold lapses now, or that could book a GPU. */
static int skip_members(struct pass *pass, struct cursor *cursor, const struct hold *last)
{
    const struct standing *standing = standing_of(pass, cursor);
    /* GPUs are left to book only if that member has not outlasted its blockers. Then neither has
     * one whose hold lapsed later. */
    bool could_book =
        !gpu_set_empty(unbooked_for(pass, cursor)) &&
        (standing->next_lapse != NEVER || standing->oldest_lapse < last->serial_at_lapse);
    if (!could_book && standing->next_lapse > pass->now.boot) {
        cursor->next = NULL;
        return 0;
    }
    while ((cursor->next = TAILQ_NEXT(cursor->next, cohort_link))) {
        struct hold hold = hold_of(standing, cursor->next);
        if (hold.has_lapsed ? could_book && hold.serial_at_lapse < last->serial_at_lapse
                            : could_book || hold.until <= pass->now.boot)
            return 0;
        note_hold(&hold, &cursor->next_lapse, &cursor->oldest_lapse);
    }
    return 1;
}

/* A change that has just failed is not tried again at once. */
static bool must_postpone(const struct pass *pass, const struct session *session)
{
    int64_t retry_at = pass->cannot_write ? pass->now.boot + RETRY_PAUSE : session->retry_at;
    if (retry_at > pass->now.boot)
        pass->calendar->queue_due = MIN(pass->calendar->queue_due, retry_at);
    return retry_at > pass->now.boot;
}

static void note_waiting(struct pass *pass, const struct standing *standing)
{
    pass->calendar->wanted = gpu_set_or(pass->calendar->wanted, standing->plan.serviceable);
}

/* Serves the cursor's next member and moves on. Returns 1 if it has then gone by every member. */
static int serve_member(struct pass *pass, struct cursor *cursor)
{
    const struct standing *standing = standing_of(pass, cursor);
    struct session *session = cursor->next->session;
    struct slot_map chosen;
    int error = 0;
    if (session->end_reason || session->wait_until <= pass->now.boot) {
        /* Its end could not be written yet. */
    } else if (standing->is_impossible) {
        if (!must_postpone(pass, session))
            error = pass_decide(pass, change_to_end(session, END_UNSATISFIABLE));
    } else if (gpu_set_empty(standing->wanted)) {
        note_waiting(pass, standing);
        cursor->next = NULL;
        return 0;
    } else {
        struct hold hold = hold_of(standing, cursor->next);
        bool fits =
            pass_fits(pass, &cursor->cohort->demand, standing->wanted, standing->budget, &chosen);
        if (fits && !must_postpone(pass, session)) {
            error = pass_grant(pass, session, &chosen);
        } else {
            note_waiting(pass, standing);
            error = hold_back(pass, cursor, &hold, fits);
            return error ? error : skip_members(pass, cursor, &hold);
        }
    }
    cursor->next = TAILQ_NEXT(cursor->next, cohort_link);
    return error ? error : !cursor->next;
}

static int take_turn(struct pass *pass, struct heap *turns, struct cursor *cursor)
{
    int result = review(pass, cursor);
    if (result == 0)
        result = serve_member(pass, cursor);
    if (result < 0)
        return result;
    if (cursor->next) {
        heap_set(turns, &cursor->turn, (int64_t)cursor->next->session->key);
        return 0;
    }
    heap_remove(turns, &cursor->turn);
    if (result == 1) {
        struct standing *standing = revise(pass, cursor);
        if (!standing)
            return -ENOMEM;
        standing->next_lapse = cursor->next_lapse;
        standing->oldest_lapse = cursor->oldest_lapse;
    }
    const struct standing *standing = standing_of(pass, cursor);
    if (!gpu_set_empty(standing->wanted))
        pass->calendar->queue_due = MIN(pass->calendar->queue_due, standing->next_lapse);
    return 0;
}

int serve_queue(struct pass *pass)
{
    const struct host *host = pass->host;
    struct calendar *calendar = pass->calendar;
    calendar->count = 0;
    calendar->booked = calendar->wanted = (struct gpu_set){0};
    calendar->queue_due = NEVER;

    AUTO_FREE struct cursor *cursors = malloc((host->cohort_count + 1) * sizeof(*cursors));
    AUTO_FREE struct heap_entry **entries = calloc(host->cohort_count + 1, sizeof(void *));
    if (!cursors || !entries)
        return -ENOMEM;
    struct heap turns = {.entries = entries};
    struct gpu_set in_demand = {0};
    for (struct cohort *cohort = TAILQ_FIRST(&host->cohorts); cohort;
         cohort = TAILQ_NEXT(cohort, link)) {
        const struct plan *plan = &cohort->standing.plan;
        struct cursor *cursor = &cursors[turns.count];
        *cursor = (struct cursor){.cohort = cohort,
                                  .next = TAILQ_FIRST(&cohort->members),
                                  .next_lapse = NEVER,
                                  .oldest_lapse = NO_SERIAL};
        heap_set(&turns, &cursor->turn, (int64_t)cursor->next->session->key);
        in_demand = gpu_set_or(in_demand, plan->generation == host->generation ? plan->serviceable
                                                                               : host->offered);
    }

    int error = 0;
    while (!error && turns.count > 0 && !pass_is_full(pass)) {
        /* Once all is booked the order no longer matters, and the last is the cheapest to take. */
        bool is_all_booked = gpu_set_empty(gpu_set_minus(in_demand, calendar->booked));
        struct heap_entry *turn = turns.entries[is_all_booked ? turns.count : 1];
        error = take_turn(pass, &turns, OWNER_OF(turn, struct cursor, turn));
    }
    if (turns.count > 0)
        calendar->queue_due = 0;
    return error;
}

int join_queue(struct pass *pass, struct session *session, const struct plan *plan)
{
    struct cursor cursor = {.cohort = session->waiter->cohort, .next = session->waiter};
    if (!can_ever_start(pass->host, cursor.cohort, plan))
        return 0;
    int error = review(pass, &cursor);
    const struct standing *standing = standing_of(pass, &cursor);
    note_waiting(pass, standing);
    if (!error && !gpu_set_empty(standing->wanted)) {
        struct hold hold =
            new_hold(standing->spell, 0, pass->now.boot, pass->host->config->hold_back);
        pass->calendar->queue_due = MIN(pass->calendar->queue_due, hold.until);
        error = set_hold(pass, &cursor, hold);
        if (!error)
            error = hold_back(pass, &cursor, &hold, false);
    }
    return error ? error : pass_decide(pass, change_of(session, CHANGE_QUEUED));
}
