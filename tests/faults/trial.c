#include "trial.h"

#include <inttypes.h>
#include <sqlite3.h>

#define TRIAL_FORMAT "%s %" PRIu64 " failed %s: "
#define TRIAL_WORDS(trial) (trial)->kind, (trial)->call, (trial)->lasts ? "and all after" : "once"

/* A short quarantine still spans several trials, and saves a third of their time. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "quarantine_size_mb=4";
}

static unsigned open_descriptors(void)
{
    unsigned count = 0;
    AUTO_CLOSEDIR DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        count++;
    return count;
}

void try_every_fault(attempt_fn *attempt, void *context)
{
    struct trial trials[] = {
        {"allocation", allocation_fault, .lasts = false, .error = -ENOMEM},
        {"allocation", allocation_fault, .lasts = true, .error = -ENOMEM},
        {"disk call", disk_fault, .lasts = false, .error = -EIO},
        {"disk call", disk_fault, .lasts = true, .error = -EIO},
    };
    /* Most allocations are SQLite's, and trying each of them takes minutes. */
    const char *text = getenv("GPUFS_FAULT_STRIDE");
    uint64_t stride = MAX(text ? strtoull(text, NULL, 10) : 1, 1);
    unsigned descriptors = open_descriptors();
    for (struct trial *trial = trials; trial < trials + COUNT_OF(trials); trial++) {
        for (trial->call = 1; attempt(trial, context);)
            trial->call += trial->fault == allocation_fault ? stride : 1;
        assert_true(trial->call > 1);
        if (trial->lasts)
            print_message("%" PRIu64 " %ss\n", trial->call - 1, trial->kind);
    }
    assert_int_equal(sqlite3_memory_used(), 0);
    assert_int_equal(open_descriptors(), descriptors);
}

void expect_state(const struct trial *trial, const char *what, const struct snapshot *found,
                  const struct snapshot *one, const struct snapshot *other)
{
    if (snapshot_equal(found, one) || (other && snapshot_equal(found, other)))
        return;
    (void)fprintf(stderr, "found:%s%s\nexpected:%s%s", found->outline, found->exact, one->outline,
                  one->exact);
    fail_msg(TRIAL_FORMAT "the wrong state %s", TRIAL_WORDS(trial), what);
}

void expect_reported(const struct trial *trial, int result, const struct refusal *why)
{
    if (result != 0 && result != trial->error)
        fail_msg(TRIAL_FORMAT "%s: %s", TRIAL_WORDS(trial), strerror(-result), why->sentence);
}

struct snapshot snapshot_after(const struct trial *trial, const struct fixture *fixture,
                               enum calamity calamity)
{
    static struct image left;
    if (calamity == POWER_CUT)
        image_copy(&left, disk_synced());
    else
        image_read(&left, fixture->state_path);
    if (calamity == TORN_POWER_CUT)
        image_tear(&left, disk_synced(), (unsigned)trial->call);
    return snapshot_of_image(fixture, &left);
}

void expect_after(const struct trial *trial, const struct fixture *fixture, enum calamity calamity,
                  const struct snapshot *one, const struct snapshot *other)
{
    static const char *const names[] = {"after a crash", "after a power cut",
                                        "after a power cut that kept some unsynced sectors"};
    struct snapshot found = snapshot_after(trial, fixture, calamity);
    expect_state(trial, names[calamity], &found, one, other);
}

struct fixture *start_busy_host(void **state)
{
    struct fixture *host = fixture_start(state, 6, "[gpufs]\nslots = 2");
    assert_ok(ask(host, CAROL, "past gpus=2"));
    fixture_pass(host, HOUR);
    assert_ok(release(host, CAROL, "past"));
    assert_ok(ask(host, ALICE, "plain on=0"));
    assert_ok(ask(host, ALICE, "bound on=1 pid=7"));
    assert_ok(ask(host, ALICE, "leased on=2 lease=6m"));
    assert_ok(drain(host, 3, "fan"));
    assert_ok(ask(host, BOB, "waiter on=3 lease=1h wait=9m"));
    host->unplugged[5] = true;
    fixture_rescan(host);
    fixture_pass(host, MINUTE);
    return host;
}
