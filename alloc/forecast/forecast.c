/* Plays the queue forward. Every job runs as guessed, nobody arrives, and nobody passes. */
#include "forecast.h"

#include "alloc/model/model.h"
#include "timeline.h"

/* Each step looks at every lane and GPU. This many looks take about a millisecond. */
enum { LOOKS_MAX = 24 * FORECAST_MAX };

/* The members of a cohort that have no place yet. */
struct remainder {
    struct heap_entry turn; /* ranked by the key of `next` */
    struct waiter *next;
};

/* A line of the queue, as the play has left it. */
struct lane {
    const struct account *account;
    struct contender user; /* as of the play's time */
    struct heap remainders;
    bool has_started;
};

struct run {
    struct estimate end;
    struct lane *lane;
    double cards;
};

struct play {
    const struct host *host;
    struct moment now;
    struct forecast *forecast;
    size_t looks;
    struct timeline timeline;

    /* Of the tier that is being played. */
    enum tier tier;
    int64_t time;
    size_t lane_count, run_count;
    struct lane *lanes;
    struct run *runs; /* the latest end first */
};

static struct waiter *first_of(const struct lane *lane)
{
    return OWNER_OF(lane->remainders.entries[1], struct remainder, turn)->next;
}

static double cards_of(const struct waiter *waiter)
{
    return as_cards(waiter->cohort->standing.plan.least_cost);
}

static void add_run(struct play *play, struct run run)
{
    size_t at = play->run_count++;
    for (; at > 0 && play->runs[at - 1].end.at < run.end.at; at--)
        play->runs[at] = play->runs[at - 1];
    play->runs[at] = run;
}

static struct contest contest_in(const struct play *play, double idle)
{
    struct contest contest = {.cards = idle, .gpus = gpu_set_count(play->host->calendar.wanted)};
    for (const struct lane *lane = play->lanes; lane < play->lanes + play->lane_count; lane++) {
        contest.weights += lane->remainders.count > 0 ? lane->user.weight : 0;
        contest.cards += lane->remainders.count > 0 ? lane->user.held : 0;
    }
    for (struct lane *lane = play->lanes; lane < play->lanes + play->lane_count; lane++) {
        lane->user.is_modest = lane->remainders.count > 0 &&
                               is_within_share(&contest, &lane->user, cards_of(first_of(lane)));
        contest.modest_users += lane->user.is_modest;
    }
    return contest;
}

/* Brings the users' figures up to the time at which the next slot comes free. */
static void advance(struct play *play)
{
    int64_t time = timeline_first(&play->timeline, play->host->calendar.wanted);
    if (time == NEVER || time <= play->time)
        return;
    double hours = (double)(time - play->time) / HOUR;
    double kept = average_after(1, 0, time - play->time);
    struct contest contest = contest_in(play, 0);
    for (struct lane *lane = play->lanes; lane < play->lanes + play->lane_count; lane++) {
        struct contender *user = &lane->user;
        user->past.average = user->past.average * kept + user->held * (1 - kept);
        user->past.credit += (share_of(&contest, user) - user->held) * hours;
    }
    for (; play->run_count > 0 && play->runs[play->run_count - 1].end.at <= time; play->run_count--)
        play->runs[play->run_count - 1].lane->user.held -= play->runs[play->run_count - 1].cards;
    play->time = time;
}

static double rank_of(const struct play *play, const struct contest *contest,
                      const struct lane *lane)
{
    const struct waiter *first = first_of(lane);
    int64_t wall = wall_time_of(play->time, play->now);
    return rank_for(contest, &lane->user, session_guess(first->session, play->now).duration,
                    cards_of(first), lane->has_started ? 0 : time_stuck(first->session, wall));
}

static struct lane *next_lane(struct play *play)
{
    bool is_ranked = play->tier == TIER_NORMAL && play->host->config->order == ORDER_FAIR &&
                     play->lane_count > 1;
    struct lane *best = NULL;
    double best_rank = 0;
    struct contest contest = {0};
    if (is_ranked)
        contest = contest_in(play, timeline_idle_cards(&play->timeline, play->time));
    for (struct lane *lane = play->lanes; lane < play->lanes + play->lane_count; lane++) {
        if (lane->remainders.count == 0)
            continue;
        double rank = is_ranked ? rank_of(play, &contest, lane) : 0;
        if (!best || rank < best_rank ||
            (rank == best_rank && first_of(lane)->session->key < first_of(best)->session->key)) {
            best = lane;
            best_rank = rank;
        }
    }
    return best;
}

static struct estimate room_in_quota(struct play *play, const struct lane *lane, double cards)
{
    uint64_t quota = rules_quota(play->host->config, lane->account->uid);
    struct estimate time = {play->now.boot, true};
    if (quota == NO_QUOTA || (play->tier != TIER_NORMAL && play->tier != TIER_HIGH))
        return time;
    /* The runs that end last stay, as many as fit beside it. */
    double room = as_cards(quota) - cards + 1e-6;
    for (const struct run *run = play->runs; run < play->runs + play->run_count; run++)
        if (run->lane == lane && (room -= run->cards) < 0)
            return run->end;
    return time;
}

static void place_first(struct play *play, struct lane *lane)
{
    struct waiter *waiter = first_of(lane);
    struct remainder *remainder = OWNER_OF(lane->remainders.entries[1], struct remainder, turn);
    struct forecast *forecast = play->forecast;
    struct estimate start = room_in_quota(play, lane, cards_of(waiter)), end;
    bool is_placed = timeline_place(&play->timeline, waiter->session, &start, &end);
    if (is_placed) {
        add_run(play, (struct run){end, lane, cards_of(waiter)});
        lane->user.held += cards_of(waiter);
        lane->has_started = true;
    }
    forecast->waiters[forecast->count++] = waiter;
    waiter->forecast = forecast->serial;
    waiter->position = (unsigned)forecast->count;
    /* The timeline counts filler as gone, which it is for all but other filler. */
    start.is_founded &= play->tier != TIER_FILLER || play->host->filler_count == 0;
    waiter->expected_start = is_placed && start.is_founded ? wall_time_of(start.at, play->now) : 0;
    if ((remainder->next = TAILQ_NEXT(waiter, cohort_link)))
        heap_set(&lane->remainders, &remainder->turn, (int64_t)remainder->next->session->key);
    else
        heap_remove(&lane->remainders, &remainder->turn);
}

static const struct session *outer_of(const struct remainder *remainder)
{
    return remainder->next->session->outer;
}

static int by_level_and_user(const void *left, const void *right)
{
    const struct cohort *a = ((const struct remainder *)left)->next->cohort,
                        *b = ((const struct remainder *)right)->next->cohort;
    if (a->tier != b->tier)
        return COMPARE(a->tier, b->tier);
    if (outer_of(left) != outer_of(right))
        return COMPARE(outer_of(left)->key, outer_of(right)->key);
    return COMPARE(a->account->uid, b->account->uid);
}

static int by_uid(const void *uid, const void *lane)
{
    return COMPARE(*(const uid_t *)uid, ((const struct lane *)lane)->account->uid);
}

/* `entries` has room for two pointers for each remainder. */
static void form_lanes(struct play *play, struct remainder *remainders, size_t count,
                       struct heap_entry **entries)
{
    struct lane *lane = NULL;
    play->lane_count = play->run_count = 0;
    for (struct remainder *remainder = remainders; remainder < remainders + count; remainder++) {
        const struct account *account = remainder->next->cohort->account;
        if (!lane || lane->account != account) {
            lane = &play->lanes[play->lane_count++];
            *lane = (struct lane){account, contender_of(play->host, account, play->now.boot),
                                  .remainders = {.entries = entries++}};
        }
        entries++;
        heap_set(&lane->remainders, &remainder->turn, (int64_t)remainder->next->session->key);
    }
    for (const struct session *holder = host_first_holder(play->host, NULL);
         holder && play->tier <= TIER_NORMAL; holder = TAILQ_NEXT(holder, links.holder))
        if (!session_is_filler(holder) && (lane = bsearch(&holder->owner.uid, play->lanes,
                                                          play->lane_count, sizeof(*lane), by_uid)))
            add_run(play, (struct run){holder_estimate(holder, play->now), lane,
                                       as_cards(session_cost(holder))});
}

static bool is_over(const struct play *play)
{
    return play->forecast->count == FORECAST_MAX || play->looks >= LOOKS_MAX;
}

static void play_tier(struct play *play)
{
    play->time = play->now.boot;
    for (struct lane *lane; !is_over(play) && (advance(play), lane = next_lane(play));) {
        place_first(play, lane);
        play->looks += play->lane_count + gpu_set_count(play->timeline.gpus);
    }
}

void forecast_make(const struct host *host, struct moment now, struct forecast *forecast)
{
    size_t count = 0, holders = host->session_count - host->waiter_count;
    AUTO_FREE struct remainder *remainders = calloc(host->cohort_count + 1, sizeof(*remainders));
    AUTO_FREE struct heap_entry **entries = calloc(2 * host->cohort_count + 1, sizeof(void *));
    AUTO_FREE struct lane *lanes = malloc((host->cohort_count + 1) * sizeof(*lanes));
    AUTO_FREE struct run *runs = malloc((holders + FORECAST_MAX) * sizeof(*runs));
    struct play play = {host, now, forecast, .lanes = lanes, .runs = runs};
    forecast->serial++;
    forecast->count = 0;
    if (!remainders || !entries || !lanes || !runs)
        return;
    FOR_EACH_COHORT(cohort, host)
        remainders[count++].next = TAILQ_FIRST(&cohort->members);
    qsort(remainders, count, sizeof(*remainders), by_level_and_user);

    for (size_t first = 0, end; first < count && !is_over(&play); first = end) {
        const struct session *outer = outer_of(&remainders[first]);
        play.tier = remainders[first].next->cohort->tier;
        for (end = first + 1; end < count && remainders[end].next->cohort->tier == play.tier &&
                              outer_of(&remainders[end]) == outer;)
            end++;
        if (first == 0 || outer) {
            timeline_done(&play.timeline);
            if (timeline_start(&play.timeline, host, outer, now) < 0)
                break;
        }
        form_lanes(&play, remainders + first, end - first, entries);
        play_tier(&play);
    }
    timeline_done(&play.timeline);
}

/* Its arrival is counted from whichever end is nearer. A newcomer, who is the one to ask, is last.
 */
size_t forecast_position(const struct host *host, const struct forecast *forecast,
                         const struct waiter *waiter)
{
    if (waiter->forecast == forecast->serial)
        return waiter->position;
    size_t position = 1;
    const struct waiter *ahead = TAILQ_FIRST(&host->queue), *behind = TAILQ_NEXT(waiter, link);
    for (; ahead != waiter && behind; position++) {
        ahead = TAILQ_NEXT(ahead, link);
        behind = TAILQ_NEXT(behind, link);
    }
    position = ahead == waiter ? position : host->waiter_count + 1 - position;
    for (size_t i = 0; i < forecast->count; i++)
        position += forecast->waiters[i]->session->key > waiter->session->key;
    return position;
}

int64_t forecast_start(const struct forecast *forecast, const struct session *session)
{
    if (session->state != SESSION_QUEUED)
        return session->state == SESSION_RESERVED ? session->period.start : session->granted;
    return session->waiter->forecast == forecast->serial ? session->waiter->expected_start : 0;
}
