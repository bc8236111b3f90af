/* The database's format, and its migrations. */
#include "alloc/store/database.h"
#include "fixture.h"
#include "fs/util/text.h"

#define SLOTS_OF_THE_PINNED "[gpufs]\nslots = 4"

/* Databases out there have been through these steps, so they never change. */
static void released_steps_are_as_they_were(void **state)
{
    static const uint64_t hashes[] = {0x8723a19362ad553d, 0xe41df51642b28c6f};
    assert_int_equal(schema_version, COUNT_OF(hashes));
    for (size_t step = 0; step < COUNT_OF(hashes); step++)
        assert_int_equal(text_hash(schema_steps[step], strlen(schema_steps[step])), hashes[step]);
}

/* The statement fails unless the row is as described. */
static void assert_stored(const struct fixture *host, const char *id, const char *condition)
{
    char sql[400];
    (void)snprintf(sql, sizeof(sql),
                   "CREATE TEMP TABLE found (count CHECK (count = 1));"
                   "INSERT INTO found SELECT count(*) FROM sessions WHERE id = '%s' AND %s",
                   id, condition);
    assert_ok(run_sql(host, sql));
}

static void the_state_and_each_deadline_are_stored_by_name(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "first lease=1h pid=7"));
    assert_ok(ask(host, BOB, "second lease=2h wait=3h"));
    assert_stored(host, "first", "state = 'active' AND lease_until = 7200e6 AND wait_until > 9e18");
    assert_stored(host, "second",
                  "state = 'queued' AND wait_until = 14400e6 AND lease_until > 9e18");
    fixture_pass(host, HOUR);
    assert_stored(host, "first", "state = 'expired'");
    exit_process_of(host, "first");
    assert_stored(host, "second",
                  "state = 'active' AND lease_until = 14400e6 AND wait_until > 9e18");
}

static void version_1_keeps_its_waits_and_leases_apart(void **state)
{
    struct fixture *host = *state;
    load_pinned_database(host, 1);
    fixture_start(state, 0, SLOTS_OF_THE_PINNED);
    assert_gpu_state(host, 5, "drained");
    fixture_pass(host, 2 * DAY - MINUTE);
    assert_session(host, "slot", "active 2");
    fixture_pass(host, DAY);
    assert_session(host, "slot", "ended lease");
    assert_session(host, "second", "queued");
    fixture_pass(host, MINUTE);
    assert_session(host, "second", "ended wait-limit");

    assert_ok(release(host, ADMIN, "whole"));
    assert_ok(release(host, ADMIN, "leased"));
    assert_session(host, "first", "active 0,1,3");
    assert_int_equal(session_lease_left(session_named(host, "first"), host->now), DAY);
}

static void version_1_left_expiry_to_the_clock(void **state)
{
    struct fixture *host = *state;
    load_pinned_database(host, 1);
    assert_ok(run_sql(host, "UPDATE sessions SET lease = 1, deadline = 1 WHERE id = 'bound'"));
    assert_ok(fixture_open(host));
    assert_session(host, "bound", "expired 4");
}

/* Its `--per-rank --session run-42` was bound to mpiexec, which must never be signalled. */
static void version_1_had_a_job_only_where_the_id_names_the_process(void **state)
{
    struct fixture *host = *state;
    load_pinned_database(host, 1);
    assert_ok(run_sql(host, "UPDATE sessions SET id = 'run-7-0a1b2c3d', pid = 7 WHERE id = 'bound';"
                            "UPDATE sessions SET id = 'run-42', pid = 42 WHERE id = 'whole';"
                            "UPDATE sessions SET id = 'run-8-b', pid = 88 WHERE id = 'leased'"));
    assert_ok(fixture_open(host));
    assert_int_equal(session_named(host, "run-7-0a1b2c3d")->terms.binding, BOUND_TO_JOB);
    assert_int_equal(session_named(host, "run-42")->terms.binding, BOUND_UNTOLD);
    assert_int_equal(session_named(host, "run-8-b")->terms.binding, BOUND_UNTOLD);
}

static void a_state_that_contradicts_the_claims_is_damage(void **state)
{
    static const char *const damages[] = {"UPDATE sessions SET state = 'queued', granted = 0",
                                          "UPDATE sessions SET state = 'sleeping'",
                                          "UPDATE sessions SET state = 'active', uid = -1",
                                          "UPDATE sessions SET uid = 0; DELETE FROM claims"};
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job"));
    fixture_stop(host);
    for (size_t i = 0; i < COUNT_OF(damages); i++) {
        assert_ok(run_sql(host, damages[i]));
        assert_refused(fixture_open(host), EPROTO);
    }
}

static void two_sessions_of_one_id_are_damage(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "first"));
    assert_ok(ask(host, BOB, "second"));
    fixture_stop(host);
    assert_ok(run_sql(host, "UPDATE sessions SET id = 'first'"));
    assert_refused(fixture_open(host), EPROTO);
}

static void a_claim_without_its_session_is_damage(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "job"));
    fixture_stop(host);
    assert_ok(run_sql(host, "DELETE FROM sessions"));
    assert_refused(fixture_open(host), EPROTO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(released_steps_are_as_they_were),
        FIXTURE_TEST(the_state_and_each_deadline_are_stored_by_name),
        FIXTURE_TEST(version_1_keeps_its_waits_and_leases_apart),
        FIXTURE_TEST(version_1_left_expiry_to_the_clock),
        FIXTURE_TEST(version_1_had_a_job_only_where_the_id_names_the_process),
        FIXTURE_TEST(a_state_that_contradicts_the_claims_is_damage),
        FIXTURE_TEST(two_sessions_of_one_id_are_damage),
        FIXTURE_TEST(a_claim_without_its_session_is_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
