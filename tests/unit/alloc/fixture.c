#include "fixture.h"

#include "fs/config/file.h"
#include "probe.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/sendfile.h>

#define FIRST_WALL_TIME (20000 * DAY)
#define BOOT_TIME (20 * SECOND)

int fixture_setup(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof(*fixture));
    assert_non_null(fixture);
    /* Syncs cost nothing in memory. */
    (void)snprintf(fixture->folder, sizeof(fixture->folder), "%s/gpufs-test-XXXXXX",
                   access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
    assert_non_null(mkdtemp(fixture->folder));
    (void)snprintf(fixture->state_path, sizeof(fixture->state_path), "%s/state", fixture->folder);
    fixture->now = (struct moment){.boot = HOUR, .wall = FIRST_WALL_TIME};
    return 0;
}

int fixture_teardown(void **state)
{
    AUTO_FREE struct fixture *fixture = *state;
    fixture_stop(fixture);
    config_free(fixture->config);
    inventory_free(fixture->inventory);
    AUTO_CLOSEDIR DIR *folder = opendir(fixture->folder);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        (void)unlinkat(dirfd(folder), entry->d_name, 0);
    return rmdir(fixture->folder);
}

struct device made_up_card(unsigned bus)
{
    struct device device = {
        .model = "Model A", .memory = 64 * GIB, .partition = -1, .card_parts = 1, .card_whole = 1};
    (void)snprintf(device.card, sizeof(device.card), "card-%u", bus);
    (void)snprintf(device.id, sizeof(device.id), "card-%u", bus);
    (void)snprintf(device.pci, sizeof(device.pci), "0000:%02x:00.0", bus);
    return device;
}

struct device made_up_partition(unsigned bus, unsigned partition, unsigned partitions)
{
    struct device device = made_up_card(bus);
    (void)snprintf(device.id, sizeof(device.id), "card-%u-%uof%u", bus, partition, partitions);
    device.partition = (int)partition;
    device.card_whole = partitions;
    device.memory /= partitions;
    return device;
}

static int prepare(void *context, const struct session *current, struct session *next,
                   struct refusal *why)
{
    struct fixture *fixture = context;
    if (fixture->prepare_error && (!fixture->refused_id || strstr(next->id, fixture->refused_id)))
        return REFUSE(why, -fixture->prepare_error, "the hook refuses");
    fixture->open_prepares++;
    return 0;
}

static void abandon(void *context, const struct session *current, const struct session *next)
{
    struct fixture *fixture = context;
    fixture->open_prepares--;
    fixture->abandons++;
}

static void follow(void *context, const struct session *before, const struct session *session,
                   enum change_kind change)
{
    struct fixture *fixture = context;
    if (change == CHANGE_ENDED) {
        size_t at = fixture->end_count++ % FIXTURE_ENDS_KEPT;
        SET_TEXT(fixture->ends[at].id, session->id);
        fixture->ends[at].reason = session->end_reason;
    } else if (change < CHANGE_EXPIRED) {
        fixture->open_prepares--;
    }
}

int fixture_run_disk_task(struct fixture *fixture)
{
    struct refusal why;
    alloc_disk_begin(fixture->alloc, fixture->now);
    alloc_disk_work(fixture->alloc);
    int error = MIN(alloc_disk_finish(fixture->alloc, fixture->now, &why), 0);
    if (error) {
        fixture->disk_error = error;
        fixture->why = why;
    }
    return error;
}

void fixture_catch_up(struct fixture *fixture)
{
    struct alloc *alloc = fixture->alloc;
    struct refusal unused;
    fixture->run_error = fixture->disk_error = 0;
    for (int turns = 0;; turns++) {
        int error;
        assert_true(turns < 10000); /* the daemon would spin */
        if (alloc_next_due(alloc, fixture->now) <= fixture->now.boot && !alloc_awaits_disk(alloc))
            error = alloc_run(alloc, fixture->now, &unused);
        else if (alloc_disk_due(alloc) <= fixture->now.boot)
            error = fixture_run_disk_task(fixture);
        else
            break;
        fixture->run_error = fixture->run_error ? fixture->run_error : MIN(error, 0);
    }
    assert_int_equal(fixture->open_prepares, 0);
}

struct inventory *fixture_inventory(const struct fixture *fixture)
{
    size_t count = 0;
    for (size_t i = 0; i < fixture->device_count; i++)
        count += !fixture->unplugged[i];
    struct inventory *inventory;
    assert_ok(probe_simulate(count, &inventory));
    for (size_t i = 0, at = 0; i < fixture->device_count; i++)
        if (!fixture->unplugged[i])
            inventory->devices[at++] = fixture->devices[i];
    return inventory;
}

void fixture_rescan(struct fixture *fixture)
{
    struct inventory *former = fixture->inventory;
    fixture->inventory = fixture_inventory(fixture);
    assert_ok(alloc_configure(fixture->alloc, fixture->inventory, fixture->config, fixture->now,
                              &fixture->why));
    inventory_free(former);
    fixture_catch_up(fixture);
}

static void read_config(struct fixture *fixture, const char *text)
{
    AUTO_FCLOSE FILE *file = *text ? fmemopen((char *)text, strlen(text), "r") : NULL;
    if (config_read(file, "config", &fixture->config, &fixture->why) < 0)
        fail_msg("%s", fixture->why.sentence);
}

void fixture_configure(struct fixture *fixture, const char *config)
{
    struct config *former = fixture->config;
    read_config(fixture, config);
    fixture_rescan(fixture);
    config_free(former);
}

int fixture_open(struct fixture *fixture)
{
    char boot_id[BOOT_ID_SIZE];
    (void)snprintf(boot_id, sizeof(boot_id), "boot-%u", fixture->boots);
    struct alloc_setup setup = {fixture->state_path, boot_id, .simulated = true};
    struct alloc_hooks hooks = {
        .effects = {{fixture, prepare, abandon, follow}, fixture->observer}};
    int error = alloc_open(&setup, fixture->now, &fixture->alloc, &fixture->why);
    if (!error)
        alloc_set_hooks(fixture->alloc, &hooks);
    return error;
}

static void open_allocator(struct fixture *fixture)
{
    if (fixture_open(fixture) < 0)
        fail_msg("the state file %s", fixture->why.sentence);
    fixture_rescan(fixture);
}

struct fixture *fixture_start(void **state, unsigned cards, const char *config)
{
    struct fixture *fixture = *state;
    assert_in_range(fixture->device_count + cards, 0, FIXTURE_GPUS_MAX);
    for (; cards > 0; cards--, fixture->device_count++)
        fixture->devices[fixture->device_count] = made_up_card(fixture->device_count);
    read_config(fixture, config);
    open_allocator(fixture);
    return fixture;
}

void fixture_stop(struct fixture *fixture)
{
    alloc_close(fixture->alloc, fixture->now, false);
    fixture->alloc = NULL;
}

static void copy_file(int folder, const char *name, const char *copy_name)
{
    AUTO_CLOSE int from = openat(folder, name, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int to = openat(folder, copy_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    for (ssize_t copied; (copied = sendfile(to, from, NULL, GIB));)
        assert_true(copied > 0);
}

void fixture_crash(struct fixture *fixture)
{
    AUTO_CLOSE int folder = open(fixture->folder, O_DIRECTORY | O_CLOEXEC);
    copy_file(folder, "state", "copy");
    copy_file(folder, "state-wal", "copy-wal");
    fixture_stop(fixture);
    assert_ok(renameat(folder, "copy", folder, "state"));
    assert_ok(renameat(folder, "copy-wal", folder, "state-wal"));
}

int run_sql(const struct fixture *fixture, const char *sql)
{
    sqlite3 *database;
    assert_ok(sqlite3_open(fixture->state_path, &database));
    sqlite3_extended_result_codes(database, true);
    int result = sqlite3_exec(database, sql, NULL, NULL, NULL);
    assert_ok(sqlite3_close(database));
    return result;
}

static int take_moment(void *moment, int count, char **values, char **names)
{
    *(struct moment *)moment =
        (struct moment){strtoll(values[0], NULL, 10), strtoll(values[1], NULL, 10)};
    return 0;
}

void load_pinned_database(struct fixture *fixture, unsigned version)
{
    char path[64];
    (void)snprintf(path, sizeof(path), "tests/mount/restart/schemas/%u.sql", version);
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    AUTO_FREE char *sql = NULL;
    assert_true(file && getdelim(&sql, &(size_t){0}, '\0', file) > 0);
    assert_ok(run_sql(fixture, sql));
    sqlite3 *database;
    assert_ok(sqlite3_open(fixture->state_path, &database));
    assert_ok(sqlite3_exec(database,
                           "UPDATE host SET boot_id = 'boot-0';"
                           "SELECT boot_time, wall_time FROM host",
                           take_moment, &fixture->now, NULL));
    assert_ok(sqlite3_close(database));

    struct inventory *simulated;
    assert_ok(probe_simulate(6, &simulated));
    for (; fixture->device_count < simulated->count; fixture->device_count++)
        fixture->devices[fixture->device_count] = simulated->devices[fixture->device_count];
    inventory_free(simulated);
}

void refuse_commits(const struct fixture *fixture)
{
    assert_ok(run_sql(fixture, "CREATE TRIGGER refuse BEFORE INSERT ON host"
                               " BEGIN SELECT RAISE(ABORT, 'refused'); END"));
}

void allow_commits(const struct fixture *fixture)
{
    assert_ok(run_sql(fixture, "DROP TRIGGER refuse"));
}

static void move_clocks(struct fixture *fixture, int64_t duration)
{
    fixture->now.boot += duration;
    fixture->now.wall += duration;
}

void fixture_restart(struct fixture *fixture, int64_t downtime)
{
    fixture_stop(fixture);
    move_clocks(fixture, downtime);
    open_allocator(fixture);
}

void fixture_reboot(struct fixture *fixture, int64_t downtime)
{
    fixture_stop(fixture);
    fixture->now = (struct moment){.boot = BOOT_TIME, .wall = fixture->now.wall + downtime};
    fixture->boots++;
    open_allocator(fixture);
}

void fixture_jump(struct fixture *fixture, int64_t duration)
{
    move_clocks(fixture, duration);
    fixture_catch_up(fixture);
}

void fixture_pass(struct fixture *fixture, int64_t duration)
{
    for (int64_t end = fixture->now.boot + duration; fixture->now.boot < end;)
        fixture_jump(fixture, MAX(MIN(MIN(alloc_next_due(fixture->alloc, fixture->now),
                                          alloc_disk_due(fixture->alloc)),
                                      end) -
                                      fixture->now.boot,
                                  1));
}

struct asker fixture_asker(const struct fixture *fixture, uid_t uid, pid_t pid)
{
    static gid_t group;
    group = uid;
    return (struct asker){
        .who = {.uid = uid, .admin = uid == ADMIN, .group_count = 1, .groups = &group},
        .process = {.pid = pid, .start_time = (uint64_t)pid},
        .now = fixture->now};
}

/* Does what the daemon does after a written line: returns whether to try that again. */
static bool settle(struct fixture *fixture, int *result, uint64_t former_owed, bool can_be_undone)
{
    const struct host *host = alloc_host(fixture->alloc);
    uint64_t owed = host->owed;
    struct refusal unused;
    fixture_catch_up(fixture);
    fixture->was_unsynced = owed != former_owed && host->synced < owed;
    if (fixture->disk_error && (fixture->was_unsynced || *result == -EINPROGRESS))
        *result = fixture->disk_error;
    if (fixture->was_unsynced && can_be_undone) {
        (void)alloc_undo(fixture->alloc, &fixture->outcome, fixture->now, &unused);
        fixture_catch_up(fixture);
    }
    return *result == -EINPROGRESS;
}

#define WRITE(fixture, can_be_undone, call)                                                        \
    ({                                                                                             \
        int result;                                                                                \
        uint64_t owed;                                                                             \
        do {                                                                                       \
            owed = alloc_host((fixture)->alloc)->owed;                                             \
            result = call;                                                                         \
        } while (settle(fixture, &result, owed, can_be_undone));                                   \
        result;                                                                                    \
    })

static struct request parsed(const char *line, typeof(request_parse) *parse)
{
    char text[REQUEST_TEXT_SIZE];
    struct request request;
    struct refusal why;
    SET_TEXT(text, line);
    if (parse(text, &request, &why) < 0)
        fail_msg("%s: %s", line, why.sentence);
    return request;
}

int ask_as(struct fixture *fixture, struct identity who, const char *line)
{
    struct request request = parsed(line, request_parse);
    struct asker asker = fixture_asker(fixture, who.uid, request.pid);
    asker.who = who;
    return WRITE(fixture, true,
                 alloc_request(fixture->alloc, &asker, &request, &fixture->outcome, &fixture->why));
}

int ask(struct fixture *fixture, uid_t uid, const char *line)
{
    return ask_as(fixture, fixture_asker(fixture, uid, 0).who, line);
}

int write_to_slot(struct fixture *fixture, uid_t uid, unsigned gpu, unsigned slot, const char *line)
{
    struct request request = parsed(line, request_parse_slot);
    struct asker asker = fixture_asker(fixture, uid, request.pid);
    if (request.release)
        return WRITE(
            fixture, false,
            alloc_release_slot(fixture->alloc, &asker, request.id, gpu, slot, &fixture->why));
    return WRITE(fixture, true,
                 alloc_claim_slot(fixture->alloc, &asker, &request, gpu, slot, &fixture->outcome,
                                  &fixture->why));
}

int release(struct fixture *fixture, uid_t uid, const char *id)
{
    struct asker asker = fixture_asker(fixture, uid, 0);
    return WRITE(fixture, false, alloc_release(fixture->alloc, &asker, id, &fixture->why));
}

int cancel(struct fixture *fixture, uid_t uid, const char *pattern)
{
    return WRITE(
        fixture, false,
        alloc_cancel(fixture->alloc, pattern, uid, END_CANCELLED, fixture->now, &fixture->why));
}

int renew(struct fixture *fixture, uid_t uid, const char *id, int64_t lease)
{
    struct asker asker = fixture_asker(fixture, uid, 0);
    return WRITE(fixture, true,
                 alloc_renew(fixture->alloc, &asker, session_named(fixture, id)->key, lease,
                             &fixture->outcome, &fixture->why));
}

int rebind(struct fixture *fixture, uid_t uid, const char *id, pid_t pid)
{
    struct asker asker = fixture_asker(fixture, uid, pid);
    return WRITE(fixture, true,
                 alloc_rebind(fixture->alloc, &asker, session_named(fixture, id)->key,
                              &fixture->outcome, &fixture->why));
}

int set_priority(struct fixture *fixture, uid_t uid, const char *id, enum priority priority)
{
    struct asker asker = fixture_asker(fixture, uid, 0);
    return WRITE(fixture, false,
                 alloc_set_priority(fixture->alloc, &asker, session_named(fixture, id)->key,
                                    priority, &fixture->why));
}

void run_past_job(struct fixture *fixture, uid_t uid, const char *words, int64_t duration)
{
    char line[128];
    (void)snprintf(line, sizeof(line), "past %s", words);
    assert_ok(ask(fixture, uid, line));
    fixture_pass(fixture, duration);
    assert_ok(release(fixture, uid, "past"));
}

int undo_last(struct fixture *fixture)
{
    return WRITE(fixture, false,
                 alloc_undo(fixture->alloc, &fixture->outcome, fixture->now, &fixture->why));
}

int drain(struct fixture *fixture, unsigned gpu, const char *reason)
{
    return WRITE(fixture, false,
                 alloc_drain(fixture->alloc, gpu, reason, fixture->now, &fixture->why));
}

int forget(struct fixture *fixture, unsigned gpu)
{
    return WRITE(fixture, false, alloc_forget(fixture->alloc, gpu, fixture->now, &fixture->why));
}

void exit_process_of(struct fixture *fixture, const char *id)
{
    alloc_job_ended(fixture->alloc, session_named(fixture, id)->key);
    fixture_catch_up(fixture);
}

const struct session *session_named(const struct fixture *fixture, const char *id)
{
    const struct session *session = host_session_named(alloc_host(fixture->alloc), id);
    if (!session) {
        fail_msg("there is no session %s", id);
        abort(); /* not reached, but cmocka does not declare that */
    }
    return session;
}

static enum end_reason last_end_of(const struct fixture *fixture, const char *id)
{
    for (size_t age = 1; age <= MIN(fixture->end_count, FIXTURE_ENDS_KEPT); age++) {
        size_t at = (fixture->end_count - age) % FIXTURE_ENDS_KEPT;
        if (strcmp(fixture->ends[at].id, id) == 0)
            return fixture->ends[at].reason;
    }
    return END_NONE;
}

const char *describe(struct fixture *fixture, const char *id)
{
    const struct session *session = host_session_named(alloc_host(fixture->alloc), id);
    enum end_reason reason = last_end_of(fixture, id);
    char gpus[GPU_LIST_SIZE];
    if (!session && !reason)
        return "gone";
    if (session && session_is_pending(session) && session->claim_count == 0)
        return session_state_name(session->state);
    (void)snprintf(fixture->description, sizeof(fixture->description), "%s %s",
                   session ? session_state_name(session->state) : "ended",
                   session ? gpu_set_format(session_gpus(session), ',', gpus)
                           : end_reason_name(reason));
    return fixture->description;
}

const char *cause_of(struct fixture *fixture, const char *id)
{
    return waiter_waits_for(alloc_host(fixture->alloc), session_named(fixture, id)->waiter,
                            fixture->description);
}

int64_t expected_wait(struct fixture *fixture, const char *id)
{
    int64_t start =
        forecast_start(alloc_forecast(fixture->alloc, fixture->now), session_named(fixture, id));
    return start ? start - fixture->now.wall : NEVER;
}

size_t position_of(struct fixture *fixture, const char *id)
{
    return forecast_position(alloc_host(fixture->alloc),
                             alloc_forecast(fixture->alloc, fixture->now),
                             session_named(fixture, id)->waiter);
}
