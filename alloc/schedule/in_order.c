/* First come, first served, with GPUs held back so that wide requests get their turn. */
#include "alloc/model/model.h"
#include "array.h"
#include "pass.h"

/* Holds */

static struct hold new_hold(uint64_t spell, uint64_t lapses, int64_t from, int64_t length)
{
    return (struct hold){spell, lapses, .until = from + doubled(length, lapses)};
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

/* A GPU is not worth holding back if it would lack the memory even without any session. */
static struct gpu_set unbooked_for(const struct pass *pass, const struct cursor *cursor)
{
    const struct host *host = pass->host;
    const struct standing *standing = standing_of(pass, cursor);
    struct gpu_set unbooked =
        unreserved_for(host, cursor->next->session,
                       gpu_set_minus(standing->wanted, pass->calendar->booked), pass->now);
    if (gpu_set_empty(unbooked) || !gpu_sets_meet(standing->wanted, host->cluttered))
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
    if (!hold->has_lapsed && !gpu_set_empty(unbooked))
        pass_book(pass, (struct booking){cursor->next->session->key, unbooked, hold->until, fits,
                                         .turnovers = hold->lapses});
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

/* Serves the cursor's next member and moves on. Returns 1 if it has then gone by every member. */
static int serve_member(struct pass *pass, struct cursor *cursor, bool *is_shut_out)
{
    int result = serve_next(pass, cursor, &(struct booking){0});
    if (result < 0 || result == MEMBER_SERVED)
        return result < 0 ? result : !cursor->next;
    *is_shut_out = result == MEMBER_SHUT_OUT;
    if (*is_shut_out) {
        cursor->next = NULL;
        return 0;
    }
    struct hold hold = hold_of(standing_of(pass, cursor), cursor->next);
    int error = hold_back(pass, cursor, &hold, result == MEMBER_POSTPONED);
    return error ? error : skip_members(pass, cursor, &hold);
}

static int take_turn(struct pass *pass, struct heap *turns, struct cursor *cursor)
{
    bool is_shut_out = false;
    int result = serve_member(pass, cursor, &is_shut_out);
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
    if (!gpu_set_empty(standing->wanted) && !is_shut_out)
        pass->calendar->queue_due = MIN(pass->calendar->queue_due, standing->next_lapse);
    return 0;
}

int serve_in_order(struct pass *pass, struct cursor *cursors, size_t count)
{
    const struct host *host = pass->host;
    AUTO_FREE struct heap_entry **entries = calloc(count + 1, sizeof(void *));
    if (!entries)
        return -ENOMEM;
    struct heap turns = {.entries = entries};
    struct gpu_set in_demand = {0};
    for (struct cursor *cursor = cursors; cursor < cursors + count; cursor++) {
        const struct plan *plan = &standing_of(pass, cursor)->plan;
        heap_set(&turns, &cursor->turn, (int64_t)cursor->next->session->key);
        in_demand = gpu_set_or(in_demand, plan->generation == host->generation ? plan->serviceable
                                                                               : host->offered);
    }

    int error = 0;
    while (!error && turns.count > 0 && !pass_is_full(pass)) {
        /* Once nothing can start the order no longer matters, and the last is the cheapest to take.
         */
        bool is_settled = gpu_set_within(in_demand, pass->calendar->booked) &&
                          (host->config->order == ORDER_FIFO ||
                           (gpu_set_empty(pass->open) && host->filler_count == 0));
        struct heap_entry *turn = turns.entries[is_settled ? turns.count : 1];
        error = take_turn(pass, &turns, OWNER_OF(turn, struct cursor, turn));
    }
    return error;
}

int join_in_order(struct pass *pass, struct cursor *cursor)
{
    const struct standing *standing = standing_of(pass, cursor);
    if (gpu_set_empty(standing->wanted))
        return 0;
    struct hold hold = new_hold(standing->spell, 0, pass->now.boot, pass->host->config->hold_back);
    pass->calendar->queue_due = MIN(pass->calendar->queue_due, hold.until);
    int error = set_hold(pass, cursor, hold);
    return error ? error : hold_back(pass, cursor, &hold, false);
}
