/* Which of several users' requests goes first. docs/using/queue.md explains the rule. */
#include "model.h"

#define SHORTEST_GUESS (5 * MINUTE)
/* Small enough that a newcomer goes first, but not 0, or a stream of them could starve a waiter. */
#define NO_LOAD 1e-18

/* A score halves for every so many card hours that its user is owed, or for every so many times the
 * request's own expected use if that is less. */
enum { HALVING_HOURS = 64, HALVING_USES = 8 };

struct claimant claimant_of(const struct host *host, const struct account *account, int64_t now)
{
    return (struct claimant){(double)account->used / WHOLE_GPU, account->weight,
                             account_past(host, account, now)};
}

int64_t time_in_front(const struct session *session, int64_t now)
{
    return now - MAX(session->created, session->waiter ? session->waiter->cohort->last_grant : 0);
}

/* The score's logarithm, so that nothing overflows however much a user is owed. */
double rank_for(const struct claimant *user, int64_t guess, double cards, double idle,
                int64_t in_front)
{
    /* An overdue request goes before all that have been in front for less long. */
    if (in_front / 3 >= DAY + guess)
        return -(double)in_front;
    double hours = (double)MAX(guess, SHORTEST_GUESS) / HOUR;
    double load = fmax((user->held + user->past.average) / user->weight, NO_LOAD);
    double filled = fmax(fmin(cards, idle), 1);
    double halving = fmin(HALVING_HOURS, HALVING_USES * hours * fmax(cards, 1));
    return log2(hours * cbrt(load) / filled) - user->past.owed / halving;
}
