/* Plays the queue forward. Every job runs as guessed, nobody arrives, and nobody passes. */
#include "forecast.h"

#include "alloc/model/model.h"
#include "timeline.h"

/* Each step looks at every line and GPU. This many looks take about a millisecond. */
enum { LOOKS_MAX = 24 * FORECAST_MAX };

/* The members of a cohort that have no place yet. */
struct remainder {
    struct heap_entry turn; /* ranked by the key of `next` */
    struct waiter *next;
};

/* The waiters of one user in one tier, which keep their order. */
struct line {
    const struct account *account;
    struct claimant user; /* as of the play's time */
    struct heap remainders;
};

struct run {
    struct estimate end;
    struct line *line;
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
    size_t line_count, run_count;
    struct line *lines;
    struct run *runs; /* the latest end first */
};

static struct waiter *first_of(const struct line *line)
{
    return OWNER_OF(line->remainders.entries[1], struct remainder, turn)->next;
}

static double cards_of(const struct waiter *waiter)
{
    return (double)waiter->cohort->standing.plan.least_cost / WHOLE_GPU;
}

static void add_run(struct play *play, struct run run)
{
    size_t at = play->run_count++;
    for (; at > 0 && play->runs[at - 1].end.at < run.end.at; at--)
        play->runs[at] = play->runs[at - 1];
    play->runs[at] = run;
}

/* Brings the users' figures up to the time at which the next slot comes free. */
static void advance(struct play *play)
{
    int64_t time = timeline_first(&play->timeline, play->host->calendar.wanted);
    if (time == NEVER || time <= play->time)
        return;
    double hours = (double)(time - play->time) / HOUR, weights = 0, cards = host_cards(play->host);
    double kept = average_after(1, 0, time - play->time);
    for (const struct line *line = play->lines; line < play->lines + play->line_count; line++)
        weights += line->remainders.count > 0 ? line->user.weight : 0;
    for (struct line *line = play->lines; line < play->lines + play->line_count; line++) {
        struct claimant *user = &line->user;
        user->past.average = user->past.average * kept + user->held * (1 - kept);
        user->past.owed =
            fmax(user->past.owed + (cards * user->weight / weights - user->held) * hours, 0);
    }
    for (; play->run_count > 0 && play->runs[play->run_count - 1].end.at <= time; play->run_count--)
        play->runs[play->run_count - 1].line->user.held -= play->runs[play->run_count - 1].cards;
    play->time = time;
}

static struct line *next_line(const struct play *play)
{
    bool is_ranked = play->tier == TIER_NORMAL && play->host->config->order == ORDER_FAIR &&
                     play->line_count > 1;
    struct line *best = NULL;
    double best_rank = 0, idle = is_ranked ? timeline_idle_cards(&play->timeline, play->time) : 0;
    for (struct line *line = play->lines; line < play->lines + play->line_count; line++) {
        if (line->remainders.count == 0)
            continue;
        const struct waiter *first = first_of(line);
        bool is_first = first == TAILQ_FIRST(&first->cohort->members);
        double rank =
            is_ranked
                ? rank_for(&line->user, session_guess(first->session, play->now).duration,
                           cards_of(first), idle,
                           is_first ? time_in_front(first->session,
                                                    play->now.wall + (play->time - play->now.boot))
                                    : 0)
                : 0;
        if (!best || rank < best_rank ||
            (rank == best_rank && first->session->key < first_of(best)->session->key)) {
            best = line;
            best_rank = rank;
        }
    }
    return best;
}

static struct estimate room_in_quota(struct play *play, const struct line *line, double cards)
{
    uint64_t quota = rules_quota(play->host->config, line->account->uid);
    struct estimate time = {play->now.boot, true};
    if (quota == NO_QUOTA || (play->tier != TIER_NORMAL && play->tier != TIER_HIGH))
        return time;
    /* The runs that end last stay, as many as fit beside it. */
    double room = (double)quota / WHOLE_GPU - cards + 1e-6;
    for (const struct run *run = play->runs; run < play->runs + play->run_count; run++)
        if (run->line == line && (room -= run->cards) < 0)
            return run->end;
    return time;
}

static void place_first(struct play *play, struct line *line)
{
    struct waiter *waiter = first_of(line);
    struct remainder *remainder = OWNER_OF(line->remainders.entries[1], struct remainder, turn);
    struct forecast *forecast = play->forecast;
    struct estimate start = room_in_quota(play, line, cards_of(waiter)), end;
    bool is_placed = timeline_place(&play->timeline, waiter->session, &start, &end);
    if (is_placed) {
        add_run(play, (struct run){end, line, cards_of(waiter)});
        line->user.held += cards_of(waiter);
    }
    forecast->waiters[forecast->count++] = waiter;
    waiter->forecast = forecast->serial;
    waiter->position = (unsigned)forecast->count;
    waiter->expected_start =
        is_placed && start.is_founded ? play->now.wall + (start.at - play->now.boot) : 0;
    if ((remainder->next = TAILQ_NEXT(waiter, cohort_link)))
        heap_set(&line->remainders, &remainder->turn, (int64_t)remainder->next->session->key);
    else
        heap_remove(&line->remainders, &remainder->turn);
}

static const struct session *outer_of(const struct remainder *remainder)
{
    return remainder->next->session->outer;
}

static int by_level_and_line(const void *left, const void *right)
{
    const struct cohort *a = ((const struct remainder *)left)->next->cohort,
                        *b = ((const struct remainder *)right)->next->cohort;
    if (a->tier != b->tier)
        return COMPARE(a->tier, b->tier);
    if (outer_of(left) != outer_of(right))
        return COMPARE(outer_of(left)->key, outer_of(right)->key);
    return COMPARE(a->account->uid, b->account->uid);
}

static int by_uid(const void *uid, const void *line)
{
    return COMPARE(*(const uid_t *)uid, ((const struct line *)line)->account->uid);
}

/* `entries` has room for two pointers for each remainder. */
static void form_lines(struct play *play, struct remainder *remainders, size_t count,
                       struct heap_entry **entries)
{
    struct line *line = NULL;
    play->line_count = play->run_count = 0;
    for (struct remainder *remainder = remainders; remainder < remainders + count; remainder++) {
        const struct account *account = remainder->next->cohort->account;
        if (!line || line->account != account) {
            line = &play->lines[play->line_count++];
            *line = (struct line){
                account, claimant_of(play->host, account, play->now.boot), {.entries = entries++}};
        }
        entries++;
        heap_set(&line->remainders, &remainder->turn, (int64_t)remainder->next->session->key);
    }
    for (const struct session *holder = host_first_holder(play->host, NULL);
         holder && play->tier <= TIER_NORMAL; holder = TAILQ_NEXT(holder, links.holder))
        if (!session_is_filler(holder) && (line = bsearch(&holder->owner.uid, play->lines,
                                                          play->line_count, sizeof(*line), by_uid)))
            add_run(play, (struct run){holder_estimate(holder, play->now), line,
                                       (double)session_weight(holder) / WHOLE_GPU});
}

static bool is_over(const struct play *play)
{
    return play->forecast->count == FORECAST_MAX || play->looks >= LOOKS_MAX;
}

static void play_tier(struct play *play)
{
    play->time = play->now.boot;
    for (struct line *line; !is_over(play) && (advance(play), line = next_line(play));) {
        place_first(play, line);
        play->looks += play->line_count + gpu_set_count(play->timeline.gpus);
    }
}

void forecast_make(const struct host *host, struct moment now, struct forecast *forecast)
{
    size_t count = 0, holders = host->session_count - host->waiter_count;
    AUTO_FREE struct remainder *remainders = calloc(host->cohort_count + 1, sizeof(*remainders));
    AUTO_FREE struct heap_entry **entries = calloc(2 * host->cohort_count + 1, sizeof(void *));
    AUTO_FREE struct line *lines = malloc((host->cohort_count + 1) * sizeof(*lines));
    AUTO_FREE struct run *runs = malloc((holders + FORECAST_MAX) * sizeof(*runs));
    struct play play = {host, now, forecast, .lines = lines, .runs = runs};
    forecast->serial++;
    forecast->count = 0;
    if (!remainders || !entries || !lines || !runs)
        return;
    FOR_EACH_COHORT(cohort, host)
        remainders[count++].next = TAILQ_FIRST(&cohort->members);
    qsort(remainders, count, sizeof(*remainders), by_level_and_line);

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
        form_lines(&play, remainders + first, end - first, entries);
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
