/* Whichever allocation or disk call fails a start or a stop, the next start finds everything. */
#include "tests/faults/trial.h"

struct start {
    struct fixture *host;
    struct image image;
    struct snapshot whole;
};

static void check_files(const struct trial *trial, const struct start *start)
{
    expect_after(trial, start->host, CRASH, &start->whole, NULL);
    if (trial->fault == disk_fault) {
        expect_after(trial, start->host, POWER_CUT, &start->whole, NULL);
        expect_after(trial, start->host, TORN_POWER_CUT, &start->whole, NULL);
    }
}

static bool attempt_start(const struct trial *trial, void *context)
{
    const struct start *start = context;
    struct fixture *host = start->host;
    disk_load(host->state_path, &start->image);
    fault_arm(trial->fault, trial->call, trial->lasts);
    int result = fixture_open(host);
    bool struck = fault_disarm(trial->fault);

    /* A file that the disk cannot give back counts as damaged. */
    expect_reported(trial, result == -EPROTO ? -EIO : result, &host->why);
    if (result == 0) {
        struct snapshot memory = snapshot_of_memory(host->alloc);
        expect_state(trial, "in memory", &memory, &start->whole, NULL);
    }
    check_files(trial, start);
    fixture_stop(host);
    return struck;
}

static bool attempt_stop(const struct trial *trial, void *context)
{
    const struct start *start = context;
    disk_load(start->host->state_path, &start->image);
    assert_ok(fixture_open(start->host));
    fault_arm(trial->fault, trial->call, trial->lasts);
    fixture_stop(start->host);
    bool struck = fault_disarm(trial->fault);
    check_files(trial, start);
    return struck;
}

static void try_on_the_files_of(struct fixture *host, attempt_fn *attempt)
{
    static struct start start;
    start.host = host;
    image_read(&start.image, host->state_path);
    start.whole = snapshot_of_image(host, &start.image);
    try_every_fault(attempt, &start);
}

/* Its last change is only in the log. */
static struct fixture *crashed_host(void **state)
{
    struct fixture *host = start_busy_host(state);
    fixture_restart(host, SECOND);
    assert_ok(ask(host, CAROL, "last on=4"));
    fixture_crash(host);
    return host;
}

static void the_first_start(void **state)
{
    try_on_the_files_of(*state, attempt_start);
}

static void a_start_after_a_crash(void **state)
{
    try_on_the_files_of(crashed_host(state), attempt_start);
}

static void a_start_after_a_reboot(void **state)
{
    struct fixture *host = start_busy_host(state);
    fixture_stop(host);
    host->boots++;
    host->now = (struct moment){.boot = SECOND, .wall = host->now.wall + MINUTE};
    try_on_the_files_of(host, attempt_start);
}

static void a_start_that_migrates(void **state)
{
    load_pinned_database(*state, 1);
    try_on_the_files_of(*state, attempt_start);
}

static void a_stop(void **state)
{
    try_on_the_files_of(crashed_host(state), attempt_stop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(the_first_start),
        FIXTURE_TEST(a_start_after_a_crash),
        FIXTURE_TEST(a_start_after_a_reboot),
        FIXTURE_TEST(a_start_that_migrates),
        FIXTURE_TEST(a_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
