/* Users' bytes made safe to print, times, and text built in memory. */
#include "fs/util/text.h"

#include <errno.h>
#include <locale.h>
#include <setjmp.h>
#include <stdarg.h>
#include <time.h>

#include <cmocka.h>

struct row {
    const char *given, *expected;
};

static void only_printable_characters_pass(void **state)
{
    static const struct row rows[] = {
        {"", ""},
        {"fan ~ 100%", "fan ~ 100%"},
        {"L\xc3\xbcr \xe2\x82\xac \xf0\x9f\x94\xa5", "L\xc3\xbcr \xe2\x82\xac \xf0\x9f\x94\xa5"},
        {"\n\r\t\x7f", "\\x0a\\x0d\\x09\\x7f"},
        {"\x1b[2J", "\\x1b[2J"},
        {"\xc2\x9b", "\\xc2\\x9b"},          /* a terminal's one-character escape */
        {"\xe2\x80\x8b", "\\xe2\\x80\\x8b"}, /* no width */
        {"\xe2\x80\x8f", "\\xe2\\x80\\x8f"}, /* right to left */
        {"\xe2\x80\xa8", "\\xe2\\x80\\xa8"}, /* line separator */
        {"\xc2\xa0", "\\xc2\\xa0"},          /* looks like a blank */
        {"\xc0\x8a", "\\xc0\\x8a"},          /* an overlong newline */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"}, /* a surrogate */
        {"x\xe2\x82", "x\\xe2\\x82"},
        {"\xfcx", "\\xfcx"},
    };
    char safe[64];
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_string_equal(ESCAPED(rows[i].given, safe), rows[i].expected);
}

static void what_does_not_fit_is_cut_between_characters(void **state)
{
    static const struct row rows[] = {
        {"\x01\x02\x03", "\\x01\\x02"},
        {"x\x01\x02", "x\\x01"},
        {"\xe2\x82\xac\xe2\x82\xac\xe2\x82\xac", "\xe2\x82\xac\xe2\x82\xac"},
    };
    char safe[9], tiny[1];
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_string_equal(ESCAPED(rows[i].given, safe), rows[i].expected);
        assert_string_equal(ESCAPED(rows[i].given, tiny), "");
    }
}

static void trimming_keeps_the_inside(void **state)
{
    static const struct row rows[] = {
        {"", ""}, {" \t\r\n", ""}, {"a", "a"}, {"\t a \t b \r\n", "a \t b"}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        AUTO_FREE char *copy = strdup(rows[i].given);
        assert_string_equal(text_trim(copy), rows[i].expected);
    }
}

static void only_a_whole_byte_order_mark_is_skipped(void **state)
{
    char whole[] = "\xef\xbb\xbfx", half[] = "\xef\xbb";
    assert_string_equal(text_skip_bom(whole), "x");
    assert_ptr_equal(text_skip_bom(half), half);
}

static void times_are_utc_in_any_zone(void **state)
{
    char text[TIME_TEXT_SIZE];
    setenv("TZ", "XXX-9", 1);
    tzset();
    assert_string_equal(format_time(SECOND - 1, text), "1970-01-01T00:00:00Z");
    assert_string_equal(format_time(INT64_C(2147483648) * SECOND, text), "2038-01-19T03:14:08Z");
}

static void text_grows_beyond_the_streams_buffer(void **state)
{
    struct text text;
    assert_int_equal(text_start(&text), 0);
    (void)fprintf(text.stream, "a%*s", 100000, "z");
    assert_int_equal(text_finish(&text, 0), 0);
    assert_int_equal(text.size, 100001);
    assert_string_equal(text.bytes + 99999, " z");
    free(text.bytes);
}

static void empty_text_is_a_string_and_failed_text_is_freed(void **state)
{
    struct text text;
    assert_int_equal(text_start(&text), 0);
    assert_int_equal(text_finish(&text, 0), 0);
    assert_string_equal(text.bytes, "");
    free(text.bytes);

    assert_int_equal(text_start(&text), 0);
    (void)fputs("half", text.stream);
    assert_int_equal(text_finish(&text, -ENODEV), -ENODEV);
    assert_null(text.bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_printable_characters_pass),
        cmocka_unit_test(what_does_not_fit_is_cut_between_characters),
        cmocka_unit_test(trimming_keeps_the_inside),
        cmocka_unit_test(only_a_whole_byte_order_mark_is_skipped),
        cmocka_unit_test(times_are_utc_in_any_zone),
        cmocka_unit_test(text_grows_beyond_the_streams_buffer),
        cmocka_unit_test(empty_text_is_a_string_and_failed_text_is_freed),
    };
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
