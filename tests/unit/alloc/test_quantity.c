/* Counts, fractions, sizes and times, as people type and read them. */
#include "request.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct spelling {
    const char *text;
    uint64_t value;
};

struct mistake {
    const char *text, *hint;
};

typedef int parser(const char *name, const char *text, uint64_t *value, struct refusal *why);
typedef const char *formatter(uint64_t value, char text[QUANTITY_TEXT_SIZE]);

static void check_accepted(parser *parse, const struct spelling *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct refusal why;
        uint64_t value = 77;
        if (parse("word", rows[i].text, &value, &why) != 0)
            fail_msg("'%s': %s", rows[i].text, why.sentence);
        assert_int_equal(value, rows[i].value);
    }
}

static void check_refused(parser *parse, const struct mistake *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct refusal why = {""};
        uint64_t value;
        if (parse("word", rows[i].text, &value, &why) != -EINVAL || !strstr(why.sentence, "word") ||
            !strstr(why.sentence, rows[i].hint))
            fail_msg("'%s' gave \"%s\"", rows[i].text, why.sentence);
    }
}

static void check_printed(formatter *format, const struct spelling *rows, size_t count)
{
    char text[QUANTITY_TEXT_SIZE];
    for (size_t i = 0; i < count; i++)
        assert_string_equal(format(rows[i].value, text), rows[i].text);
}

static int parse_slot_count(const char *name, const char *text, uint64_t *value,
                            struct refusal *why)
{
    return parse_count(name, text, 1, 256, value, why);
}

static int parse_time(const char *name, const char *text, uint64_t *value, struct refusal *why)
{
    return parse_duration(name, text, (int64_t *)value, why);
}

static const char *format_span(uint64_t value, char text[QUANTITY_TEXT_SIZE])
{
    return format_duration((int64_t)value, text);
}

static void counts_are_decimal_and_in_range(void **state)
{
    static const struct spelling good[] = {{"1", 1}, {"256", 256}, {"010", 10}};
    static const struct mistake bad[] = {
        {"0", "1 to 256"}, {"257", "'257'"}, {"", "''"},
        {"-1", "'-1'"},    {"2.0", "whole"}, {"0x10", "whole"},
        {"1e2", "whole"},  {"2 3", "whole"}, {"18446744073709551617", "1 to 256"},
    };
    check_accepted(parse_slot_count, good, COUNT_OF(good));
    check_refused(parse_slot_count, bad, COUNT_OF(bad));
}

static void fractions_are_exact(void **state)
{
    static const struct spelling good[] = {
        {"0", 0},           {"2", 2 * WHOLE_GPU},  {"0.1", 100000000},
        {".25", 250000000}, {"1.75", 1750000000},  {"0.000000001", 1},
        {"1.", WHOLE_GPU},  {"0.000000000001", 1}, {"0.5000000000000", 500000000},
    };
    static const struct mistake bad[] = {
        {"", "0.25"},     {".", "0.25"},   {"0,5", "0.25"},   {"1/4", "0.25"},  {"25%", "0.25"},
        {"-0.5", "0.25"}, {"nan", "0.25"}, {"1.2.3", "0.25"}, {"1e-1", "0.25"},
    };
    check_accepted(parse_billionths, good, COUNT_OF(good));
    check_refused(parse_billionths, bad, COUNT_OF(bad));
}

static void sizes_are_binary_in_every_spelling(void **state)
{
    static const struct spelling good[] = {
        {"24G", 24 * GIB},   {"24GB", 24 * GIB},    {"24GiB", 24 * GIB}, {"24gi", 24 * GIB},
        {"24 gb", 24 * GIB}, {"1.5G", 1536 * MIB},  {"512M", 512 * MIB}, {"3k", 3072},
        {"7B", 7},           {"1024T", GIB << 20U}, {"0.1K", 102},       {"0", 0},
    };
    static const struct mistake bad[] = {
        {"24", "24G or 24M"},
        {"1.5", "1.5G"},
        {"G", "24G"},
        {"", "24G"},
        {"24X", "'24X'"},
        {"1G512M", "24G"},
        {"-1G", "24G"},
        {"1,5G", "24G"},
        {"1025T", "at most"},
        {"17179869185G", "at most"},
        {"99999999999999999999999T", "at most"},
    };
    check_accepted(parse_size, good, COUNT_OF(good));
    check_refused(parse_size, bad, COUNT_OF(bad));
}

static void times_add_up_their_parts(void **state)
{
    static const struct spelling good[] = {
        {"90m", 90 * MINUTE},
        {"1h30m", 90 * MINUTE},
        {"1.5H", 90 * MINUTE},
        {"2d", 2 * DAY},
        {"1w", 7 * DAY},
        {"1 hour 30 mins", 90 * MINUTE},
        {"45sec", 45 * SECOND},
        {"1ms", MILLISECOND},
        {"0.0001s", MILLISECOND},
        {"0.1h", 6 * MINUTE},
        {"0", 0},
        {"36500d", 36500 * DAY},
    };
    static const struct mistake bad[] = {
        {"90", "90s, 90m or 90h"},
        {"1h30", "1h30m"},
        {"1:30:00", "1h30m"},
        {"2-00:00", "1h30m"},
        {"1month", "1h30m"},
        {"h", "1h30m"},
        {"", "1h30m"},
        {"-1h", "1h30m"},
        {"1,5h", "1h30m"},
        {"1hhhhhhhhhhhhhhhhhhhhhhhhh", "1h30m"},
        {"36500d1ms", "at most"},
        {"36500d99999999999999999999w", "at most"},
    };
    check_accepted(parse_time, good, COUNT_OF(good));
    check_refused(parse_time, bad, COUNT_OF(bad));
}

static void a_pid_is_positive_or_self(void **state)
{
    static const char *const bad[] = {"0", "-1", "", "2147483648", "4294967297", "myself"};
    struct refusal why;
    pid_t pid = 0;
    assert_int_equal(parse_pid("SELF", &pid, &why), 0);
    assert_int_equal(pid, PID_SELF);
    assert_int_equal(parse_pid("2147483647", &pid, &why), 0);
    assert_int_equal(pid, INT32_MAX);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(parse_pid(bad[i], &pid, &why), -EINVAL);
}

static void times_and_fractions_print_as_they_read_back(void **state)
{
    static const struct spelling times[] = {
        {"0s", 0},
        {"1h30m", 90 * MINUTE},
        {"14d1ms", 14 * DAY + MILLISECOND},
        {"36499d23h59m59s999ms", 36500 * DAY - MILLISECOND},
    };
    static const struct spelling fractions[] = {
        {"0", 0}, {"10", 10 * WHOLE_GPU}, {"0.25", 250000000}, {"0.000000001", 1}};
    check_printed(format_span, times, COUNT_OF(times));
    check_accepted(parse_time, times, COUNT_OF(times));
    check_printed(format_billionths, fractions, COUNT_OF(fractions));
    check_accepted(parse_billionths, fractions, COUNT_OF(fractions));
}

static void sizes_print_rounded(void **state)
{
    static const struct spelling sizes[] = {
        {"0M", 0},
        {"999M", 999 * MIB},
        {"1G", 1000 * MIB},
        {"1.5G", 1536 * MIB},
        {"64G", 65520 * MIB},
        {"23.9G", 24500 * MIB},
        {"1024G", 1024 * GIB},
    };
    check_printed(format_size, sizes, COUNT_OF(sizes));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_are_decimal_and_in_range),
        cmocka_unit_test(fractions_are_exact),
        cmocka_unit_test(sizes_are_binary_in_every_spelling),
        cmocka_unit_test(times_add_up_their_parts),
        cmocka_unit_test(a_pid_is_positive_or_self),
        cmocka_unit_test(times_and_fractions_print_as_they_read_back),
        cmocka_unit_test(sizes_print_rounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
