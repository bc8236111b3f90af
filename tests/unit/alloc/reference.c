#include "reference.h"

#include <errno.h>
#include <string.h>

/* Named like the loops of alloc.h, but over masks and jobs. */
#define FOR_EACH_GPU(gpu, set)                                                                     \
    for (unsigned gpu = 0; gpu < REF_GPUS; gpu++)                                                  \
        if ((set) >> gpu & 1)
#define FOR_EACH_SESSION(job, ref)                                                                 \
    for (struct ref_job *job = (ref)->jobs; job < (ref)->jobs + REF_JOBS; job++)

enum { WHOLE = 4, IMPOSSIBLE = REF_NO_QUOTA + 1 };

static unsigned count(unsigned set)
{
    return (unsigned)__builtin_popcount(set);
}

static unsigned slots_taken(struct reference *ref)
{
    unsigned slots = 0;
    FOR_EACH_SESSION(job, ref)
        slots |= job->slots;
    return slots;
}

static unsigned cost_of(const unsigned *slot_count, unsigned slots)
{
    unsigned cost = 0;
    FOR_EACH_GPU(gpu, REF_ALL_GPUS)
        cost += ref_slots_on(slots, gpu) * WHOLE / slot_count[gpu];
    return cost;
}

static unsigned budget_of(struct reference *ref, unsigned user)
{
    unsigned used = 0;
    FOR_EACH_SESSION(job, ref)
        used += job->user == user ? cost_of(ref->slot_count, job->slots) : 0;
    if (ref->quota[user] == REF_NO_QUOTA)
        return REF_NO_QUOTA;
    return used < ref->quota[user] ? ref->quota[user] - used : 0;
}

/* Whether these slots, which are on exactly `gpus`, are what was wished for. */
static bool fulfils(const unsigned *slot_count, struct ref_wish wish, unsigned slots, unsigned gpus)
{
    unsigned cost = cost_of(slot_count, slots);
    if (wish.kind == WISH_SLOTS)
        return count(slots) == wish.amount;
    if (wish.kind == WISH_QUARTERS)
        return count(gpus) == 1 && cost >= wish.amount &&
               cost_of(slot_count, slots & (slots - 1)) < wish.amount;
    return count(gpus) == wish.amount && cost == wish.amount * WHOLE &&
           !(gpus & REF_FIRST_MODEL && gpus & ~REF_FIRST_MODEL);
}

static unsigned gpus_of(unsigned slots)
{
    unsigned gpus = 0;
    FOR_EACH_GPU(gpu, REF_ALL_GPUS)
        gpus |= ref_slots_on(slots, gpu) ? 1U << gpu : 0;
    return gpus;
}

/* Takes free slots of `gpus`, the cheapest first, until the wish is met. Returns their cost. */
static unsigned cheapest(const unsigned *slot_count, struct ref_wish wish, unsigned gpus,
                         unsigned taken)
{
    unsigned slots = 0;
    for (unsigned parts = REF_SLOTS; parts > 0; parts /= 2) {
        for (unsigned at = 0; at < REF_GPUS * REF_SLOTS; at++) {
            unsigned gpu = at / REF_SLOTS;
            if (!(gpus >> gpu & 1) || slot_count[gpu] != parts || at % REF_SLOTS >= parts ||
                taken >> at & 1)
                continue;
            slots |= 1U << at;
            if (fulfils(slot_count, wish, slots, gpus_of(slots)))
                return cost_of(slot_count, slots);
        }
    }
    return IMPOSSIBLE;
}

/* Those of `gpus` that have a part in some way to meet the wish, were only `taken` held. */
static unsigned helpful(const unsigned *slot_count, struct ref_wish wish, unsigned gpus,
                        unsigned taken, unsigned budget)
{
    if (wish.kind == WISH_SLOTS)
        return cheapest(slot_count, wish, gpus, taken) <= budget ? gpus : 0;
    unsigned found = 0, size = wish.kind == WISH_GPUS ? wish.amount : 1;
    for (unsigned subset = gpus; subset; subset = (subset - 1) & gpus)
        if (count(subset) == size && cheapest(slot_count, wish, subset, taken) <= budget)
            found |= subset;
    return found;
}

static unsigned matching(const struct reference *ref, struct ref_wish wish)
{
    return (wish.on ? wish.on : REF_ALL_GPUS) & (~ref->missing | ref->drained) & ~ref->masked;
}

/* Whether it fits only once a held GPU is empty and has its new slot count. */
static bool awaits_more_slots(const struct reference *ref, struct ref_wish wish)
{
    unsigned now = 0, later = 0;
    FOR_EACH_GPU(gpu, matching(ref, wish)) {
        now += ref->slot_count[gpu];
        later += ref->configured_slots[gpu];
    }
    return wish.kind == WISH_SLOTS && now < wish.amount && wish.amount <= later;
}

static int hopelessness(const struct reference *ref, unsigned user, struct ref_wish wish)
{
    if (awaits_more_slots(ref, wish))
        return 0;
    if (!helpful(ref->slot_count, wish, matching(ref, wish), 0, REF_NO_QUOTA))
        return ENODEV;
    return helpful(ref->slot_count, wish, matching(ref, wish), 0, ref->quota[user]) ? 0 : EDQUOT;
}

static void start_lease(const struct reference *ref, struct ref_job *job, int64_t lease)
{
    if (ref->max_lease && (!lease || lease > ref->max_lease))
        lease = ref->max_lease;
    job->deadline = lease ? ref->now + lease : 0;
}

/* Whatever fits on GPUs that no earlier waiter has booked must be granted, and nothing else. */
static bool follow_grant(struct reference *ref, struct ref_job *job, unsigned slots)
{
    unsigned open = matching(ref, job->wish) & ~ref->drained & ~ref->booked;
    unsigned taken = slots_taken(ref), budget = budget_of(ref, job->user);
    if (!slots) {
        if (helpful(ref->slot_count, job->wish, open, taken, budget))
            ref->objection = "a request that can be granted was not";
        return false;
    }
    if (gpus_of(slots) & ref->booked)
        ref->objection = "a slot was granted that an earlier waiter has booked";
    else if (slots & taken || gpus_of(slots) & ~open)
        ref->objection = "a slot was granted that was not to be had";
    else if (cost_of(ref->slot_count, slots) > budget ||
             !fulfils(ref->slot_count, job->wish, slots, gpus_of(slots)))
        ref->objection = "a grant is over the quota, or not what was asked for";
    job->slots = slots;
    start_lease(ref, job, job->lease);
    return true;
}

static void give_back(struct reference *ref, struct ref_job *job, unsigned slots)
{
    ref->freed |= slots;
    job->slots &= ~slots;
    if (!job->slots)
        *job = (struct ref_job){0};
}

static struct ref_sighting sighting_of(struct reference *ref, const struct ref_job *job,
                                       const struct ref_pass *pass)
{
    unsigned in_service = matching(ref, job->wish) & ~ref->drained;
    unsigned budget = budget_of(ref, job->user);
    struct ref_sighting seen = {
        .step = ref->step,
        .is_waiting = true,
        .now = ref->now,
        .hold_back = ref->hold_back,
        .wish = job->wish,
        .budget = budget,
        .wanted = helpful(ref->slot_count, job->wish, in_service, 0, budget),
        .taken = slots_taken(ref),
        .freed = ref->freed,
        .booked = pass->booked[job - ref->jobs],
        .booked_by_earlier = ref->booked,
        .booking_left = pass->booking_left[job - ref->jobs],
    };
    memcpy(seen.slot_count, ref->slot_count, sizeof(seen.slot_count));
    return seen;
}

bool reference_would_fit(const struct ref_sighting *seen, unsigned taken)
{
    return helpful(seen->slot_count, seen->wish, seen->wanted, taken, seen->budget);
}

static struct ref_job *waiter_after(struct reference *ref, uint64_t ticket)
{
    struct ref_job *next = NULL;
    FOR_EACH_SESSION(job, ref)
        if (!job->slots && job->ticket > ticket && (!next || job->ticket < next->ticket))
            next = job;
    return next;
}

void reference_follow(struct reference *ref, const struct ref_pass *pass,
                      struct ref_sighting seen[REF_JOBS])
{
    memset(seen, 0, REF_JOBS * sizeof(*seen));
    ref->booked = 0;
    for (struct ref_job *job = waiter_after(ref, 0); job; job = waiter_after(ref, job->ticket)) {
        size_t number = (size_t)(job - ref->jobs);
        if (follow_grant(ref, job, pass->slots[number])) {
            ref->waiters_served++;
        } else {
            seen[number] = sighting_of(ref, job, pass);
            ref->booked |= seen[number].booked;
        }
    }
    for (unsigned number = 0; number < REF_JOBS; number++)
        if (pass->booked[number] && !seen[number].is_waiting)
            ref->objection = "GPUs are booked for a job that does not wait";
    ref->freed = 0;
}

static bool is_overdue(const struct reference *ref, const struct ref_job *job)
{
    return job->deadline && job->deadline <= ref->now;
}

void reference_catch_up(struct reference *ref)
{
    FOR_EACH_SESSION(job, ref)
        if (is_overdue(ref, job) && !(job->bound && job->slots))
            give_back(ref, job, job->slots);
    FOR_EACH_GPU(gpu, ~gpus_of(slots_taken(ref)))
        ref->slot_count[gpu] = ref->configured_slots[gpu];
    FOR_EACH_SESSION(job, ref)
        if (job->ticket && !job->slots && hopelessness(ref, job->user, job->wish))
            give_back(ref, job, 0);
}

static bool may_change(const struct ref_job *job, unsigned user)
{
    return !job->ticket || user == 0 || user == job->user;
}

static bool is_too_long(const struct reference *ref, int64_t lease)
{
    return ref->max_lease && lease > ref->max_lease;
}

static bool is_same_wish(struct ref_wish a, struct ref_wish b)
{
    return a.kind == b.kind && a.amount == b.amount && a.policy == b.policy && a.on == b.on &&
           a.pid == b.pid && a.lease == b.lease && a.wait == b.wait;
}

static struct ref_job new_job(struct reference *ref, unsigned user, struct ref_wish wish)
{
    return (struct ref_job){.ticket = ++ref->last_ticket,
                            .user = user,
                            .wish = wish,
                            .bound = wish.pid != 0,
                            .lease = wish.lease};
}

int reference_request(struct reference *ref, unsigned user, unsigned number, struct ref_wish wish,
                      unsigned chosen)
{
    struct ref_job *job = &ref->jobs[number];
    if (!may_change(job, user))
        return EPERM;
    if (job->ticket)
        return is_same_wish(job->wish, wish) ? 0 : EEXIST;
    int error = is_too_long(ref, wish.lease) ? EINVAL : hopelessness(ref, user, wish);
    if (error)
        return error;
    *job = new_job(ref, user, wish);
    if (follow_grant(ref, job, chosen))
        return 0;
    if (wish.wait) {
        job->deadline = wish.wait == INT64_MAX ? 0 : ref->now + wish.wait;
        return 0;
    }
    give_back(ref, job, 0);
    bool is_affordable =
        helpful(ref->slot_count, wish, matching(ref, wish), 0, budget_of(ref, user));
    return is_affordable || awaits_more_slots(ref, wish) ? EBUSY : EDQUOT;
}

int reference_claim(struct reference *ref, unsigned user, unsigned number, struct ref_wish wish,
                    unsigned gpu, unsigned slot)
{
    struct ref_job *job = &ref->jobs[number];
    unsigned wanted = ref_slot(gpu, slot);
    if (!may_change(job, user))
        return EPERM;
    if (job->ticket && !job->slots)
        return EEXIST;
    if (job->slots & wanted)
        return 0;
    if (is_too_long(ref, wish.lease))
        return EINVAL;
    if ((ref->missing | ref->masked) >> gpu & 1)
        return ENODEV;
    if (slots_taken(ref) & wanted || (ref->drained | ref->booked) >> gpu & 1)
        return EBUSY;
    if (cost_of(ref->slot_count, wanted) > budget_of(ref, job->ticket ? job->user : user))
        return EDQUOT;
    if (!job->ticket)
        *job = new_job(ref, user, wish);
    if (!job->slots || wish.lease)
        start_lease(ref, job, wish.lease);
    job->bound |= wish.pid != 0;
    job->slots |= wanted;
    return 0;
}

int reference_release_slot(struct reference *ref, unsigned user, unsigned number, unsigned gpu,
                           unsigned slot)
{
    struct ref_job *job = &ref->jobs[number];
    if (!(slots_taken(ref) & ref_slot(gpu, slot)))
        return 0;
    if (!(job->slots & ref_slot(gpu, slot)) || !may_change(job, user))
        return EPERM;
    give_back(ref, job, ref_slot(gpu, slot));
    return 0;
}

int reference_release(struct reference *ref, unsigned user, unsigned number)
{
    struct ref_job *job = &ref->jobs[number];
    if (!may_change(job, user))
        return EPERM;
    give_back(ref, job, job->slots);
    return 0;
}

int reference_renew(struct reference *ref, unsigned user, unsigned number, int64_t lease)
{
    struct ref_job *job = &ref->jobs[number];
    if (!may_change(job, user))
        return EPERM;
    if (is_too_long(ref, lease ? lease : INT64_MAX))
        return EINVAL;
    job->lease = lease;
    if (job->slots)
        start_lease(ref, job, lease);
    return 0;
}

int reference_rebind(struct reference *ref, unsigned user, unsigned number, bool bound)
{
    if (!may_change(&ref->jobs[number], user))
        return EPERM;
    ref->jobs[number].bound = bound;
    return 0;
}

void reference_reboot(struct reference *ref)
{
    FOR_EACH_SESSION(job, ref)
        if (job->bound || !job->slots)
            give_back(ref, job, job->slots);
}

const char *reference_state(const struct reference *ref, unsigned number)
{
    const struct ref_job *job = &ref->jobs[number];
    if (!job->slots)
        return job->ticket ? "queued" : "gone";
    return is_overdue(ref, job) ? "expired" : "active";
}
