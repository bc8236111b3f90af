/* An allocator with a database of its own, made-up GPUs and a clock that the test moves.
 * Like the daemon, it runs what is due after every change. */
#pragma once

#include "alloc.h"

#include <setjmp.h>

#include <cmocka.h>

enum { FIXTURE_GPUS_MAX = 16, FIXTURE_ENDS_KEPT = 64 };

/* ADMIN is the only admin. Each user is in the group of the same number. */
enum { ADMIN = 0, ALICE = 1001, BOB = 1002, CAROL = 1003 };

/* The start of a configuration. */
#define FIFO "[gpufs]\norder = fifo\n"

struct fixture {
    struct alloc *alloc;
    struct moment now;
    char folder[64], state_path[96];

    /* Tests edit these; the allocator sees them at the next rescan, configure or start. */
    size_t device_count;
    struct device devices[FIXTURE_GPUS_MAX];
    bool unplugged[FIXTURE_GPUS_MAX];

    /* Of the last call. */
    struct outcome outcome;
    struct refusal why;
    int run_error;
    int disk_error;    /* of its last job for the disk that failed */
    bool was_unsynced; /* the last write was made, and then its sync failed */

    int prepare_error;      /* what the prepare hook returns */
    const char *refused_id; /* if set, only for the ids that contain it */
    unsigned open_prepares, abandons;
    struct effect observer; /* a test's own, from the next start on */

    unsigned boots;
    struct config *config;
    struct inventory *inventory;

    /* Private. */
    size_t end_count;
    struct {
        char id[SESSION_ID_SIZE];
        enum end_reason reason;
    } ends[FIXTURE_ENDS_KEPT];
    char description[GPU_LIST_SIZE + 16];
};

/* The test finds a fixture that has not started in `*state`. */
#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)
int fixture_setup(void **state);
int fixture_teardown(void **state);

/* Hardware. A card's unique id is "card-N" and its address is on bus N. */

struct device made_up_card(unsigned bus);
struct device made_up_partition(unsigned bus, unsigned partition, unsigned partitions);
/* The devices that are plugged in. The caller frees it. */
struct inventory *fixture_inventory(const struct fixture *fixture);

/* The allocator's life. These fail the test on an error. */

/* Adds `cards` whole cards to the devices and starts. Returns the fixture. */
struct fixture *fixture_start(void **state, unsigned cards, const char *config);
void fixture_configure(struct fixture *fixture, const char *config);
void fixture_rescan(struct fixture *fixture);
void fixture_stop(struct fixture *fixture);
/* Stops, and leaves the files as kill -9 would. */
void fixture_crash(struct fixture *fixture);
/* Both stop first if need be. `downtime` is negative for a wall clock that a reboot sets back. */
void fixture_restart(struct fixture *fixture, int64_t downtime);
void fixture_reboot(struct fixture *fixture, int64_t downtime);

/* Only alloc_open(), whose result it returns. */
int fixture_open(struct fixture *fixture);

/* The database, behind the allocator's back. */

/* Returns SQLite's extended result. */
int run_sql(const struct fixture *fixture, const char *sql);
/* Makes the state file the pinned one of that format version, as of this boot and this moment, and
 * adds its six GPUs to the devices. Tests run from the top of the source tree. */
void load_pinned_database(struct fixture *fixture, unsigned version);
/* Until allowed again, every change fails with EIO. */
void refuse_commits(const struct fixture *fixture);
void allow_commits(const struct fixture *fixture);

/* Time. Passing stops wherever something is due; a jump does not, like a suspended machine. */

void fixture_pass(struct fixture *fixture, int64_t duration);
void fixture_jump(struct fixture *fixture, int64_t duration);
void fixture_catch_up(struct fixture *fixture);
/* Just one, whether or not it is due. */
int fixture_run_disk_task(struct fixture *fixture);

/* Writes. Each returns what the allocator did; pid=N stands for a process that is running. */

struct asker fixture_asker(const struct fixture *fixture, uid_t uid, pid_t pid);
int ask(struct fixture *fixture, uid_t uid, const char *line);
int ask_as(struct fixture *fixture, struct identity who, const char *line);
int write_to_slot(struct fixture *fixture, uid_t uid, unsigned gpu, unsigned slot,
                  const char *line);
int release(struct fixture *fixture, uid_t uid, const char *id);
int cancel(struct fixture *fixture, uid_t uid, const char *pattern);
int renew(struct fixture *fixture, uid_t uid, const char *id, int64_t lease);
int rebind(struct fixture *fixture, uid_t uid, const char *id, pid_t pid);
int set_priority(struct fixture *fixture, uid_t uid, const char *id, enum priority priority);
/* A job of that user which runs for so long, and so leaves a run time and some use. */
void run_past_job(struct fixture *fixture, uid_t uid, const char *words, int64_t duration);
int undo_last(struct fixture *fixture);
/* A NULL reason resumes. */
int drain(struct fixture *fixture, unsigned gpu, const char *reason);
int forget(struct fixture *fixture, unsigned gpu);
void exit_process_of(struct fixture *fixture, const char *id);

/* Looking */

/* Fails the test if there is none. */
const struct session *session_named(const struct fixture *fixture, const char *id);
/* "queued", "active 0,1" or "expired 2" with its GPUs, "ended lease" with the reason, or "gone" if
 * no hook told of its end. Good until the next call. */
const char *describe(struct fixture *fixture, const char *id);
/* What a waiter waits for. Good as long as a description. */
const char *cause_of(struct fixture *fixture, const char *id);
/* From now, or NEVER if it is unknown. */
int64_t expected_wait(struct fixture *fixture, const char *id);
size_t position_of(struct fixture *fixture, const char *id);

#define assert_said(fixture, words) assert_non_null(strstr((fixture)->why.sentence, words))
#define assert_ok(result) assert_int_equal(result, 0)
#define assert_refused(result, error) assert_int_equal(-(result), error)
#define assert_session(fixture, id, description)                                                   \
    assert_string_equal(describe(fixture, id), description)
#define assert_gpu_state(fixture, number, state)                                                   \
    assert_string_equal(                                                                           \
        gpu_state_name(host_gpu_state(alloc_host((fixture)->alloc),                                \
                                      alloc_host((fixture)->alloc)->gpus[number])),                \
        state)
