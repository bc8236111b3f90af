/* What each user holds, has held, and is owed. */
#include "model.h"

#include <search.h>

#define HALF_LIFE (7 * DAY)

struct account *account_find(const struct host *host, uid_t uid)
{
    struct account **found = tfind(&uid, &host->accounts, compare_leading_uid);
    return found ? *found : NULL;
}

_Static_assert(offsetof(struct account, uid) == 0, "an account is sought by a bare uid");

struct account *account_get(struct host *host, uid_t uid)
{
    struct account *account = account_find(host, uid);
    if (account || !(account = calloc(1, sizeof(*account))))
        return account;
    account->uid = uid;
    account->weight = host->config ? rules_weight(host->config, uid) : 1;
    if (!tsearch(account, &host->accounts, compare_leading_uid)) {
        free(account);
        return NULL;
    }
    LIST_INSERT_HEAD(&host->account_list, account, link);
    return account;
}

void account_put(struct host *host, struct account *account)
{
    if (account->sessions > 0 || account->past.average > 0 || account->habits[0].count > 0)
        return;
    tdelete(account, &host->accounts, compare_leading_uid);
    LIST_REMOVE(account, link);
    free(account);
}

void accounts_free(struct host *host)
{
    tdestroy(host->accounts, free);
}

double average_after(double average, double held, int64_t duration)
{
    return average - (held - average) * expm1(-M_LN2 * (double)MAX(duration, 0) / HALF_LIFE);
}

/* Nothing is owed to or by a user who waits alone. */
static bool is_contended(const struct host *host)
{
    return host->contending_accounts > 1;
}

/* Shares divide the cards that the contending users hold, not the whole host, so their credits add
 * up to zero. */
static double share_clock_at(const struct host *host, int64_t now)
{
    if (!is_contended(host))
        return host->share_clock;
    return host->share_clock + as_cards(host->contending_use) / host->contending_weight *
                                   (double)MAX(now - host->share_clock_at, 0) / HOUR;
}

uint64_t account_budget(const struct host *host, const struct account *account)
{
    return rules_budget(host->config, account->uid, account->used);
}

bool account_is_trusted(const struct host *host, const struct account *account, int64_t now)
{
    return host->config->overrun == BREACH_CANCEL || account->distrusted_until <= now;
}

struct past_use account_past(const struct host *host, const struct account *account, int64_t now)
{
    double held = as_cards(account->used);
    int64_t duration = MAX(now - account->past.at, 0);
    struct past_use past = {now, average_after(account->past.average, held, duration), 0};
    if (account->contends && is_contended(host)) {
        double share = account->weight * (share_clock_at(host, now) - account->share_clock);
        past.credit = account->past.credit + share - held * (double)duration / HOUR;
    }
    return past;
}

void account_settle(struct host *host, struct account *account, int64_t now)
{
    host->share_clock = share_clock_at(host, now);
    host->share_clock_at = now;
    account->past = account_past(host, account, now);
    account->share_clock = host->share_clock;
}

static void set_contending(struct host *host, struct account *account, bool contends)
{
    int change = contends - account->contends;
    account->contends = contends;
    host->contending_accounts += (size_t)change;
    host->contending_weight += change * account->weight;
    host->contending_use += (uint64_t)(change * (int64_t)account->used);
}

void account_set_waiting(struct host *host, struct account *account, bool is_waiting)
{
    host->waiting_accounts += is_waiting ? 1 : (size_t)-1;
    set_contending(host, account, is_waiting);
}

/* The GPUs that its first few requests could take as soon as they come free. */
static struct gpu_set contended_by(const struct host *host, const struct line *line)
{
    struct gpu_set gpus = {0};
    const struct cohort *cohort = TAILQ_FIRST(&line->cohorts);
    for (unsigned depth = 0; cohort && cohort->tier == TIER_NORMAL && depth < LINE_DEPTH;
         depth++, cohort = TAILQ_NEXT(cohort, link)) {
        const struct standing *standing = &cohort->standing;
        if (standing->held_up != HELD_UP_BY_RESERVATION)
            gpus = gpu_set_or(gpus, standing->plan.generation ? standing->wanted : host->known);
    }
    return gpus;
}

/* Or a wait for a drained GPU, or for room in a quota, would put a busy colleague days in debt. */
void accounts_find_contenders(struct host *host, int64_t now)
{
    struct gpu_set by_one = {0}, by_two = {0};
    FOR_EACH_LINE(line, host) {
        struct gpu_set gpus = contended_by(host, line);
        by_two = gpu_set_or(by_two, gpu_set_and(by_one, gpus));
        by_one = gpu_set_or(by_one, gpus);
    }
    FOR_EACH_LINE(line, host) {
        const struct cohort *first = TAILQ_FIRST(&line->cohorts);
        bool contends = gpu_sets_meet(contended_by(host, line), by_two);
        if (first->tier == TIER_NORMAL && first->account->contends != contends) {
            account_settle(host, first->account, now);
            set_contending(host, first->account, contends);
        }
    }
}

void accounts_reweigh(struct host *host, int64_t now)
{
    double contending = 0;
    for (struct account *account = LIST_FIRST(&host->account_list); account;
         account = LIST_NEXT(account, link)) {
        account_settle(host, account, now);
        account->weight = rules_weight(host->config, account->uid);
        contending += account->contends ? account->weight : 0;
    }
    host->contending_weight = contending;
}
