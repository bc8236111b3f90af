/* Random steps, taken by the allocator and by the reference, which must agree after each. Each
 * waiter's bookings are recorded, and judged when it has left the queue. seeded.h says how to vary
 * the run, and GPUFS_MODEL_TRACE prints every step. */
#include "array.h"
#include "fixture.h"
#include "holds.h"
#include "reference.h"
#include "seeded.h"

#include <inttypes.h>

enum { TEXT_SIZE = 512 };

struct record {
    size_t count;
    struct ref_sighting *sightings;
};

struct model {
    struct fixture *host;
    struct reference ref;
    uint64_t seed, random;
    bool traces;
    char action[TEXT_SIZE];
    unsigned used_before[REF_USERS];

    /* What this step is about, if it needs such a thing. */
    unsigned user, job, gpu, slot;

    /* This step's passes through the queue. Each but the last has served a waiter. */
    size_t pass_count;
    struct ref_pass passes[REF_JOBS + 1];

    struct record records[REF_JOBS];
    unsigned lapses, resumptions;
};

static const char *const job_ids[REF_JOBS] = {"a", "b", "c", "d", "e", "f", "g",
                                              "h", "i", "j", "k", "l", "m", "n"};
static const uid_t uids[REF_USERS] = {ADMIN, ALICE, BOB, CAROL};

static unsigned below(struct model *model, unsigned limit)
{
    return random_below(&model->random, limit);
}

static bool one_in(struct model *model, unsigned odds)
{
    return below(model, odds) == 0;
}

/* Whole minutes, so that a step often lands exactly on a deadline. */
static int64_t up_to_minutes(struct model *model, unsigned most)
{
    return (1 + below(model, most)) * MINUTE;
}

PRINTF_LIKE(2, 3) static void say(struct model *model, const char *format, ...)
{
    size_t used = strlen(model->action);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(model->action + used, TEXT_SIZE - used, format, arguments);
    va_end(arguments);
}

#define REQUIRE(model, condition, format, ...)                                                     \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("seed %" PRIu64 ", step %" PRIu64 " (%s): " format, (model)->seed,            \
                     (model)->ref.step, (model)->action, __VA_ARGS__);                             \
    } while (0)

static void require_answer(struct model *model, int result, int expected)
{
    REQUIRE(model, -result == expected, "errno %d (%s), but the reference says %d", -result,
            result ? model->host->why.sentence : "accepted", expected);
}

/* Watching the allocator */

static unsigned slots_of(const struct model *model, unsigned job)
{
    const struct session *session =
        host_session_named(alloc_host(model->host->alloc), job_ids[job]);
    unsigned slots = 0;
    for (size_t i = 0; session && i < session->claim_count; i++)
        slots |= ref_slot(session->claims[i].gpu, session->claims[i].slot);
    return slots;
}

static unsigned job_of(const struct session *session)
{
    return (unsigned)(session->id[0] - 'a');
}

static void note_pass(struct model *model)
{
    const struct host *host = alloc_host(model->host->alloc);
    struct ref_pass *pass = &model->passes[model->pass_count++];
    *pass = (struct ref_pass){0};
    FOR_EACH_SESSION(session, host)
        pass->slots[job_of(session)] = slots_of(model, job_of(session));
    for (size_t i = 0; i < host->calendar.count; i++) {
        const struct booking *booking = &host->calendar.bookings[i];
        const struct session *session = host_session(host, booking->session);
        assert_non_null(session);
        FOR_EACH_GPU(gpu, booking->gpus)
            pass->booked[job_of(session)] |= 1U << gpu;
        pass->booking_left[job_of(session)] = booking->until - model->host->now.boot;
    }
}

/* One step can take several passes: a grant uses up quota, so an earlier waiter of the same user
 * may lose its booking, and others then start. Each grant is judged by its own pass's bookings. */
static void note_served_waiter(void *context, const struct session *before,
                               const struct session *after, enum change_kind kind)
{
    struct model *model = context;
    bool is_noted = model->pass_count && model->passes[model->pass_count - 1].slots[job_of(after)];
    if (kind == CHANGE_GRANTED && before && !is_noted)
        note_pass(model);
}

static void judge_record(struct model *model, unsigned job)
{
    struct record *record = &model->records[job];
    if (record->count == 0)
        return;
    struct hold_verdict verdict = judge_holds(record->sightings, record->count);
    if (verdict.objection)
        fail_msg("seed %" PRIu64 ", step %" PRIu64 ": %s %s", model->seed, verdict.at->step,
                 job_ids[job], verdict.objection);
    model->lapses += verdict.lapses;
    model->resumptions += verdict.resumptions;
    free(record->sightings);
    *record = (struct record){0};
}

static void judge_all_records(struct model *model)
{
    for (unsigned job = 0; job < REF_JOBS; job++)
        judge_record(model, job);
}

static void follow_pass(struct model *model, const struct ref_pass *pass)
{
    struct ref_sighting seen[REF_JOBS];
    reference_follow(&model->ref, pass, seen);
    for (unsigned job = 0; job < REF_JOBS; job++) {
        struct record *record = &model->records[job];
        if (!seen[job].is_waiting) {
            judge_record(model, job);
            continue;
        }
        struct ref_sighting *added = APPEND(record->sightings, record->count);
        assert_non_null(added);
        *added = seen[job];
    }
}

/* Steps. Each says what it does, which for a write is the line itself. */

static struct ref_wish random_terms(struct model *model)
{
    struct ref_wish wish = {0};
    wish.lease = one_in(model, 3) ? up_to_minutes(model, 60) : 0;
    wish.pid = one_in(model, 3) ? 100 : 0;
    return wish;
}

static struct ref_wish random_wish(struct model *model)
{
    static const unsigned largest[] = {[WISH_GPUS] = 5, [WISH_QUARTERS] = 3, [WISH_SLOTS] = 9};
    struct ref_wish wish = random_terms(model);
    wish.kind = WISH_GPUS + below(model, 3);
    wish.amount = 1 + below(model, 1 + below(model, largest[wish.kind]));
    wish.policy = wish.kind == WISH_GPUS ? 0 : below(model, 3);
    wish.on = one_in(model, 2) ? below(model, REF_ALL_GPUS + 1) : 0;
    if (!one_in(model, 3))
        wish.wait = one_in(model, 3) ? up_to_minutes(model, 60) : NEVER;
    return wish;
}

static void say_wish(struct model *model, struct ref_wish wish)
{
    static const char *const policies[] = {"", " policy=spread", " policy=fill"};
    char gpus[GPU_LIST_SIZE];
    say(model, "%s%s", job_ids[model->job], policies[wish.policy]);
    if (wish.kind == WISH_QUARTERS)
        say(model, " gpus=0.%u", wish.amount * 25);
    else if (wish.kind != WISH_ONE_SLOT)
        say(model, " %s=%u", wish.kind == WISH_GPUS ? "gpus" : "slots", wish.amount);
    if (wish.on)
        say(model, " on=%s", gpu_set_format((struct gpu_set){{wish.on}}, ',', gpus));
    if (wish.lease)
        say(model, " lease=%" PRId64 "m", wish.lease / MINUTE);
    if (wish.pid)
        say(model, " pid=%d", wish.pid);
    if (wish.wait == NEVER)
        say(model, " wait");
    else if (wish.wait)
        say(model, " wait=%" PRId64 "m", wish.wait / MINUTE);
}

static void step_request(struct model *model)
{
    struct ref_wish earlier = model->ref.jobs[model->job].wish;
    bool repeats = earlier.kind != WISH_ONE_SLOT && one_in(model, 2);
    struct ref_wish wish = repeats ? earlier : random_wish(model);
    say_wish(model, wish);
    int result = ask(model->host, uids[model->user], model->action);
    unsigned chosen = slots_of(model, model->job);
    require_answer(model, result,
                   reference_request(&model->ref, model->user, model->job, wish, chosen));
}

static void step_claim(struct model *model)
{
    bool repeats = model->ref.jobs[model->job].slots & ref_slot(model->gpu, model->slot);
    struct ref_wish wish = repeats ? (struct ref_wish){0} : random_terms(model);
    say_wish(model, wish);
    int result =
        write_to_slot(model->host, uids[model->user], model->gpu, model->slot, model->action);
    require_answer(
        model, result,
        reference_claim(&model->ref, model->user, model->job, wish, model->gpu, model->slot));
}

static void step_release_slot(struct model *model)
{
    for (unsigned job = 0; job < REF_JOBS; job++)
        if (model->ref.jobs[job].slots & ref_slot(model->gpu, model->slot) && !one_in(model, 5))
            model->job = job;
    say(model, "release %s", job_ids[model->job]);
    int result =
        write_to_slot(model->host, uids[model->user], model->gpu, model->slot, model->action);
    require_answer(
        model, result,
        reference_release_slot(&model->ref, model->user, model->job, model->gpu, model->slot));
}

static void step_release(struct model *model)
{
    say(model, "end");
    int result = release(model->host, uids[model->user], job_ids[model->job]);
    require_answer(model, result, reference_release(&model->ref, model->user, model->job));
}

static void step_exit(struct model *model)
{
    if (!model->ref.jobs[model->job].bound)
        return;
    say(model, "exit");
    exit_process_of(model->host, job_ids[model->job]);
    reference_release(&model->ref, 0, model->job);
}

static void step_renew(struct model *model)
{
    int64_t lease = random_terms(model).lease;
    if (!model->ref.jobs[model->job].ticket)
        return;
    say(model, "renew for %" PRId64 "m", lease / MINUTE);
    int result = renew(model->host, uids[model->user], job_ids[model->job], lease);
    require_answer(model, result, reference_renew(&model->ref, model->user, model->job, lease));
}

static void step_rebind(struct model *model)
{
    pid_t pid = random_terms(model).pid;
    if (!model->ref.jobs[model->job].ticket)
        return;
    say(model, "bind to %d", pid);
    int result = rebind(model->host, uids[model->user], job_ids[model->job], pid);
    require_answer(model, result, reference_rebind(&model->ref, model->user, model->job, pid));
}

static void step_drain(struct model *model)
{
    bool drains = one_in(model, 6);
    say(model, drains ? "drain" : "resume");
    require_answer(model, drain(model->host, model->gpu, drains ? "" : NULL), 0);
    model->ref.drained = (model->ref.drained & ~(1U << model->gpu)) | drains << model->gpu;
}

static void step_unplug(struct model *model)
{
    model->ref.missing = one_in(model, 3) ? 1U << model->gpu : 0;
    say(model, model->ref.missing ? "unplug" : "plug all in");
    for (unsigned gpu = 0; gpu < REF_GPUS; gpu++)
        model->host->unplugged[gpu] = model->ref.missing >> gpu & 1;
    fixture_rescan(model->host);
}

static void step_configure(struct model *model)
{
    struct reference *ref = &model->ref;
    ref->hold_back = up_to_minutes(model, 10);
    ref->max_lease = one_in(model, 4) ? up_to_minutes(model, 90) : 0;
    ref->masked = one_in(model, 3) ? 1U << model->gpu : 0;
    say(model, FIFO "hold_back=%" PRId64 "m\n", ref->hold_back / MINUTE);
    if (ref->max_lease)
        say(model, "max_lease=%" PRId64 "m\n", ref->max_lease / MINUTE);
    for (unsigned gpu = 0; gpu < REF_GPUS; gpu++) {
        ref->configured_slots[gpu] = 1U << below(model, 3);
        say(model, "[gpu %u]\nslots=%u\nmask=%u\n", gpu, ref->configured_slots[gpu],
            ref->masked >> gpu & 1);
    }
    for (unsigned user = 0; user < REF_USERS; user++) {
        unsigned quota = ref->quota[user] = one_in(model, 2) ? 1 + below(model, 14) : REF_NO_QUOTA;
        if (quota != REF_NO_QUOTA)
            say(model, "[user %u]\ngpus=%u.%u\n", uids[user], quota / 4, quota % 4 * 25);
    }
    fixture_configure(model->host, model->action);
}

static void step_wait(struct model *model)
{
    int64_t duration = up_to_minutes(model, one_in(model, 8) ? 60 : 5);
    say(model, "%" PRId64 "m go by", duration / MINUTE);
    fixture_jump(model->host, duration);
    model->ref.now += duration;
}

static void step_set_date(struct model *model)
{
    say(model, "set the date");
    model->host->now.wall += ((int64_t)below(model, 49) - 24) * HOUR;
}

static void step_restart(struct model *model)
{
    int64_t downtime = up_to_minutes(model, 20);
    bool reboots = one_in(model, 4), crashes = !reboots && one_in(model, 2);
    say(model, "%s%s", crashes ? "crash and " : "", reboots ? "reboot" : "restart");
    if (crashes)
        fixture_crash(model->host);
    (reboots ? fixture_reboot : fixture_restart)(model->host, downtime);
    model->ref.now += downtime;
    if (reboots)
        reference_reboot(&model->ref);
    judge_all_records(model); /* holds start anew */
}

static void take_random_step(struct model *model)
{
    static const struct {
        void (*take)(struct model *model);
        unsigned per_mille;
    } steps[] = {
        {step_request, 350}, {step_claim, 100}, {step_release, 130},  {step_release_slot, 60},
        {step_exit, 60},     {step_renew, 30},  {step_rebind, 30},    {step_drain, 40},
        {step_unplug, 10},   {step_wait, 160},  {step_configure, 12}, {step_set_date, 10},
        {step_restart, 8},
    };
    model->job = below(model, REF_JOBS);
    model->gpu = below(model, REF_GPUS);
    model->slot = below(model, model->ref.slot_count[model->gpu]);
    const struct ref_job *job = &model->ref.jobs[model->job];
    model->user = job->ticket && !one_in(model, 5) ? job->user : below(model, REF_USERS);
    *model->action = '\0';
    size_t row = 0;
    for (unsigned draw = below(model, 1000); draw >= steps[row].per_mille; row++)
        draw -= steps[row].per_mille;
    steps[row].take(model);
    if (model->traces)
        print_message("%" PRIu64 ": user %u, job %s, slot %u/%u: %s\n", model->ref.step,
                      model->user, job_ids[model->job], model->gpu, model->slot, model->action);
}

/* Checks. The first two look at the allocator alone. */

static void check_one_holder_per_slot(struct model *model)
{
    const struct alloc *alloc = model->host->alloc;
    unsigned taken = 0;
    FOR_EACH_SESSION(session, alloc_host(alloc)) {
        for (size_t i = 0; i < session->claim_count; i++) {
            unsigned gpu = session->claims[i].gpu, slot = session->claims[i].slot;
            REQUIRE(model, !(taken & ref_slot(gpu, slot)), "%u/%u has two holders", gpu, slot);
            REQUIRE(model,
                    slot < alloc_host(alloc)->gpus[gpu]->slot_count &&
                        alloc_host(alloc)->gpus[gpu]->holders[slot] == session,
                    "%u/%u does not know its holder", gpu, slot);
            taken |= ref_slot(gpu, slot);
        }
    }
    for (unsigned gpu = 0; gpu < REF_GPUS; gpu++)
        REQUIRE(model, alloc_host(alloc)->gpus[gpu]->used == ref_slots_on(taken, gpu),
                "GPU %u miscounts its holders", gpu);
}

/* A lowered quota takes nothing away, so use may stay above it, but not grow. */
static void check_quota(struct model *model, unsigned user)
{
    const struct alloc *alloc = model->host->alloc;
    unsigned used = 0;
    FOR_EACH_SESSION(session, alloc_host(alloc))
        for (size_t i = 0; session->owner.uid == uids[user] && i < session->claim_count; i++)
            used += 4 / alloc_host(alloc)->gpus[session->claims[i].gpu]->slot_count;
    REQUIRE(model, used <= MAX(model->ref.quota[user], model->used_before[user]),
            "user %u is over the quota", user);
    model->used_before[user] = used;
}

static void check_job(struct model *model, unsigned number)
{
    const struct ref_job *job = &model->ref.jobs[number];
    const char *id = job_ids[number], *expected = reference_state(&model->ref, number);
    const struct session *session = host_session_named(alloc_host(model->host->alloc), id);
    const char *state = session ? session_state_name(session->state) : "gone";
    REQUIRE(model, strcmp(state, expected) == 0, "%s is %s, not %s", id, state, expected);
    REQUIRE(model, slots_of(model, number) == job->slots, "%s has other slots", id);
    if (!session || !job->slots)
        return;
    int64_t left = job->deadline ? MAX(job->deadline - model->ref.now, 0) : NEVER;
    REQUIRE(model, session_lease_left(session, model->host->now) == left, "%s has another lease",
            id);
}

static void check(struct model *model)
{
    note_pass(model);
    reference_catch_up(&model->ref);
    for (size_t i = 0; i < model->pass_count; i++)
        follow_pass(model, &model->passes[i]);
    model->pass_count = 0;
    check_one_holder_per_slot(model);
    for (unsigned user = 0; user < REF_USERS; user++)
        check_quota(model, user);
    REQUIRE(model, !model->ref.objection, "%s", model->ref.objection);
    for (unsigned job = 0; job < REF_JOBS; job++)
        check_job(model, job);
    assert_ok(model->host->run_error);
}

static void the_allocator_agrees_with_the_reference(void **state)
{
    struct model model = {.host = *state, .traces = getenv("GPUFS_MODEL_TRACE") != NULL};
    model.seed = model.random = chosen_seed();
    uint64_t steps = chosen_steps();
    model.host->observer = (struct effect){&model, .follow = note_served_waiter};
    for (unsigned gpu = 0; gpu < REF_GPUS; gpu++) {
        model.host->devices[model.host->device_count++] = made_up_card(gpu);
        if (!(REF_FIRST_MODEL >> gpu & 1))
            SET_TEXT(model.host->devices[gpu].model, "Model B");
    }
    fixture_start(state, 0, "");
    step_configure(&model);
    check(&model);
    while (model.ref.step++ < steps) {
        take_random_step(&model);
        check(&model);
    }
    judge_all_records(&model);
    print_message("%u waiters were served, %u holds lapsed and %u began again\n",
                  model.ref.waiters_served, model.lapses, model.resumptions);
    /* Agreement means little if the steps never reach the queue's rules. */
    assert_true(steps < DEFAULT_STEPS || (model.ref.waiters_served && model.resumptions));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(the_allocator_agrees_with_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
