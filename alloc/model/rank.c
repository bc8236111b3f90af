/* Which of several users' requests goes first. docs/using/queue.md explains the rule. */
#include "model.h"

/* Small enough that a newcomer goes first, but not 0, or a stream of them could starve a waiter. */
#define NO_LOAD 1e-18
/* The costs of a card's slots need not add up to exactly one. */
#define ROUNDING 1e-6

/* Each change between wide and narrow jobs leaves GPUs idle, so it must not come at every job. A
 * user may get ahead of their share by this many hours of the GPUs that would be idle. */
enum { LEAD_HOURS = 24 };

static struct contender holdings_of(const struct account *account)
{
    return (struct contender){as_cards(account->used), .weight = account->weight};
}

struct contender contender_of(const struct host *host, const struct account *account, int64_t now)
{
    struct contender user = holdings_of(account);
    user.past = account_past(host, account, now);
    return user;
}

double share_of(const struct contest *contest, const struct contender *user)
{
    return contest->cards * user->weight / fmax(contest->weights, user->weight);
}

bool is_within_share(const struct contest *contest, const struct contender *user, double cards)
{
    double share = share_of(contest, user);
    share = user->held > 0 ? share : fmax(ceil(share - ROUNDING), 1);
    return user->held + cards <= share + ROUNDING;
}

/* The cards of its first request that waits for GPUs; INFINITY if that lacks room in the quota. */
static double first_wish(const struct host *host, const struct account *account, double otherwise)
{
    FOR_EACH_COHORT_IN(cohort, &account->lines[PRIORITY_NORMAL]) {
        const struct plan *plan = &cohort->standing.plan;
        if (gpu_set_empty(plan->serviceable) || cohort->standing.held_up == HELD_UP_BY_RESERVATION)
            continue;
        bool has_room = plan->least_cost <= account_budget(host, account);
        return has_room ? as_cards(plan->least_cost) : INFINITY;
    }
    return otherwise;
}

static double idle_cards(const struct host *host, struct gpu_set gpus)
{
    uint64_t cards = 0;
    FOR_EACH_GPU(number, gpu_set_minus(gpu_set_and(gpus, host->offered),
                                       gpu_set_or(host->suspended, host->busy))) {
        const struct gpu *gpu = host->gpus[number];
        cards += (uint64_t)(gpu->slot_count - gpu->used) * gpu_slot_cost(gpu);
    }
    return as_cards(cards);
}

bool account_is_modest(const struct host *host, const struct contest *contest,
                       const struct account *account, double otherwise)
{
    struct contender user = holdings_of(account);
    return is_within_share(contest, &user, first_wish(host, account, otherwise));
}

struct contest contest_of(const struct host *host, const struct account *newcomer, double cards)
{
    struct contest contest = {idle_cards(host, host->calendar.wanted),
                              .gpus = gpu_set_count(host->calendar.wanted)};
    FOR_EACH_LINE(line, host) {
        const struct cohort *first = TAILQ_FIRST(&line->cohorts);
        contest.cards += first->tier == TIER_NORMAL ? as_cards(first->account->used) : 0;
        contest.weights += first->tier == TIER_NORMAL ? first->account->weight : 0;
    }
    if (newcomer && !account_is_waiting(newcomer)) {
        contest.cards += as_cards(newcomer->used);
        contest.weights += newcomer->weight;
        contest.modest_users += account_is_modest(host, &contest, newcomer, cards);
    }
    FOR_EACH_LINE(line, host) {
        const struct cohort *first = TAILQ_FIRST(&line->cohorts);
        contest.modest_users += first->tier == TIER_NORMAL &&
                                account_is_modest(host, &contest, first->account, INFINITY);
    }
    return contest;
}

int64_t time_stuck(const struct session *session, int64_t now)
{
    return now - MAX(session->created, session->waiter ? session->waiter->cohort->last_grant : 0);
}

/* It has waited for a day plus four times its expected run time. */
bool is_overdue(int64_t stuck, int64_t guess)
{
    return (stuck - DAY) / 4 >= guess;
}

static bool goes_last(const struct contest *contest, const struct contender *user, double cards)
{
    double lead = -user->past.credit;
    bool is_another_modest = contest->modest_users > user->is_modest;
    if (!is_another_modest)
        return lead > LEAD_HOURS * contest->gpus;
    return (user->held > 0 && !is_within_share(contest, user, cards)) ||
           lead > LEAD_HOURS * fmax(cards - 1, 0);
}

double rank_for(const struct contest *contest, const struct contender *user, int64_t guess,
                double cards, int64_t stuck)
{
    if (is_overdue(stuck, guess))
        return -(double)stuck;
    /* Of these, whoever has most credit goes first. `held / 60` looks a minute ahead, to break the
     * tie between users who have none yet. */
    if (goes_last(contest, user, cards))
        return 2 * RANK_BEYOND_SHARE - (user->past.credit - user->held / 60) / user->weight;
    double load = fmax((user->held + user->past.average) / user->weight, NO_LOAD);
    return log2((double)MAX(guess, SHORTEST_GUESS) * sqrt(load / fmax(cards, 1)));
}
