/* Serving a tier by rank. Each line keeps its own order, and the best request that does not fit
 * books GPUs. */
#include "alloc/model/model.h"
#include "pass.h"

/* The first of a cohort, in its place. */
struct entry {
    struct cursor *cursor;
    uint64_t key;
    double rank;
    struct booking own; /* what the earlier ones of its line keep from it */
};

static int by_rank(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(a->key, b->key);
}

/* The order within a line */

/* Only cohorts that could start count towards LINE_DEPTH. Beyond it, a cohort is still given if it
 * could use a GPU that no earlier one could. */
struct cohort *walk_line(const struct host *host, struct line_walk *walk)
{
    struct gpu_set in_service = gpu_set_minus(host->offered, host->suspended);
    while (walk->next) {
        struct cohort *cohort = walk->next;
        struct gpu_set gpus = cohort->standing.plan.serviceable;
        bool is_deep = walk->count >= LINE_DEPTH;
        if (is_deep && gpu_set_within(in_service, walk->seen))
            break;
        walk->next = TAILQ_NEXT(cohort, link);
        if (is_deep && gpu_set_within(gpus, walk->seen))
            continue;
        if (!gpu_set_empty(gpus) && cohort->standing.held_up != HELD_UP_BY_RESERVATION) {
            walk->count++;
            walk->seen = gpu_set_or(walk->seen, gpus);
        }
        return cohort;
    }
    return NULL;
}

/* Whether it would start, or have its quota, if the later requests of its own line had not. */
static bool is_overtaken(const struct pass *pass, const struct session *waiter,
                         const struct standing *standing)
{
    const struct host *host = pass->host;
    const struct demand *demand = &waiter->waiter->cohort->demand;
    struct gpu_set gpus = gpu_set_minus(standing->plan.serviceable, host->busy);
    struct slot_map free = free_slots_inside(host, waiter->outer);
    uint64_t budget = standing->budget;
    if (fit_is_possible(host, demand, gpus, &free, budget))
        return false;
    FOR_EACH_HOLDER_IN(holder, host, waiter->outer) {
        if (holder->key < waiter->key ||
            session_line(holder, holder->priority) != waiter->waiter->cohort->line)
            continue;
        slot_map_add(&free, holder, 1);
        budget += budget == NO_QUOTA ? 0 : session_cost(holder);
    }
    return fit_is_possible(host, demand, gpus, lacks_quota(standing) ? EMPTY_HOST : &free, budget);
}

/* A waiter keeps the later ones of its line back for `hold_back`, and again whenever they are all
 * that is in its way. One that lacks quota keeps them from every GPU. */
static int keep_line_back(const struct pass *pass, const struct session *waiter,
                          const struct standing *standing, struct booking *own)
{
    const struct host *host = pass->host;
    struct gpu_set kept = lacks_quota(standing) ? host->offered : standing->wanted;
    if (gpu_set_empty(standing->plan.serviceable) || standing->held_up == HELD_UP_BY_RESERVATION ||
        standing->is_impossible || gpu_set_within(kept, own->gpus) ||
        (waiter->outer && session_is_pending(waiter->outer)))
        return 0;
    int64_t hold_left = waiter->created + host->config->hold_back - pass->now.wall;
    /* Each time that a waiter regains its quota, it keeps its line back twice as long. Otherwise
     * its user's later requests could take that quota for ever. */
    if (!lacks_quota(standing) && standing->budget != NO_QUOTA && standing->spell > 1)
        hold_left = MAX(hold_left, standing->spell_start - pass->now.boot +
                                       doubled(host->config->hold_back, standing->spell - 1));
    if (hold_left > 0)
        pass->calendar->queue_due = MIN(pass->calendar->queue_due, pass->now.boot + hold_left);
    else if (!is_overtaken(pass, waiter, standing))
        return 0;
    struct outlook outlook = {.start = NEVER};
    bool could_be_passed = !lacks_quota(standing) && (waiter->outer || !gpu_set_empty(pass->open));
    if (could_be_passed &&
        outlook_of(host, waiter->waiter->cohort, kept, BY_LEASES, pass->now, &outlook) < 0)
        return -ENOMEM;
    int64_t by_leases = outlook.start == NEVER ? 0 : outlook.start;
    if (!own->has_times || by_leases < own->by_leases) {
        own->session = waiter->key;
        own->by_leases = by_leases;
    }
    own->has_times = true;
    own->gpus = gpu_set_or(own->gpus, kept);
    return 0;
}

/* The earlier requests of a line. */
struct predecessors {
    double worst_rank;
    int64_t longest_lease;
};

#define NO_PREDECESSORS ((struct predecessors){-INFINITY, 0})

static void add_predecessor(struct predecessors *before, const struct session *waiter,
                            const struct standing *standing, double rank, struct moment now)
{
    if (gpu_set_empty(standing->wanted) || standing->held_up == HELD_UP_BY_RESERVATION)
        return;
    before->worst_rank = fmax(before->worst_rank, rank);
    before->longest_lease = MAX(before->longest_lease, session_lease_wanted(waiter, now));
}

/* No request ranks before an earlier one of its line, unless its lease is much shorter. */
static double rank_behind(const struct predecessors *before, const struct session *session,
                          double rank, struct moment now)
{
    int64_t lease = session_lease_wanted(session, now);
    bool is_shorter = lease && lease <= before->longest_lease / 2;
    return is_shorter ? rank : fmax(rank, before->worst_rank);
}

int look_at_own_line(struct pass *pass, struct bid *bid, const struct plan *plan)
{
    enum tier tier = session_tier(bid->session);
    struct predecessors before = NO_PREDECESSORS;
    if (tier == TIER_NORMAL && pass->host->config->order == ORDER_FIFO)
        return 0;
    struct line_walk walk = {
        .next = TAILQ_FIRST(&session_line(bid->session, bid->session->priority)->cohorts)};
    for (const struct cohort *cohort; (cohort = walk_line(pass->host, &walk));) {
        const struct session *waiter = cohort_first(cohort);
        const struct standing *standing = &cohort->standing;
        /* In the order of arrival, one that lacks only GPUs has a booking instead. */
        bool has_booking =
            tier == TIER_NORMAL && !pass->calendar->is_ranked && !gpu_set_empty(standing->wanted);
        if (!has_booking && keep_line_back(pass, waiter, standing, &bid->own) < 0)
            return -ENOMEM;
        add_predecessor(&before, waiter, standing, pass_rank(pass, waiter, &standing->plan),
                        pass->now);
    }
    bid->rank = rank_behind(&before, bid->session, pass_rank(pass, bid->session, plan), pass->now);
    return 0;
}

static int line_up(struct pass *pass, struct entry *entries, size_t count)
{
    struct booking own = {0};
    struct predecessors before = NO_PREDECESSORS;
    for (struct entry *entry = entries; entry < entries + count; entry++) {
        const struct session *waiter = entry->cursor->next->session;
        const struct standing *standing = standing_of(pass, entry->cursor);
        double rank = pass_rank(pass, waiter, &standing->plan);
        entry->rank = rank_behind(&before, waiter, rank, pass->now);
        entry->own = own;
        add_predecessor(&before, waiter, standing, rank, pass->now);
        if (keep_line_back(pass, waiter, standing, &own) < 0)
            return -ENOMEM;
        if (entry + 1 < entries + count &&
            entry[1].cursor->cohort->line != entry->cursor->cohort->line) {
            own = (struct booking){0};
            before = NO_PREDECESSORS;
        }
    }
    qsort(entries, count, sizeof(*entries), by_rank);
    return 0;
}

/* The order between lines */

static int count_turnovers(struct pass *pass, struct cursor *cursor)
{
    const struct standing *known = standing_of(pass, cursor);
    uint64_t key = cursor->next->session->key;
    bool is_new = known->promised != key;
    if (!is_new && (known->serial_at_turnover == pass->last_serial ||
                    !has_outlasted_blockers(pass, cursor, known->serial_at_turnover)))
        return 0;
    struct standing *standing = revise(pass, cursor);
    if (!standing)
        return -ENOMEM;
    standing->promised = key;
    standing->turnovers = is_new ? 0 : standing->turnovers + 1;
    standing->serial_at_turnover = pass->last_serial;
    return 0;
}

/* Books the GPUs that it is expected to get first. */
static int promise(struct pass *pass, struct cursor *cursor, bool is_postponed)
{
    const struct cohort *cohort = cursor->cohort;
    struct gpu_set gpus = unreserved_for(
        pass->host, cursor->next->session,
        gpu_set_minus(standing_of(pass, cursor)->wanted, pass->calendar->booked), pass->now);
    struct outlook outlook;
    if (!fit_is_possible(pass->host, &cohort->demand, gpus, EMPTY_HOST, NO_QUOTA))
        return 0;
    enum basis basis = guesses_count_against(pass, cursor->next->session) ? BY_GUESSES : BY_LEASES;
    if (outlook_of(pass->host, cohort, gpus, basis, pass->now, &outlook) < 0 ||
        (!gpu_set_empty(pass->open) && count_turnovers(pass, cursor) < 0))
        return -ENOMEM;
    const struct standing *standing = standing_of(pass, cursor);
    uint64_t key = cursor->next->session->key;
    uint64_t turnovers = standing->promised == key ? standing->turnovers : 0;
    /* The GPUs that it was to get did not come free together, so book the spare free ones too. */
    if (turnovers > 0)
        outlook.gpus = gpu_set_or(outlook.gpus, outlook.spare);
    if (!gpu_set_empty(outlook.gpus))
        pass_book(pass,
                  (struct booking){key, outlook.gpus, NEVER, is_postponed, .turnovers = turnovers});
    return 0;
}

static int serve_entry(struct pass *pass, const struct entry *entry)
{
    struct cursor *cursor = entry->cursor;
    int result = MEMBER_SERVED;
    while (result == MEMBER_SERVED && cursor->next && !pass_is_full(pass))
        result = serve_next(pass, cursor, &entry->own);
    if (result != MEMBER_STAYS && result != MEMBER_POSTPONED)
        return MIN(result, 0);
    if (cursor->cohort->tier > TIER_NORMAL || standing_of(pass, cursor)->held_up == HELD_UP_BY_OWN)
        return 0;
    return promise(pass, cursor, result == MEMBER_POSTPONED);
}

int serve_by_rank(struct pass *pass, struct cursor *cursors, size_t count)
{
    AUTO_FREE struct entry *entries = calloc(count, sizeof(*entries));
    if (!entries)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        entries[i] = (struct entry){&cursors[i], .key = cursors[i].next->session->key};
        int error = review(pass, &cursors[i]);
        if (error || pass_is_full(pass))
            return error;
    }
    int error = line_up(pass, entries, count);
    for (size_t i = 0; !error && i < count && !pass_is_full(pass); i++)
        error = serve_entry(pass, &entries[i]);
    return error;
}
