/* Gathering a commit's writes leaves SQLite's log as SQLite meant it. */
#include "alloc/store/frames.h"
#include "fixture.h"

/* The system's methods, but for the one that counts the log's writes and can fail them. */
static sqlite3_io_methods counting;
static const sqlite3_io_methods *of_system;
static int writes, failing_write;

static int count_write(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    return ++writes == failing_write ? SQLITE_FULL : of_system->xWrite(file, bytes, size, offset);
}

static void execute(sqlite3 *database, const char *format, int number)
{
    char *sql = sqlite3_mprintf(format, number);
    assert_int_equal(sqlite3_exec(database, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_free(sql);
}

static sqlite3_file *log_of(sqlite3 *database)
{
    sqlite3_file *log = NULL;
    sqlite3_file_control(database, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    return log;
}

static sqlite3 *create(const struct fixture *host, int page_size)
{
    sqlite3 *database;
    (void)unlink(host->state_path);
    assert_int_equal(sqlite3_open(host->state_path, &database), SQLITE_OK);
    execute(database,
            "PRAGMA page_size=%d; PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
            "PRAGMA wal_autocheckpoint=0; CREATE TABLE rows (text); CREATE TABLE other (text)",
            page_size);
    of_system = log_of(database)->pMethods;
    counting = *of_system;
    counting.xWrite = count_write;
    log_of(database)->pMethods = &counting;
    failing_write = 0;
    return database;
}

static void begin_adding(sqlite3 *database, int rows)
{
    execute(database,
            "BEGIN; INSERT INTO other VALUES (1);"
            "WITH numbers (n) AS (SELECT 1 UNION SELECT n + 1 FROM numbers WHERE n < %d)"
            " INSERT INTO rows SELECT hex(randomblob(200)) FROM numbers",
            rows);
}

static int commit(sqlite3 *database)
{
    struct frames frames;
    writes = 0;
    frames_gather(&frames, log_of(database));
    int result = sqlite3_exec(database, "COMMIT", NULL, NULL, NULL);
    frames_done(&frames);
    assert_ptr_equal(log_of(database)->pMethods, &counting);
    return result;
}

/* Closes it as a crash would. The next connection then believes only the log's checksums. */
static void assert_recovers(const struct fixture *host, sqlite3 *database, int rows)
{
    sqlite3_db_config(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    assert_int_equal(sqlite3_close(database), SQLITE_OK);
    assert_int_equal(sqlite3_open(host->state_path, &database), SQLITE_OK);
    execute(database,
            "CREATE TEMP TABLE found (count CHECK (count = %d), verdict CHECK (verdict = 'ok'));"
            "INSERT INTO found SELECT (SELECT count(*) FROM rows), * FROM pragma_integrity_check",
            rows);
    assert_int_equal(sqlite3_close(database), SQLITE_OK);
}

static void a_small_commit_is_one_write(void **state)
{
    sqlite3 *database = create(*state, 1024);
    begin_adding(database, 5);
    assert_int_equal(commit(database), SQLITE_OK);
    assert_int_equal(writes, 1);
    assert_recovers(*state, database, 5);
}

static void commits_of_any_size_survive_with_any_page_size(void **state)
{
    for (int page_size = 512; page_size <= 65536; page_size *= 2) {
        sqlite3 *database = create(*state, page_size);
        int total = 0;
        for (int rows = 1; rows <= 60; total += rows++) {
            begin_adding(database, rows);
            assert_int_equal(commit(database), SQLITE_OK);
        }
        assert_recovers(*state, database, total);
    }
}

static void a_log_that_begins_anew_gets_its_header_first(void **state)
{
    sqlite3 *database = create(*state, 1024);
    execute(database, "PRAGMA wal_checkpoint(RESTART)", 0);
    begin_adding(database, 5);
    assert_int_equal(commit(database), SQLITE_OK);
    assert_int_equal(writes, 2);
    assert_recovers(*state, database, 5);
}

/* SQLite then goes back over the headers, after the last page. */
static void pages_that_were_written_before_the_commit_can_change(void **state)
{
    sqlite3 *database = create(*state, 1024);
    execute(database, "PRAGMA cache_size=%d", 10);
    begin_adding(database, 200);
    execute(database, "UPDATE rows SET text = lower(text)", 0);
    assert_int_equal(commit(database), SQLITE_OK);
    assert_recovers(*state, database, 200);
}

static void any_write_that_fails_fails_the_commit(void **state)
{
    sqlite3 *database = create(*state, 1024);
    for (failing_write = 1;; failing_write++) {
        begin_adding(database, 100);
        int result = commit(database);
        assert_int_equal(result, writes < failing_write ? SQLITE_OK : SQLITE_FULL);
        if (result == SQLITE_OK)
            break;
    }
    assert_true(writes > 2);
    assert_recovers(*state, database, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_small_commit_is_one_write),
        FIXTURE_TEST(commits_of_any_size_survive_with_any_page_size),
        FIXTURE_TEST(a_log_that_begins_anew_gets_its_header_first),
        FIXTURE_TEST(pages_that_were_written_before_the_commit_can_change),
        FIXTURE_TEST(any_write_that_fails_fails_the_commit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
