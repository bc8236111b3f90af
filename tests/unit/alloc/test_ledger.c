/* What is booked for past use, to whom and in which month. */
#include "fixture.h"

#include <time.h>

enum { ROWS_MAX = 8 };

static int64_t utc(int year, int month, int day, int hour)
{
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day, .tm_hour = hour};
    return timegm(&date) * SECOND;
}

/* `expected` has "MONTH UID HOURS;" for each row. */
static void assert_usage(const struct fixture *host, const char *expected)
{
    AUTO_FREE struct monthly_use *rows = NULL;
    size_t count;
    char text[256] = "";
    assert_ok(alloc_usage(host->state_path, host->now, &rows, &count));
    for (size_t i = 0; i < count; i++)
        (void)snprintf(text + strlen(text), sizeof(text) - strlen(text), "%d %u %g;", rows[i].month,
                       rows[i].uid, rows[i].gpu_seconds / 3600);
    assert_string_equal(text, expected);
}

struct page {
    size_t count;
    struct past_session rows[ROWS_MAX];
};

static int add_row(void *context, void *row)
{
    struct page *page = context;
    page->rows[page->count++] = *(struct past_session *)row;
    return 0;
}

static struct page history_after(const struct fixture *host, uint64_t *last, unsigned limit)
{
    struct page page = {0};
    assert_ok(alloc_history(host->state_path, *last, limit, add_row, &page));
    if (page.count > 0)
        *last = page.rows[page.count - 1].number;
    return page;
}

static struct page history(const struct fixture *host)
{
    return history_after(host, &(uint64_t){0}, ROWS_MAX);
}

static struct fixture *start_at(void **state, int64_t wall, unsigned cards, const char *config)
{
    struct fixture *host = *state;
    host->now.wall = wall;
    return fixture_start(state, cards, config);
}

static void use_is_split_over_a_new_year_and_a_leap_february(void **state)
{
    static const char expected[] = "202712 1001 4;202801 1001 1488;202802 1001 1392;202803 1001 6;";
    struct fixture *host = start_at(state, utc(2027, 12, 31, 22), 2, "");
    assert_ok(ask(host, ALICE, "job gpus=2"));
    fixture_jump(host, utc(2028, 3, 1, 3) - host->now.wall);
    assert_usage(host, expected);
    assert_ok(release(host, ALICE, "job"));
    fixture_restart(host, DAY);
    assert_usage(host, expected);
    assert_int_equal(history(host).rows[0].gpu_seconds, (4 + 1488 + 1392 + 6) * 3600);
}

static void live_and_ended_use_add_up_by_month_and_user(void **state)
{
    struct fixture *host = start_at(state, utc(2027, 4, 30, 22), 2, "");
    assert_ok(ask(host, BOB, "ended"));
    assert_ok(ask(host, BOB, "live"));
    fixture_pass(host, HOUR);
    assert_ok(release(host, BOB, "ended"));
    assert_ok(ask(host, ALICE, "later"));
    fixture_pass(host, HOUR);
    assert_usage(host, "202704 1001 1;202704 1002 3;");
    fixture_pass(host, HOUR);
    assert_usage(host, "202704 1001 1;202704 1002 3;202705 1001 1;202705 1002 1;");
}

static void shares_and_partitions_count_as_fractions(void **state)
{
    struct fixture *host = *state;
    host->devices[host->device_count++] = made_up_partition(9, 0, 8);
    host->devices[host->device_count++] = made_up_card(1);
    start_at(state, utc(2027, 5, 1, 0), 0, "[gpu 0000:01:00.0]\nslots = 4\n");
    assert_ok(write_to_slot(host, ALICE, 0, 0, "partition"));
    assert_ok(write_to_slot(host, BOB, 1, 0, "share"));
    fixture_pass(host, 8 * HOUR);
    assert_usage(host, "202705 1001 1;202705 1002 2;");
}

static void setting_the_date_bills_nobody(void **state)
{
    struct fixture *host = start_at(state, utc(2027, 5, 10, 0), 1, "");
    assert_ok(ask(host, ALICE, "job"));
    fixture_pass(host, HOUR);
    host->now.wall += 5 * DAY;
    assert_usage(host, "202705 1001 1;");
    host->now.wall -= 10 * DAY;
    assert_ok(release(host, ALICE, "job"));
    assert_usage(host, "202705 1001 1;");
}

static void a_refused_commit_books_nothing_twice(void **state)
{
    struct fixture *host = start_at(state, utc(2027, 5, 10, 0), 1, "");
    assert_ok(ask(host, ALICE, "job"));
    fixture_pass(host, HOUR);
    refuse_commits(host);
    assert_refused(release(host, ALICE, "job"), EIO);
    allow_commits(host);
    assert_int_equal(history(host).count, 0);
    assert_ok(release(host, ALICE, "job"));
    assert_usage(host, "202705 1001 1;");
    assert_int_equal(history(host).count, 1);
}

static void a_row_counts_from_the_grant_and_includes_slots_given_back(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    int64_t start = host->now.wall;
    assert_ok(ask(host, ALICE, "first lease=1h"));
    assert_ok(ask(host, BOB, "second gpus=2 wait lease=3h"));
    fixture_pass(host, 2 * HOUR);
    assert_ok(write_to_slot(host, BOB, 0, 0, "release second"));
    fixture_crash(host);
    fixture_restart(host, HOUR);
    fixture_pass(host, DAY);
    struct past_session row = history(host).rows[1];
    assert_string_equal(row.id, "second");
    assert_int_equal(row.uid, BOB);
    assert_string_equal(row.gpus, "1");
    assert_string_equal(row.reason, "lease");
    assert_int_equal(row.created, start);
    assert_int_equal(row.granted, start + HOUR);
    assert_int_equal(row.ended, start + 4 * HOUR);
    assert_int_equal(row.gpu_seconds, 4 * 3600);
}

static void a_session_that_a_reboot_ends_pays_for_no_downtime(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "bound pid=100"));
    fixture_pass(host, 5 * HOUR + 7 * MINUTE);
    fixture_crash(host);
    fixture_reboot(host, 3 * DAY);
    struct past_session row = history(host).rows[0];
    assert_string_equal(row.reason, "reboot");
    assert_in_range(row.gpu_seconds, 5 * 3600 - 3 * 60, 5 * 3600 + 7 * 60);
}

static void history_is_read_in_pages_in_the_order_of_ending(void **state)
{
    struct fixture *host = fixture_start(state, 3, "");
    uint64_t last = 0;
    assert_ok(ask(host, ALICE, "a lease=3h"));
    assert_ok(ask(host, ALICE, "b lease=1h"));
    assert_ok(ask(host, ALICE, "c lease=2h"));
    fixture_pass(host, DAY);
    struct page page = history_after(host, &last, 2);
    assert_int_equal(page.count, 2);
    assert_string_equal(page.rows[0].id, "b");
    assert_string_equal(page.rows[1].id, "c");
    assert_string_equal(history_after(host, &last, 2).rows[0].id, "a");
    assert_int_equal(history_after(host, &last, 2).count, 0);
}

static void history_forgets_its_oldest_rows_and_usage_does_not(void **state)
{
    struct fixture *host = start_at(state, utc(2027, 5, 10, 0), 2, "");
    char skip_ahead[96];
    assert_ok(ask(host, ALICE, "oldest lease=1h"));
    assert_ok(ask(host, ALICE, "kept lease=2h"));
    fixture_pass(host, DAY);
    (void)snprintf(skip_ahead, sizeof(skip_ahead),
                   "UPDATE history SET number = %d WHERE number = 2", HISTORY_MAX);
    assert_ok(run_sql(host, skip_ahead));
    assert_ok(ask(host, ALICE, "newest lease=1h"));
    fixture_pass(host, DAY);
    assert_int_equal(history(host).count, 2);
    assert_string_equal(history(host).rows[0].id, "kept");
    assert_usage(host, "202705 1001 4;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(use_is_split_over_a_new_year_and_a_leap_february),
        FIXTURE_TEST(live_and_ended_use_add_up_by_month_and_user),
        FIXTURE_TEST(shares_and_partitions_count_as_fractions),
        FIXTURE_TEST(setting_the_date_bills_nobody),
        FIXTURE_TEST(a_refused_commit_books_nothing_twice),
        FIXTURE_TEST(a_row_counts_from_the_grant_and_includes_slots_given_back),
        FIXTURE_TEST(a_session_that_a_reboot_ends_pays_for_no_downtime),
        FIXTURE_TEST(history_is_read_in_pages_in_the_order_of_ending),
        FIXTURE_TEST(history_forgets_its_oldest_rows_and_usage_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
