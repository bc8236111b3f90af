/* A cancellation is one commit, and the ends and stops that follow from it are others. Whichever
 * allocation or disk call fails, it reaches all its sessions or none, and starts no waiter. */
#include "tests/faults/trial.h"

/* Alice's plain, bound and leased sessions, and a waiter for the GPU of the first. */
enum { SESSIONS = 4 };

struct cancellation {
    struct fixture *host;
    struct moment start;
    struct image image;
    struct snapshot after;
};

static void begin(const struct cancellation *cancellation)
{
    struct fixture *host = cancellation->host;
    disk_load(host->state_path, &cancellation->image);
    host->was_unsynced = false;
    host->now = cancellation->start;
    assert_ok(fixture_open(host));
    assert_ok(alloc_configure(host->alloc, host->inventory, host->config, host->now, &host->why));
    assert_ok(fixture_run_disk_task(host));
}

/* Marked, stopping or ended. */
static bool is_cancelled(const struct snapshot *snapshot)
{
    unsigned count = 0;
    for (const char *at = snapshot->outline; (at = strstr(at, "cancelled")); at++)
        count++;
    assert_true(count == 0 || count == SESSIONS);
    assert_null(strstr(snapshot->outline, ":next"));
    return count > 0;
}

static bool attempt(const struct trial *trial, void *context)
{
    const struct cancellation *cancellation = context;
    struct fixture *host = cancellation->host;
    begin(cancellation);
    fault_arm(trial->fault, trial->call, trial->lasts);
    int result = cancel(host, ALICE, "*");
    bool struck = fault_disarm(trial->fault);

    expect_reported(trial, result, &host->why);
    struct snapshot memory = snapshot_of_memory(host->alloc);
    /* One whose sync fails is refused, and cannot be taken back. */
    assert_int_equal(is_cancelled(&memory), result == 0 || host->was_unsynced);
    enum calamity last = trial->fault == disk_fault ? TORN_POWER_CUT : CRASH;
    for (enum calamity calamity = CRASH; calamity <= last; calamity++) {
        struct snapshot found = snapshot_after(trial, host, calamity);
        assert_true(is_cancelled(&found) || result != 0);
    }

    fixture_pass(host, 2 * SECOND);
    assert_ok(host->run_error);
    if (result != 0)
        assert_ok(cancel(host, ALICE, "*"));
    memory = snapshot_of_memory(host->alloc);
    assert_string_equal(memory.outline, cancellation->after.outline);
    fixture_stop(host);
    return struck;
}

static void cancel_a_users_sessions(void **state)
{
    static struct cancellation cancellation;
    struct fixture *host = start_busy_host(state);
    assert_ok(ask(host, ALICE, "next on=0 pid=8 wait"));
    cancellation = (struct cancellation){.host = host, .start = host->now};
    fixture_stop(host);
    image_read(&cancellation.image, host->state_path);
    begin(&cancellation);
    assert_ok(cancel(host, ALICE, "*"));
    assert_session(host, "bound", "stopping 1");
    assert_session(host, "next", "ended cancelled");
    cancellation.after = snapshot_of_memory(host->alloc);
    fixture_stop(host);
    try_every_fault(attempt, &cancellation);
}

int main(void)
{
    const struct CMUnitTest tests[] = {FIXTURE_TEST(cancel_a_users_sessions)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
