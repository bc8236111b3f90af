/* How the writes to one descriptor become lines. */
#include "fs/vfs/lines.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* In place of a write. */
#define CLOSE "(close)"
#define PAUSE "(pause)"
#define REWIND "(rewind)"

/* The trace has [LINE] for each line taken, U for an undo, and + or - for each write's result. */
struct descriptor {
    bool takes_lists, gets_blocks;
    enum line_state state;
    struct line_memory memory;
    int64_t now;
    bool is_rewound;
    char trace[4 * LINE_SIZE_LIMIT];
};

struct row {
    const char *writes[6];
    const char *trace;
};

static void note(struct descriptor *descriptor, const char *text)
{
    size_t used = strlen(descriptor->trace);
    (void)snprintf(descriptor->trace + used, sizeof(descriptor->trace) - used, "%s", text);
}

/* "busy" is refused, and "job" may be the start of a longer id. */
static int take_lines(struct descriptor *descriptor, struct lines *lines, bool may_hold)
{
    struct refusal why;
    char line[LINE_SIZE_LIMIT];
    int result;
    if (lines->must_undo || lines->is_blank) {
        note(descriptor, lines->must_undo ? "U" : "[]");
        return -EINVAL;
    }
    for (; (result = lines_peek(lines, line, &why)) > 0; lines_advance(lines)) {
        if (may_hold && lines_may_hold(lines) && strcmp(line, "job") == 0) {
            lines_hold(lines);
            return 0;
        }
        note(descriptor, "[");
        note(descriptor, line);
        note(descriptor, "]");
        if (strcmp(line, "busy") == 0)
            return -EBUSY;
    }
    return result;
}

static int write_bytes(struct descriptor *descriptor, const char *data, size_t size)
{
    struct chunk chunk = {data,
                          size,
                          ++descriptor->now,
                          data && descriptor->takes_lists,
                          descriptor->is_rewound,
                          .is_block = data && descriptor->gets_blocks};
    struct lines lines;
    struct refusal why;
    int error = lines_begin(&lines, descriptor->state, &descriptor->memory, &chunk, &why);
    if (!error)
        error = take_lines(descriptor, &lines, chunk.may_be_list);
    descriptor->state = lines_end(&lines, &descriptor->memory, &chunk, error != 0);
    descriptor->is_rewound = false;
    note(descriptor, error ? "-" : "+");
    return error;
}

static int close_file(struct descriptor *descriptor)
{
    return descriptor->state == LINE_HELD ? write_bytes(descriptor, NULL, 0) : 0;
}

static void check(const struct row *rows, size_t count, bool takes_lists, bool gets_blocks)
{
    for (size_t i = 0; i < count; i++) {
        struct descriptor descriptor = {takes_lists, .gets_blocks = gets_blocks};
        for (const char *const *text = rows[i].writes; *text; text++) {
            if (strcmp(*text, CLOSE) == 0)
                close_file(&descriptor);
            else if (strcmp(*text, PAUSE) == 0)
                descriptor.now += SECOND;
            else if (strcmp(*text, REWIND) == 0)
                descriptor.is_rewound = true;
            else
                write_bytes(&descriptor, *text, strlen(*text));
        }
        assert_string_equal(descriptor.trace, rows[i].trace);
        assert_null(descriptor.memory.held);
    }
}

static void check_every_file(const struct row *rows, size_t count)
{
    check(rows, count, false, false);
    check(rows, count, true, false);
}

static void lines_are_trimmed_and_taken_up_to_the_first_refusal(void **state)
{
    static const struct row rows[] = {
        {{" \ta  b \r\n"}, "[a  b]+"},  {{"\xef\xbb\xbfj\r\n"}, "[j]+"},
        {{"\na\n \r\nb\n"}, "[a][b]+"}, {{"a\nbusy\nc\n", "d\n"}, "[a][busy]-[d]+"},
        {{"a\n", " b\n"}, "[a]+[b]+"},  {{"a\n", "busy"}, "[a]+[busy]-"},
    };
    check_every_file(rows, COUNT_OF(rows));
}

static void a_blank_write_is_refused_unless_it_ends_a_line(void **state)
{
    static const struct row rows[] = {
        {{"\n"}, "[]-"},
        {{" \r\n\n"}, "[]-"},
        {{"a\n", "\n"}, "[a]+[]-"},
        {{"a", "\n", "\n"}, "[a]++[]-"},
        {{"a", " \r\n"}, "[a]++"},
        {{"a", "\r", "\n"}, "[a]+++"},
        {{"a", "\nb\n"}, "[a]+[b]+"},
    };
    check_every_file(rows, COUNT_OF(rows));
}

static void a_continued_line_is_undone_and_refused_to_its_end(void **state)
{
    static const struct row rows[] = {
        {{"a", " gpus=2\n", "b\n"}, "[a]+U-[b]+"},
        {{"a", " ", "wait", "\n"}, "[a]+U---"},
        {{"a", "\twait", "\n", "b\n"}, "[a]+U--[b]+"},
        {{"a ", "gpus=2\n"}, "[a]+U-"},
        {{"a", "12", "\n"}, "[a]+U--"},
        {{"b gpus=1", "6\n"}, "[b gpus=1]+U-"},

        {{"a", PAUSE, " wait"}, "[a]+U-"},
        {{"busy", "12\n"}, "[busy]-U-"},
        {{"a\nb", "1\n"}, "[a][b]+U-"},
    };
    check_every_file(rows, COUNT_OF(rows));
}

static void a_writer_without_newlines_can_still_write_line_after_line(void **state)
{
    static const struct row rows[] = {
        {{"1h", PAUSE, "1h"}, "[1h]+[1h]+"},
        {{"a", PAUSE, "b\n"}, "[a]+[b]+"},
        {{"a", REWIND, "b"}, "[a]+[b]+"},
        {{"busy", "b"}, "[busy]-[b]+"},
    };
    check_every_file(rows, COUNT_OF(rows));
}

static void the_end_of_a_list_waits_for_its_rest(void **state)
{
    static const struct row rows[] = {
        {{"a\nb", "1\n"}, "[a]+[b1]+"},
        {{"a\nb", PAUSE, "1", CLOSE}, "[a]++[b1]+"},
        {{"a\nb", "1\n", "c", "2\n"}, "[a]+[b1]++[c2]+"},
        {{"a\nbusy", CLOSE}, "[a]+[busy]-"},
        {{"busy\nb", "1\nc\n", "d\n"}, "[busy]--[d]+"},
    };
    check(rows, COUNT_OF(rows), true, true);
}

static void a_line_that_is_held_by_its_file_waits_too(void **state)
{
    static const struct row rows[] = {
        {{"a\njob", "1\n"}, "[a]+[job1]+"},
        {{"job", "1", "\n"}, "+[job1]++"},
        {{"job", CLOSE}, "+[job]+"},
        {{"job", PAUSE, "b"}, "+[job][b]+"},
    };
    check(rows, COUNT_OF(rows), true, false);
}

static void a_list_gives_the_same_lines_in_blocks_of_any_size(void **state)
{
    static const char list[] = "\r\n\xef\xbb\xbfjob1\r\n\njob16 gpus=2\n \n\njob169";
    for (size_t block = 1; block < sizeof(list); block++) {
        struct descriptor descriptor = {.takes_lists = true, .gets_blocks = true};
        for (size_t at = 0; at < strlen(list); at += block)
            assert_int_equal(write_bytes(&descriptor, list + at, MIN(block, strlen(list) - at)), 0);
        assert_int_equal(close_file(&descriptor), 0);
        char lines[sizeof(list) * 2] = "", *end = lines;
        for (const char *at = descriptor.trace; *at; at++)
            if (*at != '+')
                *end++ = *at;
        assert_string_equal(lines, "[job1][job16 gpus=2][job169]");
    }
}

static void a_half_line_that_a_restart_lost_is_not_completed(void **state)
{
    struct descriptor descriptor = {.takes_lists = true, .state = LINE_HELD};
    assert_int_equal(write_bytes(&descriptor, "9\nb\n", 4), -ESTALE);
    assert_string_equal(descriptor.trace, "-");
}

static void a_write_with_a_nul_byte_takes_no_line(void **state)
{
    struct descriptor descriptor = {0};
    assert_int_equal(write_bytes(&descriptor, "a\nb\0\n", 5), -EINVAL);
    assert_string_equal(descriptor.trace, "-");
}

static void the_tail_of_an_oversized_line_is_no_request(void **state)
{
    for (int takes_lists = 0; takes_lists < 2; takes_lists++) {
        struct descriptor descriptor = {.takes_lists = takes_lists};
        char data[LINE_SIZE_LIMIT];
        memset(data, ' ', sizeof(data));
        data[0] = 'a';
        assert_int_equal(write_bytes(&descriptor, data, sizeof(data)), -E2BIG);
        assert_int_equal(write_bytes(&descriptor, "tail\n", 5), -EINVAL);
        assert_int_equal(write_bytes(&descriptor, data, sizeof(data) - 1), 0);
        assert_string_equal(descriptor.trace, "--[a]+");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_are_trimmed_and_taken_up_to_the_first_refusal),
        cmocka_unit_test(a_blank_write_is_refused_unless_it_ends_a_line),
        cmocka_unit_test(a_continued_line_is_undone_and_refused_to_its_end),
        cmocka_unit_test(a_writer_without_newlines_can_still_write_line_after_line),
        cmocka_unit_test(a_line_that_is_held_by_its_file_waits_too),
        cmocka_unit_test(the_end_of_a_list_waits_for_its_rest),
        cmocka_unit_test(a_list_gives_the_same_lines_in_blocks_of_any_size),
        cmocka_unit_test(a_half_line_that_a_restart_lost_is_not_completed),
        cmocka_unit_test(a_write_with_a_nul_byte_takes_no_line),
        cmocka_unit_test(the_tail_of_an_oversized_line_is_no_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
