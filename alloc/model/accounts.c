/* What each user holds, has held, and is owed. */
#include "model.h"

#include <search.h>

#define HALF_LIFE (7 * DAY)

static int compare_accounts(const void *a, const void *b)
{
    return COMPARE(((const struct account *)a)->uid, ((const struct account *)b)->uid);
}

struct account *account_find(const struct host *host, uid_t uid)
{
    struct account **found = tfind(&uid, &host->accounts, compare_accounts);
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
    if (!tsearch(account, &host->accounts, compare_accounts)) {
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
    tdelete(account, &host->accounts, compare_accounts);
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

/* It divides what the contenders really hold, so what one of them is owed, others have had. */
static double share_clock_at(const struct host *host, int64_t now)
{
    if (!is_contended(host))
        return host->share_clock;
    return host->share_clock + (double)host->contending_use / WHOLE_GPU / host->contending_weight *
                                   (double)MAX(now - host->share_clock_at, 0) / HOUR;
}

struct past_use account_past(const struct host *host, const struct account *account, int64_t now)
{
    double held = (double)account->used / WHOLE_GPU;
    int64_t duration = MAX(now - account->past.at, 0);
    struct past_use past = {now, average_after(account->past.average, held, duration), 0};
    if (account->contenders > 0 && is_contended(host)) {
        double share = account->weight * (share_clock_at(host, now) - account->share_clock);
        past.owed = account->past.owed + share - held * (double)duration / HOUR;
    }
    return past;
}

static void settle(struct host *host, struct account *account, int64_t now)
{
    account->past = account_past(host, account, now);
    account->share_clock = host->share_clock;
}

void account_settle(struct host *host, struct account *account, int64_t now)
{
    host->share_clock = share_clock_at(host, now);
    host->share_clock_at = now;
    settle(host, account, now);
    /* The user who waits alone may be about to get company, from when on their share counts. */
    if (host->contending_accounts == 1 && account->contenders == 0)
        FOR_EACH_LINE(line, host)
    if (TAILQ_FIRST(&line->cohorts)->tier == TIER_NORMAL)
        settle(host, TAILQ_FIRST(&line->cohorts)->account, now);
}

void account_add_contenders(struct host *host, struct account *account, int count)
{
    int change = (account->contenders + (size_t)count > 0) - (account->contenders > 0);
    account->contenders += (size_t)count;
    host->contending_accounts += (size_t)change;
    host->contending_weight += change * account->weight;
    host->contending_use += (uint64_t)(change * (int64_t)account->used);
}

void accounts_reweigh(struct host *host, int64_t now)
{
    double contending = 0;
    for (struct account *account = LIST_FIRST(&host->account_list); account;
         account = LIST_NEXT(account, link)) {
        account_settle(host, account, now);
        account->weight = rules_weight(host->config, account->uid);
        contending += account->contenders > 0 ? account->weight : 0;
    }
    host->contending_weight = contending;
}
