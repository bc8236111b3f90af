/* How long a job will run, going by its user's last jobs of the same kind. */
#include "model.h"

#define UNFOUNDED_GUESS HOUR

/* A job's kind is made of its size and its lease. Each run also counts under ANY_SIZE, the fallback
 * for a new kind. Runs inside a session do not: they are free, so a user could shorten their
 * guesses with them. */
enum { ANY_SIZE = 0, INSIDE = 1 << 15 };

static unsigned binary_digits(uint64_t number)
{
    return number ? 64 - (unsigned)__builtin_clzll(number) : 0;
}

/* Leases within a factor of two count as the same, or each until= would be a kind of its own. */
uint16_t kind_of(const struct request *request)
{
    const struct demand *demand = &request->demand;
    unsigned size = demand->kind == REQUEST_WHOLE ? (unsigned)MIN(demand->amount, 128)
                                                  : 128 + binary_digits(demand->amount);
    return (uint16_t)((*request->in ? INSIDE : 0) |
                      binary_digits((uint64_t)howmany(request->lease, SECOND)) << 8 | size);
}

static void note_run(struct account *account, uint16_t kind, int64_t duration)
{
    size_t at = 0;
    while (at < HABITS - 1 && account->habits[at].kind != kind)
        at++;
    struct habit habit = account->habits[at];
    habit.count = habit.kind == kind ? MIN(habit.count + 1, RUNS_REMEMBERED) : 1;
    habit.kind = kind;
    memmove(habit.seconds + 1, habit.seconds, sizeof(habit.seconds) - sizeof(*habit.seconds));
    habit.seconds[0] = (float)duration / SECOND;
    memmove(account->habits + 1, account->habits, at * sizeof(habit));
    account->habits[0] = habit;
}

void account_note_run(struct account *account, uint16_t kind, int64_t duration)
{
    note_run(account, kind, MAX(duration, 0));
    if (!(kind & INSIDE))
        note_run(account, ANY_SIZE, MAX(duration, 0));
}

bool is_whole_run(enum end_reason reason)
{
    return reason == END_RELEASED || reason == END_EXITED || reason == END_LEASE ||
           reason == END_OVERRUN;
}

static struct guess recall(const struct account *account, uint16_t kind)
{
    for (const struct habit *habit = account->habits; habit < account->habits + HABITS; habit++) {
        if (habit->kind != kind || habit->count == 0)
            continue;
        double sum = 0;
        for (size_t i = 0; i < habit->count; i++)
            sum += habit->seconds[i];
        return (struct guess){(int64_t)(sum / habit->count * SECOND), GUESS_FROM_RUNS};
    }
    return (struct guess){UNFOUNDED_GUESS, GUESS_FROM_NOTHING};
}

/* It may exceed the lease: that is how a user who always renews or overruns is found out. */
struct guess session_guess(const struct session *session, struct moment now)
{
    int64_t lease =
        session_is_pending(session) ? session_lease_wanted(session, now) : session->terms.lease;
    struct guess guess = recall(session->account, session->kind);
    if (lease && !session->terms.is_cut && (session->period.start || !guess.source))
        return (struct guess){lease, GUESS_FROM_LEASE};
    return guess.source || session->outer ? guess : recall(session->account, ANY_SIZE);
}

int64_t session_time_needed(const struct session *session, struct moment now)
{
    int64_t lease = session_lease_wanted(session, now);
    if (lease || !session->is_registered)
        return lease;
    struct guess guess = session_guess(session, now);
    return guess.source == GUESS_FROM_RUNS ? guess.duration : 0;
}

/* A job that has run for a while is expected to last at least as long again. */
int64_t holder_expected_end(const struct session *holder, struct guess guess, struct moment now)
{
    int64_t since = session_held_since(holder);
    int64_t end = MAX(since + guess.duration, now.boot + (now.boot - since));
    int64_t lease_until = holder->terms.lease_until;
    if (lease_until <= now.boot)
        return end;
    return guess.source == GUESS_FROM_LEASE ? lease_until : MIN(end, lease_until);
}
