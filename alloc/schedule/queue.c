/* A pass through the queue: tier by tier, each in its own order. */
#include "alloc/model/model.h"
#include "pass.h"

/* Ranks and guesses drift with time, which matters while a GPU is held back, or has filler that is
 * not making room already. */
#define RANKING_PERIOD MINUTE

/* With one user there is nobody to be fair to, and the order of arrival does all that is needed,
 * except to keep room in a quota. */
static int choose_order(struct pass *pass, struct cursor *cursors, size_t count)
{
    const struct host *host = pass->host;
    bool is_fair = host->config->order == ORDER_FAIR;
    bool is_ranked = is_fair && host->waiting_accounts > 1;
    for (size_t i = 0; is_fair && !is_ranked && count > 1 && i < count && !pass_is_full(pass);
         i++) {
        if (review(pass, &cursors[i]) < 0)
            return -ENOMEM;
        is_ranked = lacks_quota(standing_of(pass, &cursors[i]));
    }
    pass->calendar->is_ranked = is_ranked;
    return 0;
}

/* The order of arrival needs every cohort. So does a change of hardware or rules, which can make
 * any request impossible. */
static size_t list_cohorts(const struct pass *pass, enum tier tier, struct cursor *cursors)
{
    const struct host *host = pass->host;
    bool needs_all =
        pass->calendar->generation != host->generation ||
        (tier == TIER_NORMAL && (host->config->order == ORDER_FIFO || host->waiting_accounts == 1));
    size_t count = 0;
    FOR_EACH_LINE(line, host) {
        struct line_walk walk = {.next = TAILQ_FIRST(&line->cohorts)};
        if (walk.next->tier != tier)
            continue;
        for (struct cohort *cohort = walk.next; needs_all && cohort;
             cohort = TAILQ_NEXT(cohort, link))
            cursors[count++] = cursor_at(TAILQ_FIRST(&cohort->members));
        for (struct cohort *cohort; !needs_all && (cohort = walk_line(host, &walk));)
            cursors[count++] = cursor_at(TAILQ_FIRST(&cohort->members));
    }
    return count;
}

static int serve_tier(struct pass *pass, enum tier tier, struct cursor *cursors)
{
    size_t count = list_cohorts(pass, tier, cursors);
    if (tier == TIER_NORMAL && choose_order(pass, cursors, count) < 0)
        return -ENOMEM;
    if (count == 0 || pass_is_full(pass))
        return 0;
    if (tier == TIER_NORMAL && !pass->calendar->is_ranked)
        return serve_in_order(pass, cursors, count);
    pass->looks_ahead = true;
    return serve_by_rank(pass, cursors, count);
}

int serve_queue(struct pass *pass)
{
    const struct host *host = pass->host;
    struct calendar *calendar = pass->calendar;
    pass->contest = contest_of(host, NULL, 0);
    calendar->count = 0;
    calendar->booked = calendar->wanted = calendar->clearing = (struct gpu_set){0};
    calendar->queue_due = NEVER;
    pass->looks_ahead = host->reservation_count > 0 || host->filler_count > 0;

    AUTO_FREE struct cursor *cursors = malloc((host->cohort_count + 1) * sizeof(*cursors));
    int error = cursors ? 0 : -ENOMEM;
    if (!error && calendar->generation != host->generation)
        error = refit_reservations(pass);
    if (!error)
        error = complete_reservations(pass);
    pass->is_cut_short = pass->decisions->change_count > 0;
    for (enum tier tier = TIER_RESERVED; !error && tier <= TIER_INSIDE && !pass_is_full(pass);
         tier++)
        error = serve_tier(pass, tier, cursors);
    if (pass_is_full(pass)) {
        /* This pass did not reach every waiter. Keep the old `wanted` too, since the next pass
         * computes the shares from it before it builds it anew. */
        calendar->wanted = gpu_set_or(calendar->wanted, host->calendar.wanted);
        calendar->queue_due = AT_ONCE;
        return error;
    }
    if (!pass->has_postponed)
        calendar->generation = host->generation;
    bool has_filler = host->filler_count > 0 && gpu_set_empty(calendar->clearing);
    struct gpu_set to_be_had = has_filler ? host->offered : pass->open;
    if (pass->looks_ahead && gpu_sets_meet(to_be_had, calendar->wanted))
        calendar->queue_due = MIN(calendar->queue_due, pass->now.boot + RANKING_PERIOD);
    return error;
}

/* The last in the order of arrival changes nothing for those before it. Nor does anybody who has
 * another of the same cohort before them, unless filler could make room. */
int join_queue(struct pass *pass, struct session *session)
{
    const struct host *host = pass->host;
    struct calendar *calendar = pass->calendar;
    struct cursor cursor = cursor_at(session->waiter);
    const struct cohort *cohort = cursor.cohort;
    int error = review(pass, &cursor);
    const struct standing *standing = standing_of(pass, &cursor);
    if (error || standing->is_impossible)
        return error;
    calendar->wanted = gpu_set_or(calendar->wanted, standing->plan.serviceable);

    bool is_first = TAILQ_EMPTY(&cohort->members);
    size_t others = host->waiting_accounts - account_is_waiting(session->account);
    bool is_in_order = cohort->tier == TIER_NORMAL && !calendar->is_ranked &&
                       (host->config->order == ORDER_FIFO ||
                        (others == 0 && (standing->budget == NO_QUOTA || !is_first)));
    if (is_in_order && host->reservation_count == 0)
        error = join_in_order(pass, &cursor);
    else if (is_in_order || is_first)
        calendar->queue_due = AT_ONCE;
    if (host->filler_count > 0 && cohort->tier <= TIER_NORMAL)
        calendar->queue_due = AT_ONCE;
    return error ? error : pass_decide(pass, change_of(session, CHANGE_QUEUED));
}
