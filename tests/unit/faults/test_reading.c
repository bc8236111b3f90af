/* Whichever allocation or disk call fails, what is read is complete or refused. */
#include "fs/config/file.h"
#include "tests/faults/trial.h"

struct report {
    struct fixture *host;
    int (*add_up)(const struct fixture *host, double *gpu_seconds);
    double gpu_seconds;
};

static int add_session(void *gpu_seconds, void *row)
{
    const struct past_session *session = row;
    *(double *)gpu_seconds += *session->id && *session->reason ? session->gpu_seconds : 0;
    return 0;
}

static int add_up_history(const struct fixture *host, double *gpu_seconds)
{
    return alloc_history(host->state_path, 0, 100, add_session, gpu_seconds);
}

static int add_up_usage(const struct fixture *host, double *gpu_seconds)
{
    AUTO_FREE struct monthly_use *rows = NULL;
    size_t count = 0;
    int error = alloc_usage(host->state_path, host->now, &rows, &count);
    for (size_t i = 0; i < count; i++)
        *gpu_seconds += rows[i].gpu_seconds;
    return error;
}

static bool attempt_report(const struct trial *trial, void *context)
{
    const struct report *report = context;
    struct fixture *host = report->host;
    double gpu_seconds = 0;
    assert_ok(fixture_open(host));
    fault_arm(trial->fault, trial->call, trial->lasts);
    int result = report->add_up(host, &gpu_seconds);
    bool struck = fault_disarm(trial->fault);
    expect_reported(trial, result, &(struct refusal){""});
    if (result != 0) {
        gpu_seconds = 0;
        assert_ok(report->add_up(host, &gpu_seconds));
    }
    assert_int_equal(gpu_seconds, report->gpu_seconds);
    fixture_stop(host);
    return struck;
}

static void try_report(void **state, struct report report)
{
    static const struct image nothing;
    report.host = *state;
    disk_load(report.host->state_path, &nothing);
    assert_ok(release(start_busy_host(state), ALICE, "plain"));
    fixture_stop(report.host);
    try_every_fault(attempt_report, &report);
}

static void history(void **state)
{
    try_report(state, (struct report){.add_up = add_up_history, .gpu_seconds = 2 * 3600 + 60});
}

static void usage(void **state)
{
    try_report(state, (struct report){.add_up = add_up_usage, .gpu_seconds = 2 * 3600 + 3 * 60});
}

static void check_config(const struct config *config)
{
    assert_int_equal(config->users.count, 3);
    assert_int_equal(config->admins.count, 1);
    assert_int_equal(config->ignored_count, 2);
    assert_int_equal(config->gpu_rule_count, 2);
    assert_int_equal(config->gpu_rules[0].variable_count, 2);
    assert_int_equal(config->gpu_rules[1].users.count, 1);
    assert_int_equal(config->quota_count, 2);
    assert_int_equal(config->quotas[1].gpus, 2 * WHOLE_GPU);
}

static bool attempt_config(uint64_t call, bool lasts)
{
    char text[] = "[gpufs]\nusers = 1001 1002 @2000\nadmins = 1003\nignore_processes = a b\n"
                  "[gpu 2]\nslots = 4\nenv = A=1\nenv = B=2\n[gpu *]\nusers = 1001\n"
                  "[user *]\ngpus = 1\n[user 1001]\ngpus = 2\n";
    AUTO_FCLOSE FILE *file = fmemopen(text, strlen(text), "r");
    struct config *config = NULL;
    struct refusal why;
    fault_arm(allocation_fault, call, lasts);
    int result = config_read(file, "config", &config, &why);
    bool struck = fault_disarm(allocation_fault);
    if (result == 0)
        check_config(config);
    else if (result != -ENOMEM || config || !struck)
        fail_msg("allocation %d failed: %s", (int)call, why.sentence);
    config_free(config);
    return struck;
}

static void the_configuration(void **state)
{
    uint64_t call = 1;
    while (attempt_config(call, false) && attempt_config(call, true))
        call++;
    print_message("%d allocations\n", (int)call - 1);
    assert_true(call > 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(history),
        FIXTURE_TEST(usage),
        cmocka_unit_test(the_configuration),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
