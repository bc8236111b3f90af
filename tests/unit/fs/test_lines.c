/* How the writes to one descriptor become lines. */
#include "fs/vfs/lines.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* The trace has [LINE] for each line taken, U for an undo, and + or - for each write's result. */
struct descriptor {
    enum line_state state;
    char trace[2 * WRITE_SIZE_LIMIT];
    int undo_error;
    struct refusal why;
};

struct row {
    const char *writes[5];
    const char *trace;
};

static void note(struct descriptor *descriptor, const char *text)
{
    size_t used = strlen(descriptor->trace);
    (void)snprintf(descriptor->trace + used, sizeof(descriptor->trace) - used, "%s", text);
}

static int take(void *context, char *line, struct refusal *why)
{
    note(context, "[");
    note(context, line);
    note(context, "]");
    return *line && strcmp(line, "busy") != 0 ? 0 : REFUSE(why, EBUSY, "no");
}

static int undo(void *context, struct refusal *why)
{
    struct descriptor *descriptor = context;
    note(descriptor, "U");
    return REFUSE(why, descriptor->undo_error, "the disk is full");
}

static int write_bytes(struct descriptor *descriptor, const char *data, size_t size)
{
    struct line_reader reader = {.context = descriptor, .take = take, .undo = undo};
    int error = lines_write(&descriptor->state, data, size, &reader, &descriptor->why);
    note(descriptor, error ? "-" : "+");
    return error;
}

static void check(const struct row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct descriptor descriptor = {0};
        for (const char *const *text = rows[i].writes; *text; text++)
            write_bytes(&descriptor, *text, strlen(*text));
        assert_string_equal(descriptor.trace, rows[i].trace);
    }
}

static void lines_are_trimmed_and_taken_up_to_the_first_refusal(void **state)
{
    static const struct row rows[] = {
        {{" \ta  b \r\n"}, "[a  b]+"}, {{"\xef\xbb\xbfj\r\n"}, "[j]+"},
        {{"\na\n \r\nb"}, "[a][b]+"},  {{"a\nbusy\nc\n", "d\n"}, "[a][busy]-[d]+"},
        {{"a\n", " b\n"}, "[a]+[b]+"}, {{"a", "b gpus=2"}, "[a]+[b gpus=2]+"},
    };
    check(rows, COUNT_OF(rows));
}

static void a_blank_write_is_a_line_unless_it_ends_one(void **state)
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
    check(rows, COUNT_OF(rows));
}

static void a_continued_line_is_undone_and_refused_to_its_end(void **state)
{
    static const struct row rows[] = {
        {{"a", " gpus=2\n", "b\n"}, "[a]+U-[b]+"},     {{"a", " ", "wait", "\n"}, "[a]+U---"},
        {{"a", "\twait", "\n", "b\n"}, "[a]+U--[b]+"}, {{"a ", "gpus=2\n"}, "[a]+U-"},
        {{"a\nb", " wait\nc\n"}, "[a][b]+U-"},
    };
    check(rows, COUNT_OF(rows));
}

static void a_failed_undo_is_admitted(void **state)
{
    struct descriptor descriptor = {.undo_error = ENOSPC};
    assert_int_equal(write_bytes(&descriptor, "a", 1), 0);
    assert_int_equal(write_bytes(&descriptor, " b\n", 3), -EINVAL);
    assert_non_null(strstr(descriptor.why.sentence, "stands: the disk is full"));
}

static void a_write_with_a_nul_byte_takes_no_line(void **state)
{
    struct descriptor descriptor = {0};
    assert_int_equal(write_bytes(&descriptor, "a\nb\0\n", 5), -EINVAL);
    assert_string_equal(descriptor.trace, "-");
}

static void the_tail_of_an_oversized_line_is_no_request(void **state)
{
    struct descriptor descriptor = {0};
    char data[WRITE_SIZE_LIMIT];
    memset(data, ' ', sizeof(data));
    data[0] = 'a';
    assert_int_equal(write_bytes(&descriptor, data, sizeof(data)), -E2BIG);
    assert_int_equal(write_bytes(&descriptor, "tail\n", 5), -EINVAL);
    assert_int_equal(write_bytes(&descriptor, data, sizeof(data) - 1), 0);
    assert_string_equal(descriptor.trace, "--[a]+");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_are_trimmed_and_taken_up_to_the_first_refusal),
        cmocka_unit_test(a_blank_write_is_a_line_unless_it_ends_one),
        cmocka_unit_test(a_continued_line_is_undone_and_refused_to_its_end),
        cmocka_unit_test(a_failed_undo_is_admitted),
        cmocka_unit_test(a_write_with_a_nul_byte_takes_no_line),
        cmocka_unit_test(the_tail_of_an_oversized_line_is_no_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
