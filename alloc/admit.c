/* Whether a request is allowed at all, however many GPUs are free. */
#include "alloc/fit/ahead.h"
#include "internal.h"

int admit_change(const struct session *session, const struct asker *asker, struct refusal *why)
{
    if (asker->who.admin || asker->who.uid == session->owner.uid)
        return 0;
    return REFUSE(why, EPERM,
                  "session %s belongs to another user; only they or an admin may change it",
                  session->id);
}

int admit_continuation(const struct session *session, const struct asker *asker,
                       struct refusal *why)
{
    int error = admit_change(session, asker, why);
    if (!error && session->stop_reason)
        return REFUSE(why, ECANCELED, "session %s is cancelled, and ends when its job has stopped",
                      session->id);
    if (!error && session->closing)
        return REFUSE(why, ECANCELED,
                      "session %s is over, and ends with the last session inside it", session->id);
    if (!error && session->end_reason)
        return REFUSE(why, EIO, "session %s is over, but that could not be written yet; try again",
                      session->id);
    return error;
}

static int admit_new_session(const struct host *host, uid_t uid, struct refusal *why)
{
    const struct account *account = account_find(host, uid);
    if (account && account->sessions >= SESSIONS_PER_USER_MAX)
        return REFUSE(why, EDQUOT, "a user can have at most %d sessions; release some",
                      SESSIONS_PER_USER_MAX);
    if (host->session_count >= SESSIONS_MAX)
        return REFUSE(why, EDQUOT, "the host can have at most %d sessions; try again later",
                      SESSIONS_MAX);
    return 0;
}

int admit_request(const struct host *host, const struct session *session, const struct asker *asker,
                  const struct request *request, struct refusal *why)
{
    if (session && request->must_be_new)
        return REFUSE(why, EEXIST, "session %s exists and the request says new; pick another id",
                      session->id);
    if (session && *request->user && asker->who.uid != session->owner.uid)
        return REFUSE(why, EPERM, "session %s belongs to another user than %.40s", session->id,
                      request->user);
    return session ? admit_continuation(session, asker, why)
                   : admit_new_session(host, asker->who.uid, why);
}

int admit_user(const struct config *config, const struct identity *who, struct refusal *why)
{
    if (rules_allow_user(config, who))
        return 0;
    return REFUSE(why, EPERM, "you are not among the users who may allocate here; ask an admin");
}

int admit_lease(const struct config *config, int64_t lease, struct refusal *why)
{
    char limit[QUANTITY_TEXT_SIZE];
    if (config->max_lease == 0 || lease <= config->max_lease)
        return 0;
    return REFUSE(why, EINVAL,
                  "the longest lease here is %s (max_lease); ask for that and renew it",
                  format_duration(config->max_lease, limit));
}

int admit_named_gpu(const struct host *host, unsigned number, const struct identity *who,
                    struct refusal *why)
{
    const struct gpu *gpu = host->gpus[number];
    if (!gpu)
        return REFUSE(why, ENODEV, "this host has no GPU %u; see status", number);
    if (gpu->masked)
        return REFUSE(why, ENODEV, "GPU %u is masked by the configuration; take another", number);
    if (!gpu_is_present(gpu))
        return REFUSE(why, ENODEV, "GPU %u is missing; take another", number);
    if (!rules_allow_gpu(gpu, who, true))
        return REFUSE(why, EPERM, "GPU %u is kept for other users; take another", number);
    return 0;
}

static int admit_inside(const struct session *outer, const struct asker *asker,
                        const struct request *request, struct refusal *why)
{
    unsigned depth = 0;
    if (!outer)
        return REFUSE(why, ENODEV, "there is no session %s to be in; see status", request->in);
    if (outer->owner.uid != asker->who.uid)
        return REFUSE(why, EPERM, "session %s belongs to another user; in= takes one of your own",
                      outer->id);
    for (const struct session *level = outer; level; level = level->outer)
        depth++;
    if (depth >= NESTING_MAX)
        return REFUSE(why, EINVAL, "sessions can lie at most %d deep in each other", NESTING_MAX);
    return admit_continuation(outer, asker, why);
}

/* Reservations go before the queue, so one after another could keep a waiter out for ever. */
static int admit_chain(const struct host *host, uid_t uid, bool has_another, struct moment now,
                       struct refusal *why)
{
    struct gpu_set taken = {0};
    FOR_EACH_HOLDER_IN(holder, host, NULL) {
        if (holder->period.start && !holder->period.is_maintenance) {
            taken = gpu_set_or(taken, session_gpus(holder));
            has_another |= holder->owner.uid == uid;
        }
    }
    FOR_EACH_COHORT(cohort, host) {
        const struct session *waiter = cohort_first(cohort);
        const struct standing *standing = &cohort->standing;
        bool is_behind_one =
            standing->held_up == HELD_UP_BY_RESERVATION || gpu_sets_meet(standing->wanted, taken);
        if (cohort->tier <= TIER_NORMAL && cohort->tier != TIER_RESERVED &&
            waiter->owner.uid != uid && !gpu_set_empty(standing->wanted) &&
            (has_another || is_behind_one) &&
            is_overdue(time_stuck(waiter, now.wall), session_guess(waiter, now).duration))
            return REFUSE(why, EBUSY,
                          "the request %s has waited for more than a day; until it starts, %s",
                          waiter->id,
                          has_another ? "you can have only one reservation at a time"
                                      : "no reservation may follow the one that is in its way");
    }
    return 0;
}

/* A colleague's waiter that could use one of the GPUs, and whose user holds none. Or NULL. */
static const struct session *waiter_left_out(const struct host *host, uid_t uid,
                                             struct gpu_set gpus)
{
    FOR_EACH_COHORT(cohort, host)
        if ((cohort->tier == TIER_NORMAL || cohort->tier == TIER_HIGH) &&
            cohort->account->uid != uid && cohort->account->used == 0 &&
            gpu_sets_meet(cohort->standing.wanted, gpus))
            return cohort_first(cohort);
    return NULL;
}

/* Without this, start=now would put any job at the head of the queue. */
static int admit_notice(const struct host *host, const struct asker *asker,
                        const struct request *request, const struct period *period,
                        struct refusal *why)
{
    char time[LOCAL_TIME_SIZE];
    const struct account *account = account_find(host, asker->who.uid);
    bool is_trusted = !account || account_is_trusted(host, account, asker->now.boot);
    int64_t notice = is_trusted ? MIN(period->until - period->start, DAY) : DAY;
    const struct session *waiter = waiter_left_out(
        host, asker->who.uid, fit_plan(host, &request->demand, &asker->who).possible);
    if (!waiter || period->start >= asker->now.wall + notice)
        return 0;
    return REFUSE(why, EBUSY,
                  "the request %s is waiting, and its user holds no GPU; meanwhile %s, so start "
                  "after %s, or use wait in place of start=",
                  waiter->id,
                  is_trusted
                      ? "a reservation must be made as far ahead as it is long, up to a day"
                      : "you must reserve a day ahead, since a job of yours has outlived its lease",
                  format_local_time(asker->now.wall + notice, time));
}

/* The same rule, for a reservation that is made longer. */
static int admit_longer_reservation(const struct host *host, const struct session *session,
                                    int64_t lease_until, struct moment now, struct refusal *why)
{
    char time[LOCAL_TIME_SIZE];
    int64_t notice = session->period.start - session->created;
    const struct session *waiter = waiter_left_out(
        host, session->owner.uid, gpu_set_or(session_gpus(session), session->period.gpus));
    if (!waiter || notice >= DAY ||
        lease_until <= boot_time_of(session->period.start + notice, now))
        return 0;
    return REFUSE(
        why, EBUSY,
        "session %s was reserved at short notice, so while the request %s waits it must end by %s",
        session->id, waiter->id,
        format_local_time(MAX(session->period.start + notice, session->period.until), time));
}

static int admit_reservation(const struct host *host, uid_t uid, bool is_maintenance,
                             struct moment now, struct refusal *why)
{
    size_t own = 0;
    FOR_EACH_RESERVATION(other, host)
        own += other->owner.uid == uid;
    if (own >= RESERVATIONS_PER_USER_MAX ||
        (host->reservation_count >= RESERVATIONS_MAX && !is_maintenance))
        return REFUSE(
            why, EDQUOT,
            "there can be at most %d reservations of one user, and %d in all; see calendar",
            RESERVATIONS_PER_USER_MAX, RESERVATIONS_MAX);
    return is_maintenance ? 0 : admit_chain(host, uid, own > 0, now, why);
}

int admit_priority(const struct asker *asker, enum priority priority, struct refusal *why)
{
    if (priority != PRIORITY_HIGH || asker->who.admin)
        return 0;
    return REFUSE(
        why, EPERM,
        "only an admin may give a high priority; ask one to write it to sessions/ID/priority");
}

int admit_new_request(const struct host *host, const struct asker *asker,
                      const struct request *request, struct period *period, struct refusal *why)
{
    int error;
    if ((error = admit_user(host->config, &asker->who, why)) ||
        (error = admit_lease(host->config, request->lease, why)) ||
        (error = admit_priority(asker, request->priority, why)) ||
        (error = period_resolve(request, asker->now.wall, period, why)) ||
        (error =
             admit_lease(host->config, period->until - MAX(period->start, asker->now.wall), why)))
        return error;
    period->is_maintenance = period->start && asker->who.admin && !*request->user;
    if (period->start && !period->is_maintenance &&
        (error = admit_notice(host, asker, request, period, why)))
        return error;
    if (period->start)
        return admit_reservation(host, asker->who.uid, period->is_maintenance, asker->now, why);
    return *request->in ? admit_inside(host_session_named(host, request->in), asker, request, why)
                        : 0;
}

int admit_renewal(const struct host *host, const struct session *session,
                  const struct session *next, struct moment now, struct refusal *why)
{
    const struct terms *terms = &session->terms;
    char time[LOCAL_TIME_SIZE];
    if (next->terms.lease_until <= terms->lease_until)
        return 0;
    const struct session *passed = host_session(host, terms->passed);
    if (passed && passed->state == SESSION_QUEUED && next->terms.lease_until > terms->passed_until)
        return REFUSE(why, EBUSY,
                      "session %s passed the waiter %s by its short lease, so while that waits the "
                      "lease must end by %s",
                      session->id, passed->id,
                      format_local_time(wall_time_of(terms->passed_until, now), time));
    const struct session *outer = session->outer ? session_first_to_expire(session->outer) : NULL;
    if (outer && next->terms.lease_until > outer->terms.lease_until)
        return REFUSE(why, EBUSY,
                      "the lease must end by %s, with that of session %s, which it is in",
                      format_local_time(session_lease_end(outer, now), time), outer->id);
    if (!session->period.start || session->period.is_maintenance)
        return admit_before_reservations(host, session, next, now, why);
    if (session->account->used > rules_quota(host->config, session->owner.uid))
        return REFUSE(why, EDQUOT,
                      "you hold more than your quota, so the reservation %s cannot be extended",
                      session->id);
    int error = admit_longer_reservation(host, session, next->terms.lease_until, now, why);
    return error ?: admit_before_reservations(host, session, next, now, why);
}

int admit_before_reservations(const struct host *host, const struct session *session,
                              const struct session *next, struct moment now, struct refusal *why)
{
    char time[LOCAL_TIME_SIZE];
    const struct session *reservation = reserved_conflict(host, session, next, now);
    if (reservation)
        return REFUSE(why, EBUSY, "the lease must end by %s, when the reservation %s begins",
                      format_local_time(reservation->period.start, time), reservation->id);
    return 0;
}
