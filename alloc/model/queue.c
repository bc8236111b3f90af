/* The queue: its waiters and their cohorts. */
#include "model.h"

#include <search.h>

static int compare_cohorts(const void *a, const void *b)
{
    const struct cohort *first = a, *second = b;
    const struct identity *one = &first->who, *other = &second->who;
    if (first->line != second->line)
        return COMPARE((uintptr_t)first->line, (uintptr_t)second->line);
    if (first->kind != second->kind)
        return COMPARE(first->kind, second->kind);
    if (one->admin != other->admin)
        return COMPARE(one->admin, other->admin);
    if (one->group_count != other->group_count)
        return COMPARE(one->group_count, other->group_count);
    for (size_t i = 0; i < one->group_count; i++)
        if (one->groups[i] != other->groups[i])
            return COMPARE(one->groups[i], other->groups[i]);
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): padding can only split one */
    return memcmp(&first->demand, &second->demand, sizeof(first->demand));
}

enum tier session_tier(const struct session *session)
{
    if (session->outer || session->period.start)
        return session->outer ? TIER_INSIDE : TIER_RESERVED;
    if (session->priority == PRIORITY_NORMAL)
        return TIER_NORMAL;
    return session->priority == PRIORITY_HIGH ? TIER_HIGH : TIER_FILLER;
}

struct line *session_line(struct session *session, enum priority priority)
{
    if (session->outer || session->period.start)
        return session->outer ? &session->outer->links.inner_line : &session->links.own_line;
    return &session->account->lines[priority];
}

static struct cohort *cohort_get(struct host *host, struct session *session,
                                 const struct session *next, const struct demand *demand)
{
    const struct identity *who = &session->owner;
    struct cohort *cohort = calloc(1, sizeof(*cohort) + who->group_count * sizeof(gid_t));
    if (!cohort)
        return NULL;
    cohort->account = session->account;
    cohort->line = session_line(session, next->priority);
    cohort->tier = session_tier(next);
    cohort->kind = session->kind;
    cohort->scope = cohort->tier == TIER_RESERVED ? session : session->outer;
    memcpy(&cohort->demand, demand, sizeof(*demand));
    cohort->who = *who;
    cohort->who.groups = (gid_t *)(cohort + 1);
    for (size_t i = 0; i < who->group_count; i++)
        cohort->who.groups[i] = who->groups[i];
    TAILQ_INIT(&cohort->members);
    struct cohort **found = tsearch(cohort, &host->by_demand, compare_cohorts);
    if (!found || *found != cohort)
        free(cohort);
    return found ? *found : NULL;
}

struct waiter *waiter_new(struct host *host, struct session *session, const struct session *next,
                          const struct demand *demand)
{
    struct waiter *waiter = malloc(sizeof(*waiter));
    struct cohort *cohort = waiter ? cohort_get(host, session, next, demand) : NULL;
    if (!cohort) {
        free(waiter);
        return NULL;
    }
    cohort->references++;
    *waiter = (struct waiter){.session = session, .cohort = cohort};
    return waiter;
}

void waiter_free(struct host *host, struct waiter *waiter)
{
    if (waiter && --waiter->cohort->references == 0) {
        tdelete(waiter->cohort, &host->by_demand, compare_cohorts);
        free(waiter->cohort);
    }
    free(waiter);
}

/* A cohort is in its line while it has members, and takes a new place with a new first member. */
static void leave_line(struct host *host, struct cohort *cohort)
{
    TAILQ_REMOVE(&cohort->line->cohorts, cohort, link);
    if (TAILQ_EMPTY(&cohort->line->cohorts))
        TAILQ_REMOVE(&host->lines, cohort->line, link);
    host->cohort_count--;
}

static void enter_line(struct host *host, struct cohort *cohort)
{
    struct line *line = cohort->line;
    if (TAILQ_EMPTY(&line->cohorts)) {
        TAILQ_INIT(&line->cohorts);
        TAILQ_INSERT_TAIL(&host->lines, line, link);
    }
    struct cohort *earlier = TAILQ_LAST(&line->cohorts, cohort_list);
    while (earlier && cohort_first(earlier)->key > cohort_first(cohort)->key)
        earlier = TAILQ_PREV(earlier, cohort_list, link);
    if (earlier)
        TAILQ_INSERT_AFTER(&line->cohorts, earlier, cohort, link);
    else
        TAILQ_INSERT_HEAD(&line->cohorts, cohort, link);
    host->cohort_count++;
}

void queue_join(struct host *host, struct waiter *waiter)
{
    struct cohort *cohort = waiter->cohort;
    if (cohort->tier == TIER_NORMAL && !account_is_waiting(cohort->account))
        account_set_waiting(host, cohort->account, true);
    bool is_first =
        TAILQ_EMPTY(&cohort->members) || cohort_first(cohort)->key > waiter->session->key;
    if (is_first && !TAILQ_EMPTY(&cohort->members))
        leave_line(host, cohort);
    /* Both lists are by age. Only a new priority or a reservation's start puts one in between. */
    struct waiter *later = NULL, *later_member = NULL;
    for (struct waiter *other = TAILQ_LAST(&host->queue, waiter_list);
         other && other->session->key > waiter->session->key;
         other = TAILQ_PREV(other, waiter_list, link)) {
        later = other;
        later_member = other->cohort == cohort ? other : later_member;
    }
    if (later)
        TAILQ_INSERT_BEFORE(later, waiter, link);
    else
        TAILQ_INSERT_TAIL(&host->queue, waiter, link);
    if (later_member)
        TAILQ_INSERT_BEFORE(later_member, waiter, cohort_link);
    else
        TAILQ_INSERT_TAIL(&cohort->members, waiter, cohort_link);
    if (is_first)
        enter_line(host, cohort);
    cohort->account->waiters++;
    host->waiter_count++;
}

void queue_reconsider(struct host *host)
{
    host->calendar.queue_due = AT_ONCE;
    host->calendar.generation = 0;
}

void queue_forget_bookings_of(struct host *host, const struct session *session)
{
    for (size_t i = 0; i < host->calendar.count; i++)
        if (host->calendar.bookings[i].session == session->key)
            host->calendar.queue_due = AT_ONCE;
}

/* Outside the order of arrival, the first of a cohort can hold others up without a booking. */
static bool may_hold_others_up(const struct host *host, const struct waiter *waiter)
{
    return !gpu_set_empty(host->calendar.clearing) ||
           (waiter == TAILQ_FIRST(&waiter->cohort->members) &&
            (host->calendar.is_ranked || waiter->cohort->tier != TIER_NORMAL));
}

void queue_leave(struct host *host, struct waiter *waiter)
{
    struct cohort *cohort = waiter->cohort;
    if (host->waiter_count > 1 && may_hold_others_up(host, waiter))
        host->calendar.queue_due = AT_ONCE;
    TAILQ_REMOVE(&host->queue, waiter, link);
    bool was_first = waiter == TAILQ_FIRST(&cohort->members);
    for (struct cohort *later = cohort; waiter->session->granted && later;
         later = TAILQ_NEXT(later, link))
        later->last_grant = waiter->session->granted;
    TAILQ_REMOVE(&cohort->members, waiter, cohort_link);
    if (was_first)
        leave_line(host, cohort);
    if (was_first && !TAILQ_EMPTY(&cohort->members))
        enter_line(host, cohort);
    if (cohort->tier == TIER_NORMAL && !account_is_waiting(cohort->account))
        account_set_waiting(host, cohort->account, false);
    cohort->account->waiters--;
    host->waiter_count--;
    queue_forget_bookings_of(host, waiter->session);
}

void calendar_copy(struct calendar *to, const struct calendar *from)
{
    memcpy(to, from, offsetof(struct calendar, bookings) + from->count * sizeof(struct booking));
}
