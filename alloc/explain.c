/* Sentences for the requests that the scheduler turned down. */
#include "alloc/fit/ahead.h"
#include "internal.h"

#include <inttypes.h>

static bool has_unknown_memory(const struct host *host)
{
    FOR_EACH_GPU(number, host->expected)
        if (host->gpus[number]->device.memory == 0)
            return true;
    return false;
}

static bool is_possible(const struct host *host, const struct demand *demand,
                        const struct identity *who)
{
    struct gpu_set matching = fit_matching(host, demand, who);
    return !gpu_set_empty(fit_usable(host, demand, matching, EMPTY_HOST, NO_QUOTA));
}

/* The largest memory= with which the demand could be served, in MiB; 0 if there is none. */
static uint64_t most_memory(const struct host *host, struct demand demand,
                            const struct identity *who)
{
    uint64_t possible = 0, impossible = 0;
    FOR_EACH_GPU(number, host->expected)
        impossible = MAX(impossible, host->gpus[number]->device.memory / MIB + 1);
    impossible = MIN(impossible, howmany(demand.memory, MIB));
    while (possible + 1 < impossible) {
        demand.memory = (possible + impossible) / 2 * MIB;
        *(is_possible(host, &demand, who) ? &possible : &impossible) = demand.memory / MIB;
    }
    return possible;
}

static bool is_possible_by_name(const struct host *host, struct demand demand,
                                const struct identity *who)
{
    struct gpu_set instances = {0};
    FOR_EACH_GPU(number, host->expected)
        if (is_mig_instance(&host->gpus[number]->device) &&
            rules_allow_gpu(host->gpus[number], who, false))
            gpu_set_add(&instances, number);
    if (!gpu_set_empty(demand.on) || gpu_set_empty(instances))
        return false;
    demand.on = instances;
    return is_possible(host, &demand, who);
}

static int refuse_never(const struct host *host, const struct demand *demand,
                        const struct identity *who, struct refusal *why)
{
    FOR_EACH_GPU(number, demand->on) {
        int error = admit_named_gpu(host, number, who, why);
        if (error)
            return error;
    }
    if (gpu_set_empty(host->expected))
        return REFUSE(why, ENODEV, "this host has no GPU to give; see status");

    struct gpu_set matching = fit_matching(host, demand, who);
    unsigned slots = 0, of_one_model = 0;
    FOR_EACH_GPU(number, matching) {
        slots += host->gpus[number]->slot_count;
        of_one_model =
            MAX(of_one_model, gpu_set_count(gpu_set_and(matching, host->gpus[number]->same_model)));
    }
    char words[REQUEST_TEXT_SIZE];
    request_format(&(struct request){.demand = *demand}, words);
    uint64_t mib = most_memory(host, *demand, who);
    if (mib)
        return REFUSE(why, ENODEV,
                      "this host can never give %.200s: the most that would do is memory=%" PRIu64
                      "%c",
                      words, mib % 1024 ? mib : mib / 1024, mib % 1024 ? 'M' : 'G');
    if (is_possible_by_name(host, *demand, who))
        return REFUSE(why, ENODEV,
                      "%.200s would take several MIG instances, of which a process can use only "
                      "one; to have them all the same, name them with on= or model=mig",
                      words);
    if (slots == 0)
        return REFUSE(
            why, ENODEV, "no GPU that you may use here matches %.200s%s; see status", words,
            demand->memory && has_unknown_memory(host) ? " (one of unknown memory never does)"
                                                       : "");
    if (demand->kind == REQUEST_WHOLE)
        return REFUSE(
            why, ENODEV,
            "this host can never give %.200s: you may use at most %u such GPU%s of one model",
            words, of_one_model, of_one_model == 1 ? "" : "s");
    return REFUSE(why, ENODEV, "this host can never give %.200s: the matching GPUs have %u slots%s",
                  words, slots,
                  slots < demand->amount ? "" : ", but not with that much memory each");
}

static int refuse_over_quota(const struct host *host, const struct account *account, uint64_t cost,
                             struct refusal *why)
{
    uint64_t quota = rules_quota(host->config, account->uid);
    if (cost > quota)
        return REFUSE(why, EDQUOT,
                      "in whole slots this needs %.4g GPUs, and your quota is %.4g; ask for less, "
                      "or ask an admin",
                      as_cards(cost), as_cards(quota));
    return REFUSE(why, EDQUOT,
                  "this needs %.4g GPUs on top of %.4g held, and the quota is %.4g; release a "
                  "session, or use allocate with wait",
                  as_cards(cost), as_cards(account->used), as_cards(quota));
}

static int refuse_for_reservation(const struct session *reservation, struct refusal *why)
{
    char time[LOCAL_TIME_SIZE];
    const char *kind = reservation->period.is_maintenance ? "maintenance window" : "reservation";
    if (reservation->state != SESSION_RESERVED)
        return REFUSE(why, EBUSY, "the %s %s has the GPUs until %s; add wait to queue", kind,
                      reservation->id, format_local_time(reservation->period.until, time));
    return REFUSE(why, EBUSY,
                  "the %s %s is in the way from %s; ask for a lease that ends by then, or "
                  "add wait to queue",
                  kind, reservation->id, format_local_time(reservation->period.start, time));
}

static const char *booked_for(const struct host *host, unsigned number)
{
    const struct session *waiter = NULL;
    for (size_t i = 0; i < host->calendar.count; i++)
        if (gpu_set_has(host->calendar.bookings[i].gpus, number))
            waiter = host_session(host, host->calendar.bookings[i].session);
    return waiter ? waiter->id : "-";
}

/* Returns 0 if nothing but its holders keeps the GPU from a request. */
static int refuse_for_obstacle(const struct host *host, const struct gpu *gpu,
                               const struct identity *claimant, struct refusal *why)
{
    const struct gpu_process *foreign = host_first_foreign(host, gpu);
    const char *advice = claimant ? "take another" : "take another, or add wait to queue";
    switch (gpu_obstacle(host, gpu, claimant)) {
    case OBSTACLE_SUSPENDED:
        if (gpu->drained)
            return REFUSE(why, EBUSY, "GPU %u is drained%s%.200s; %s", gpu->number,
                          *gpu->drain_reason ? ": " : "", gpu->drain_reason, advice);
        if (gpu_has_failed(gpu))
            return REFUSE(why, EBUSY, "GPU %u has failed: %s; %s", gpu->number,
                          gpu->condition.health.cause, advice);
        if (!gpu_is_present(gpu))
            return REFUSE(why, EBUSY, "GPU %u is missing for now; %s", gpu->number, advice);
        return REFUSE(why, EBUSY,
                      "GPU %u is on the card of GPU %u, which is missing but still held; %s",
                      gpu->number, gpu_missing_sibling(host, gpu)->number, advice);
    case OBSTACLE_BUSY:
        return REFUSE(why, EBUSY,
                      "GPU %u is busy with process %d (%s), which is in no session; take another%s",
                      gpu->number, foreign->pid, *foreign->name ? foreign->name : "unknown",
                      claimant ? ""
                               : ", or if the process is yours, write to one of this GPU's slots");
    case OBSTACLE_BOOKED:
        return REFUSE(why, EBUSY,
                      "GPU %u is held back for the earlier waiter %s; use allocate with wait to "
                      "join the queue",
                      gpu->number, booked_for(host, gpu->number));
    default:
        return 0;
    }
}

static bool would_fit(const struct host *host, const struct demand *demand, struct gpu_set gpus)
{
    struct slot_map free = free_slots(host);
    return !gpu_set_empty(fit_usable(host, demand, gpus, &free, NO_QUOTA));
}

/* The GPUs without whose booking, foreign process, drain or failure the demand would fit, tried in
 * that order. None if it is their holders that are in the way. */
static struct gpu_set gpus_in_the_way(const struct host *host, const struct demand *demand,
                                      const struct plan *plan)
{
    struct gpu_set with_room = gpus_with_room(host, plan->possible);
    struct gpu_set in_service = gpu_set_minus(with_room, host->suspended);
    if (gpu_set_empty(plan->serviceable))
        return gpu_set_and(plan->possible, host->suspended);
    if (would_fit(host, demand, gpu_set_minus(in_service, host->busy)))
        return gpu_set_and(in_service, host_held_back_gpus(host));
    if (would_fit(host, demand, in_service))
        return gpu_set_and(in_service, host->busy);
    if (would_fit(host, demand, with_room))
        return gpu_set_and(with_room, host->suspended);
    return (struct gpu_set){0};
}

/* Returns 0 unless some GPU has the slots for the demand, but not the memory. */
static int refuse_for_memory(const struct host *host, const struct demand *demand,
                             const struct plan *plan, struct refusal *why)
{
    struct slot_map free = free_slots(host);
    FOR_EACH_GPU(number, gpu_set_and(plan->serviceable, host->cluttered)) {
        const struct gpu *gpu = host->gpus[number];
        char size[QUANTITY_TEXT_SIZE];
        if (gpu_obstacle(host, gpu, NULL) == OBSTACLE_NONE && fit_lacks_memory(demand, gpu, &free))
            return REFUSE(why, EBUSY,
                          "GPU %u has only %s of memory that is free and promised to nobody; add "
                          "wait to queue",
                          number, format_size(fit_free_memory(demand, gpu, &free), size));
    }
    return 0;
}

static int refuse_not_now(const struct host *host, const struct demand *demand,
                          const struct plan *plan, struct refusal *why)
{
    FOR_EACH_HOLDER_IN(holder, host, NULL)
        if (holder->period.is_maintenance && gpu_sets_meet(session_gpus(holder), plan->possible) &&
            !fit_is_possible(host, demand, gpu_set_minus(plan->possible, session_gpus(holder)),
                             EMPTY_HOST, NO_QUOTA))
            return refuse_for_reservation(holder, why);
    unsigned first = gpu_set_next(gpus_in_the_way(host, demand, plan), 0);
    int error = first < GPU_MAX ? refuse_for_obstacle(host, host->gpus[first], NULL, why) : 0;
    if (!error)
        error = refuse_for_memory(host, demand, plan, why);
    if (error)
        return error;
    unsigned free_gpus = 0, free_slots = 0;
    FOR_EACH_GPU(number, plan->possible) {
        const struct gpu *gpu = host->gpus[number];
        if (gpu_obstacle(host, gpu, NULL) == OBSTACLE_NONE) {
            free_gpus += gpu->used == 0;
            free_slots += gpu->slot_count - gpu->used;
        }
    }
    if (demand->kind == REQUEST_WHOLE)
        return REFUSE(why, EBUSY,
                      "too few matching GPUs are free now (%u free, %" PRIu64
                      " of one model needed); add wait to queue",
                      free_gpus, demand->amount);
    return REFUSE(why, EBUSY,
                  "the request does not fit the %u matching slots that are free now; add wait to "
                  "queue",
                  free_slots);
}

/* Returns 0 unless the demand would fit but for a reservation, or but for filler. */
static int refuse_for_others(const struct host *host, const struct arrival *arrival,
                             const struct plan *plan, struct refusal *why)
{
    const struct session *session = arrival->session;
    const struct demand *demand = &arrival->request->demand;
    struct moment now = arrival->asker->now;
    struct gpu_set gpus =
        gpu_set_minus(plan->serviceable, gpu_set_or(host->busy, host->calendar.booked));
    struct allowance left = {
        free_slots(host), rules_budget(host->config, session->owner.uid, session->account->used)};
    if (fit_is_possible(host, demand, gpus, &left.slots, NO_QUOTA)) {
        const struct session *reservation = reserved_limit(
            host, session, now.boot + session_lease_wanted(session, now), now, &left);
        return reservation ? refuse_for_reservation(reservation, why)
                           : REFUSE(why, EBUSY,
                                    "the free GPUs are kept for a request that waits already; add "
                                    "wait to queue");
    }
    FOR_EACH_HOLDER_IN(holder, host, NULL)
        slot_map_add(&left.slots, holder, session_is_filler(holder));
    if (session_is_filler(session) || !fit_is_possible(host, demand, gpus, &left.slots, NO_QUOTA))
        return 0;
    char grace[QUANTITY_TEXT_SIZE];
    return REFUSE(why, EBUSY, "filler runs on the GPUs; add wait, and it is stopped within %s",
                  format_duration(host->config->grace, grace));
}

/* The session whose lease or reservation ends at that time. */
static const char *id_ending_at(const struct host *host, int64_t time, struct moment now)
{
    FOR_EACH_HOLDER_IN(holder, host, NULL)
        if (holder->terms.lease_until == time)
            return holder->id;
    FOR_EACH_RESERVATION(other, host)
        if (boot_time_of(other->period.until, now) == time)
            return other->id;
    return "-";
}

static int refuse_reservation(const struct host *host, const struct arrival *arrival,
                              struct refusal *why)
{
    const struct session *session = arrival->session;
    struct moment now = arrival->asker->now;
    int64_t from = boot_time_of(session->period.start, now);
    char time[LOCAL_TIME_SIZE];
    if (!gpu_set_empty(reservation_gpus(host, session, from, false, now)))
        return REFUSE(why, EDQUOT,
                      "with your leases and other reservations at that time, this is more than "
                      "your quota of %.4g GPUs",
                      as_cards(rules_quota(host->config, session->owner.uid)));
    while ((from = reserved_next_end(host, from, now)) != NEVER)
        if (!gpu_set_empty(reservation_gpus(host, session, from, false, now)))
            return REFUSE(
                why, EBUSY,
                "leases or reservations are in the way, the last of them %s (see "
                "calendar%s); the first time "
                "that would do is start=%s",
                id_ending_at(host, from, now),
                session->period.is_maintenance
                    ? "; an admin may shorten one by writing to sessions/ID/lease"
                    : "",
                format_local_time(roundup(wall_time_of(from, now) - MILLISECOND, SECOND), time));
    return REFUSE(why, EBUSY, "the GPUs for this reservation are missing for now; see status");
}

static int refuse_inside(const struct host *host, const struct arrival *arrival,
                         struct refusal *why)
{
    const struct session *outer = arrival->session->outer;
    char words[REQUEST_TEXT_SIZE];
    request_format(&(struct request){.demand = arrival->request->demand}, words);
    bool is_known = outer->claim_count > 0 || outer->period.start;
    if (is_known && gpu_set_empty(fit_plan_inside(host, &arrival->request->demand, outer).possible))
        return REFUSE(why, ENODEV, "session %s can never give %.200s; see sessions/%s/slots",
                      outer->id, words, outer->id);
    if (session_is_pending(outer))
        return REFUSE(why, EBUSY, "session %s has not begun; add wait to queue", outer->id);
    return REFUSE(why, EBUSY, "too little of session %s is free now; add wait to queue", outer->id);
}

static int refuse_slot(const struct host *host, const struct arrival *arrival, struct refusal *why)
{
    const struct gpu *gpu = arrival->gpu;
    if (gpu->holders[arrival->slot])
        return REFUSE(why, EBUSY,
                      "slot %u/%u is held by session %s; take a free one, or use allocate",
                      gpu->number, arrival->slot, gpu->holders[arrival->slot]->id);
    int error = refuse_for_obstacle(host, gpu, &arrival->session->owner, why);
    const struct account *account = arrival->session->account;
    if (!error && gpu_slot_cost(gpu) <= account_budget(host, account))
        FOR_EACH_RESERVATION(reservation, host)
            if (gpu_set_has(reservation->period.gpus, gpu->number) ||
                reservation->account == account)
                return refuse_for_reservation(reservation, why);
    return error ? error : refuse_over_quota(host, account, gpu_slot_cost(gpu), why);
}

int explain_refusal(const struct host *host, const struct arrival *arrival, struct refusal *why)
{
    if (arrival->gpu)
        return refuse_slot(host, arrival, why);
    if (arrival->session->outer)
        return refuse_inside(host, arrival, why);
    const struct demand *demand = &arrival->request->demand;
    const struct account *account = arrival->session->account;
    struct plan plan = fit_plan(host, demand, &arrival->asker->who);
    if (gpu_set_empty(plan.possible))
        return refuse_never(host, demand, &arrival->asker->who, why);
    if (arrival->session->period.start)
        return refuse_reservation(host, arrival, why);
    if (!session_is_filler(arrival->session) && plan.least_cost > account_budget(host, account))
        return refuse_over_quota(host, account, plan.least_cost, why);
    int error = refuse_for_others(host, arrival, &plan, why);
    return error ? error : refuse_not_now(host, demand, &plan, why);
}
