/* What must hold of the fair order under any workload. Nothing here knows how it decides. */
#include "fixture.h"
#include "seeded.h"

#include <inttypes.h>

enum { GPUS = 4, SLOTS = 2, USERS = 3 };

#define HOST "[gpufs]\nslots = 2\n"

struct world {
    struct fixture *host;
    uint64_t random;
    unsigned jobs;
    char line[128];
};

static unsigned below(struct world *world, unsigned limit)
{
    return random_below(&world->random, limit);
}

/* A job's id ends with the minutes that it runs. */
PRINTF_LIKE(4, 5)
static int submit(struct world *world, uid_t uid, unsigned minutes, const char *format, ...)
{
    int length = snprintf(world->line, sizeof(world->line), "%u-%u ", world->jobs++, minutes);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(world->line + length, sizeof(world->line) - (size_t)length, format, arguments);
    va_end(arguments);
    int result = ask(world->host, uid, world->line);
    world->line[length - 1] = '\0';
    return result;
}

static const char *any_demand(struct world *world)
{
    static const char *const demands[] = {"gpus=1", "gpus=1",        "gpus=0.5",    "slots=3",
                                          "gpus=2", "gpus=2 on=0-2", "gpus=1 on=3", "gpus=4"};
    return demands[below(world, COUNT_OF(demands))];
}

static void pass_minutes(struct world *world, unsigned minutes)
{
    struct fixture *host = world->host;
    char id[SESSION_ID_SIZE];
    fixture_pass(host, minutes * MINUTE);
    for (uint64_t key = 0;;) {
        const struct session *job = host_session_after(alloc_host(host->alloc), key);
        if (!job)
            return;
        key = job->key;
        SET_TEXT(id, job->id);
        if (job->granted && !job->closing &&
            host->now.wall - job->granted >= strtol(strchr(id, '-') + 1, NULL, 10) * MINUTE)
            assert_ok(release(host, ADMIN, id));
    }
}

static void clear(struct world *world)
{
    assert_ok(alloc_cancel(world->host->alloc, "*", ANY_USER, END_CANCELLED, world->host->now,
                           &world->host->why));
    fixture_catch_up(world->host);
    assert_int_equal(alloc_host(world->host->alloc)->session_count, 0);
}

static void interrupt_now_and_then(struct world *world, unsigned one_in, bool may_reboot)
{
    if (below(world, one_in) != 0)
        return;
    if (below(world, 2))
        fixture_crash(world->host);
    (may_reboot && below(world, 2) ? fixture_reboot : fixture_restart)(world->host, 0);
}

static bool has_slot(const struct session *session, const struct claim *claim)
{
    for (size_t i = 0; i < session->claim_count; i++)
        if (session->claims[i].gpu == claim->gpu && session->claims[i].slot == claim->slot)
            return true;
    return false;
}

static void check_slots(const struct host *host)
{
    FOR_EACH_SESSION(one, host) {
        for (const struct claim *claim = one->claims;
             claim && claim < one->claims + one->claim_count; claim++) {
            assert_true(!one->outer || has_slot(one->outer, claim));
            FOR_EACH_SESSION(other, host)
                assert_false(other != one && other->outer == one->outer && has_slot(other, claim));
        }
    }
}

/* Every holder has a lease, so a reservation that was booked twice would be late. */
static unsigned check_reservations(const struct host *host)
{
    unsigned begun = 0;
    FOR_EACH_SESSION(session, host) {
        if (!session->period.start)
            continue;
        if (session->state == SESSION_QUEUED ||
            (session->granted && session->granted != session->period.start))
            fail_msg("seed %" PRIu64 ": the reservation %s (%s) is late", chosen_seed(),
                     session->id, session->request);
        begun += session->granted != 0;
    }
    return begun;
}

static void check_quota(const struct host *host, uid_t uid, double gpus)
{
    double held = 0;
    FOR_EACH_HOLDER_IN(holder, host, NULL)
        held += holder->owner.uid == uid && !session_is_filler(holder)
                    ? (double)holder->claim_count / SLOTS
                    : 0;
    assert_true(held <= gpus);
}

static void write_and_maybe_undo(struct world *world, const struct session *session, uid_t uid)
{
    char id[SESSION_ID_SIZE];
    (void)snprintf(id, sizeof(id), "%u-20", world->jobs++);
    if (session)
        SET_TEXT(id, session->id);
    if (write_to_slot(world->host, session ? session->owner.uid : uid, below(world, GPUS),
                      below(world, SLOTS), id) == 0 &&
        below(world, 2))
        (void)undo_last(world->host);
}

static void no_slot_has_two_holders_and_every_reservation_is_on_time(void **state)
{
    struct world world = {fixture_start(state, GPUS, HOST "max_lease = 2h\n[user 1001]\ngpus = 3"),
                          chosen_seed()};
    unsigned begun = 0, inside = 0;
    for (unsigned step = 0; step < chosen_steps() / 8; step++) {
        const struct host *host = alloc_host(world.host->alloc);
        const struct session *outer = host_session_after(host, host->last_key - below(&world, 20));
        uid_t uid = ALICE + below(&world, USERS);
        unsigned minutes = 1 + below(&world, 40), lease = 1 + below(&world, 60),
                 kind = below(&world, 11);
        const char *demand = any_demand(&world), *wait = below(&world, 4) ? "wait=90m" : "";
        if (kind == 0)
            (void)submit(&world, uid, minutes, "%s start=+%um lease=%um", demand,
                         1 + below(&world, 300), lease);
        else if (kind <= 2 && outer && outer->claim_count > 0 &&
                 outer->terms.lease_until > world.host->now.boot + MINUTE)
            inside +=
                submit(&world, outer->owner.uid, 1, "gpus=0.5 in=%s lease=1m", outer->id) == 0;
        else if (kind <= 2 && outer)
            inside += submit(&world, outer->owner.uid, minutes, "gpus=0.5 in=%s until=+1m wait",
                             outer->id) == 0;
        else if (kind == 10)
            write_and_maybe_undo(&world, outer && !outer->outer ? outer : NULL, uid);
        else if (kind == 3)
            (void)submit(&world, uid, minutes, "%s priority=low %s", demand, wait);
        else if (kind == 4 && outer && !outer->outer)
            (void)renew(world.host, ADMIN, outer->id, lease * MINUTE);
        else if (kind == 5)
            (void)submit(&world, ADMIN, minutes, "%s priority=high %s", demand, wait);
        else
            (void)(kind % 2 ? submit(&world, uid, minutes, "%s %s", demand, wait)
                            : submit(&world, uid, minutes, "%s lease=%um %s", demand, lease, wait));
        interrupt_now_and_then(&world, 100, true);
        pass_minutes(&world, below(&world, 12));
        check_slots(alloc_host(world.host->alloc));
        check_quota(alloc_host(world.host->alloc), ALICE, 3);
        begun += check_reservations(alloc_host(world.host->alloc));
    }
    assert_true(chosen_steps() < DEFAULT_STEPS || (begun > 20 && inside > 5));
}

/* When that many GPUs are empty, if every holder stays to the end of its lease. */
static int64_t first_room_for(const struct fixture *host, unsigned gpus)
{
    for (int64_t wait = 0;; wait += MINUTE) {
        unsigned empty = 0;
        for (unsigned number = 0; number < GPUS; number++) {
            struct session *const *holders = alloc_host(host->alloc)->gpus[number]->holders;
            empty += (!holders[0] || session_lease_left(holders[0], host->now) <= wait) &&
                     (!holders[1] || session_lease_left(holders[1], host->now) <= wait);
        }
        if (empty >= gpus)
            return host->now.wall + wait;
    }
}

static void a_job_that_passed_by_its_lease_never_delays_the_waiter(void **state)
{
    struct world world = {fixture_start(state, GPUS, HOST "hold_back = 1d"), chosen_seed()};
    unsigned passed = 0;
    for (unsigned trial = 0; trial < chosen_steps() / 1000; trial++) {
        for (int i = 0; i < 6; i++)
            (void)submit(&world, ALICE, 999, "%s lease=%um", any_demand(&world),
                         1 + below(&world, 60));
        unsigned gpus = 2 + below(&world, 3);
        int64_t due = first_room_for(world.host, gpus);
        char wide[sizeof(world.line)], passer[sizeof(world.line)] = "";
        assert_ok(submit(&world, ALICE, 999, "gpus=%u wait", gpus));
        SET_TEXT(wide, world.line);
        while (world.host->now.wall < due) {
            if (submit(&world, ALICE, 999, "%s lease=%um", any_demand(&world),
                       1 + below(&world, 30)) == 0) {
                SET_TEXT(passer, world.line);
                passed++;
            }
            if (host_session_named(alloc_host(world.host->alloc), passer))
                (void)renew(world.host, ALICE, passer, below(&world, 30) * MINUTE);
            interrupt_now_and_then(&world, 30, false);
            pass_minutes(&world, 1);
        }
        assert_true(session_named(world.host, wide)->granted);
        clear(&world);
    }
    assert_true(chosen_steps() < DEFAULT_STEPS || passed > 10);
}

static size_t waiters_of(const struct world *world, uid_t uid)
{
    size_t count = 0;
    FOR_EACH_WAITER(waiter, alloc_host(world->host->alloc))
        count += waiter->session->owner.uid == uid;
    return count;
}

/* The others, and its own user too, never stop asking, and most of their jobs are far shorter than
 * the few that make a guess wrong. */
static void every_request_starts_in_bounded_time(void **state)
{
    struct world world = {fixture_start(state, GPUS, HOST "[user 1001]\ngpus = 4"), chosen_seed()};
    for (unsigned trial = 0; trial < chosen_steps() / 2000; trial++) {
        char watched[sizeof(world.line)] = "";
        for (unsigned minutes = 0; !*watched || !session_named(world.host, watched)->granted;
             minutes += 5) {
            if (minutes > 7 * 24 * 60)
                fail_msg("seed %" PRIu64 ": %s starves", chosen_seed(),
                         session_named(world.host, watched)->request);
            for (uid_t uid = ALICE; uid <= CAROL; uid++)
                while (waiters_of(&world, uid) < 3)
                    assert_ok(submit(&world, uid, below(&world, 8) ? 5 : 120, "slots=%u wait",
                                     1 + below(&world, 2)));
            if (minutes == 60) {
                assert_ok(submit(&world, ALICE + below(&world, 2), 999, "%s lease=1d wait",
                                 trial % 2 ? any_demand(&world) : "gpus=4"));
                SET_TEXT(watched, world.line);
            }
            interrupt_now_and_then(&world, 200, false);
            pass_minutes(&world, 5);
        }
        clear(&world);
    }
}

/* A digest of who started when, and where. */
static uint64_t play_alone(struct fixture *host, const char *config)
{
    struct world world = {host, chosen_seed()};
    uint64_t digest = 0;
    fixture_configure(host, config);
    for (unsigned step = 0; step < chosen_steps() / 40; step++) {
        (void)submit(&world, ALICE, 1 + below(&world, 40), "%s %s", any_demand(&world),
                     below(&world, 4) ? "wait=3h" : "");
        interrupt_now_and_then(&world, 100, true);
        pass_minutes(&world, below(&world, 20));
        FOR_EACH_SESSION(job, alloc_host(host->alloc))
            digest = digest * 31 + strtoul(job->id, NULL, 10) + session_gpus(job).words[0] * step;
    }
    clear(&world);
    return digest;
}

static void one_user_alone_sees_the_order_of_arrival(void **state)
{
    struct fixture *host = fixture_start(state, GPUS, "");
    assert_int_equal(play_alone(host, HOST), play_alone(host, HOST "order = fifo"));
}

/* Alice splits her work into short jobs on one GPU. Bob's are long, and wide in the second round. A
 * reboot ends all waits, and so gives her a new head start, which must be over by the middle. */
static void two_who_always_wait_share_by_their_weights(void **state)
{
    struct world world = {fixture_start(state, GPUS, "[user 1002]\nweight = 3"), chosen_seed()};
    for (unsigned bobs_gpus = 1; bobs_gpus <= GPUS; bobs_gpus += 3) {
        double held[2] = {0};
        for (unsigned step = 0; step < 2000; step++) {
            while (waiters_of(&world, ALICE) <= GPUS)
                assert_ok(submit(&world, ALICE, 30, "wait"));
            while (waiters_of(&world, BOB) <= GPUS)
                assert_ok(submit(&world, BOB, 240, "gpus=%u wait", bobs_gpus));
            FOR_EACH_SESSION(job, alloc_host(world.host->alloc))
                held[job->owner.uid - ALICE] += step < 1000 ? 0 : (double)job->claim_count;
            pass_minutes(&world, 30);
            interrupt_now_and_then(&world, 300, step < 500);
        }
        assert_float_equal(held[1] / (held[0] + held[1]), 0.75, 0.05);
        clear(&world);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(no_slot_has_two_holders_and_every_reservation_is_on_time),
        FIXTURE_TEST(a_job_that_passed_by_its_lease_never_delays_the_waiter),
        FIXTURE_TEST(every_request_starts_in_bounded_time),
        FIXTURE_TEST(one_user_alone_sees_the_order_of_arrival),
        FIXTURE_TEST(two_who_always_wait_share_by_their_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
