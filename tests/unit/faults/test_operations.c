/* Whichever allocation or disk call fails, an operation is whole or absent, in memory and in what
 * a crash or a power cut leaves. One whose sync fails is refused, and taken back if it can be. */
#include "probe.h"
#include "tests/faults/trial.h"

enum promise {
    DURABLE,   /* synced when it is answered */
    FINAL,     /* the same, and it cannot be taken back */
    DEFERRED,  /* synced within a second */
    AUTOMATIC, /* nobody is answered, and it is tried again by itself */
};

struct operation {
    struct fixture *host;
    int (*run)(struct fixture *host);
    enum promise promise;
    struct moment start;
    struct outcome outcome;
    struct image image;
    struct snapshot before, after, undone;
};

static void begin(const struct operation *operation)
{
    struct fixture *host = operation->host;
    disk_load(host->state_path, &operation->image);
    host->was_unsynced = false;
    host->now = operation->start;
    host->outcome = operation->outcome;
    assert_ok(fixture_open(host));
    assert_ok(alloc_configure(host->alloc, host->inventory, host->config, host->now, &host->why));
    assert_ok(fixture_run_disk_task(host));
}

static const struct snapshot *closest(const struct operation *operation, const struct snapshot *to)
{
    return snapshot_equal(to, &operation->undone) ? &operation->undone : &operation->after;
}

/* The refusal has promised nothing, so a power cut may leave any of the states that there were. */
static void check_unsynced(const struct trial *trial, const struct operation *operation,
                           const struct snapshot *memory)
{
    struct fixture *host = operation->host;
    /* While every call fails, it cannot be taken back yet. */
    expect_state(trial, "in memory", memory, &operation->undone,
                 trial->lasts ? &operation->after : NULL);
    expect_after(trial, host, CRASH, memory, NULL);
    for (enum calamity cut = POWER_CUT; cut < CALAMITY_COUNT; cut++) {
        struct snapshot found = snapshot_after(trial, host, cut);
        expect_state(trial, "after a power cut", &found, &operation->before,
                     closest(operation, &found));
    }

    fixture_pass(host, 2 * SECOND);
    assert_ok(host->run_error);
    struct snapshot later = snapshot_of_memory(host->alloc);
    if (!trial->lasts || host->outcome.effect == DID_CREATE)
        assert_string_equal(later.outline, operation->undone.outline);
    expect_after(trial, host, POWER_CUT, &later, NULL);
}

static void check_files(const struct trial *trial, const struct operation *operation,
                        const struct snapshot *memory, int result)
{
    const struct snapshot *before = &operation->before, *after = &operation->after;
    /* While every call fails, a commit that was refused cannot be taken off the disk either. */
    bool may_linger = trial->lasts && trial->fault == disk_fault && result != 0;
    expect_after(trial, operation->host, CRASH, memory, may_linger ? after : NULL);
    if (trial->fault != disk_fault)
        return;
    bool is_promised = result == 0 && operation->promise <= FINAL;
    for (enum calamity cut = POWER_CUT; cut < CALAMITY_COUNT; cut++)
        expect_after(trial, operation->host, cut, after, is_promised ? NULL : before);
}

static void check_recovery(const struct trial *trial, const struct operation *operation, int result)
{
    struct fixture *host = operation->host;
    /* One second to try again, and one to sync. */
    fixture_pass(host, result != 0 && operation->promise == AUTOMATIC ? 2 * SECOND : SECOND);
    assert_ok(host->run_error);
    struct snapshot memory = snapshot_of_memory(host->alloc);
    if (trial->fault == disk_fault) {
        expect_after(trial, host, CRASH, &memory, NULL);
        expect_after(trial, host, POWER_CUT, &memory, NULL);
    }
    if (result != 0 && operation->promise != AUTOMATIC) {
        assert_ok(operation->run(host));
        memory = snapshot_of_memory(host->alloc);
    }
    assert_string_equal(memory.outline, operation->after.outline);
}

static bool attempt(const struct trial *trial, void *context)
{
    const struct operation *operation = context;
    struct fixture *host = operation->host;
    begin(operation);
    fault_arm(trial->fault, trial->call, trial->lasts);
    int result = operation->run(host);
    bool struck = fault_disarm(trial->fault);

    expect_reported(trial, result, &host->why);
    struct snapshot memory = snapshot_of_memory(host->alloc);
    if (host->was_unsynced) {
        assert_int_equal(result, trial->error);
        check_unsynced(trial, operation, &memory);
        fixture_stop(host);
        return struck;
    }
    expect_state(trial, "in memory", &memory, result ? &operation->before : &operation->after,
                 result && operation->promise == AUTOMATIC ? &operation->after : NULL);
    check_files(trial, operation, &memory, result);
    check_recovery(trial, operation, result);
    fixture_stop(host);
    return struck;
}

static void try_operation(struct fixture *host, int (*run)(struct fixture *), enum promise promise)
{
    static struct operation operation;
    operation = (struct operation){
        .host = host, .run = run, .promise = promise, .start = host->now, .outcome = host->outcome};
    fixture_stop(host);
    image_read(&operation.image, host->state_path);
    begin(&operation);
    operation.before = snapshot_of_memory(host->alloc);
    assert_ok(run(host));
    operation.after = snapshot_of_memory(host->alloc);
    if (promise == DURABLE)
        assert_ok(undo_last(host));
    operation.undone = snapshot_of_memory(host->alloc);
    fixture_stop(host);
    assert_false(snapshot_equal(&operation.before, &operation.after));
    try_every_fault(attempt, &operation);
}

static int catch_up(struct fixture *host, int64_t after)
{
    fixture_jump(host, after);
    return host->run_error;
}

static int end_process(struct fixture *host)
{
    exit_process_of(host, "bound");
    return host->run_error;
}

static struct inventory *grown_inventory;

static int find_new_gpus(struct fixture *host)
{
    return alloc_configure(host->alloc, grown_inventory, host->config, host->now, &host->why);
}

static void plug_in_gpus(struct fixture *host)
{
    host->devices[host->device_count++] = made_up_card(10);
    host->devices[host->device_count++] = made_up_card(11);
    grown_inventory = fixture_inventory(host);
}

static void resume_without_serving(struct fixture *host)
{
    assert_ok(alloc_drain(host->alloc, 3, NULL, host->now, &host->why));
}

static int note_sigterm(struct fixture *host)
{
    uint64_t key = session_named(host, "bound")->key;
    return alloc_note_sigterm(host->alloc, key, host->now.boot + MINUTE, host->now, &host->why);
}

/* name, promise, what comes first, the operation */
#define OPERATIONS(X)                                                                              \
    X(configure, DEFERRED, plug_in_gpus(host), find_new_gpus(host))                                \
    X(request, DURABLE, , ask(host, CAROL, "new on=4 lease=1h"))                                   \
    X(bound_request, DEFERRED, , ask(host, CAROL, "new on=4 pid=8"))                               \
    X(join_the_queue, DURABLE, , ask(host, CAROL, "new gpus=2 wait"))                              \
    X(grant_from_the_queue, AUTOMATIC, resume_without_serving(host), catch_up(host, 0))            \
    X(reserve, DURABLE, , ask(host, CAROL, "new on=4 start=+1h lease=1h"))                         \
    X(begin_a_reservation, AUTOMATIC, assert_ok(ask(host, CAROL, "new on=0 start=+1m lease=1h")),  \
      catch_up(host, MINUTE))                                                                      \
    X(request_inside, DURABLE, , ask(host, ALICE, "new in=plain slots=1"))                         \
    X(set_a_priority, FINAL, , set_priority(host, BOB, "waiter", PRIORITY_LOW))                    \
    X(first_slot, DURABLE, , write_to_slot(host, CAROL, 4, 0, "new"))                              \
    X(further_slot, DURABLE, , write_to_slot(host, ALICE, 4, 0, "plain lease=1h"))                 \
    X(release_a_slot, FINAL, , write_to_slot(host, ALICE, 0, 1, "release plain"))                  \
    X(release_a_session, FINAL, , release(host, ALICE, "plain"))                                   \
    X(release_a_bound_session, DEFERRED, , release(host, ALICE, "bound"))                          \
    X(leave_the_queue, FINAL, , release(host, BOB, "waiter"))                                      \
    X(renew_a_lease, DURABLE, , renew(host, ALICE, "leased", DAY))                                 \
    X(bind_a_process, DURABLE, , rebind(host, ALICE, "plain", 8))                                  \
    X(unbind_a_process, DURABLE, , rebind(host, ALICE, "bound", 0))                                \
    X(undo_a_claim, FINAL, assert_ok(write_to_slot(host, ALICE, 4, 0, "plain")), undo_last(host))  \
    X(drain_a_gpu, FINAL, , drain(host, 0, "noisy"))                                               \
    X(forget_a_gpu, FINAL, , forget(host, 5))                                                      \
    X(exit_of_a_process, AUTOMATIC, , end_process(host))                                           \
    X(note_a_sigterm, DEFERRED, assert_ok(cancel(host, ALICE, "bound")), note_sigterm(host))       \
    X(end_of_a_lease, AUTOMATIC, , catch_up(host, 5 * MINUTE))

#define DEFINE_TEST(name, promise, first, operation)                                               \
    static int run_##name(struct fixture *host)                                                    \
    {                                                                                              \
        return operation;                                                                          \
    }                                                                                              \
    static void name(void **state)                                                                 \
    {                                                                                              \
        struct fixture *host = start_busy_host(state);                                             \
        first;                                                                                     \
        try_operation(host, run_##name, promise);                                                  \
    }
#define LIST_TEST(name, ...) FIXTURE_TEST(name),

OPERATIONS(DEFINE_TEST)

int main(void)
{
    const struct CMUnitTest tests[] = {OPERATIONS(LIST_TEST)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    inventory_free(grown_inventory);
    return failures;
}
