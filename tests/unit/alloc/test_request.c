/* The lines for `allocate` and for slots, and the one spelling in which a request is stored. */
#include "inventory.h"
#include "request.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

typedef int parser(char *line, struct request *request, struct refusal *why);

struct mistake {
    const char *line, *hint;
};

static struct request accepted(parser *parse, const char *line)
{
    AUTO_FREE char *copy = strdup(line);
    struct request request;
    struct refusal why;
    if (parse(copy, &request, &why) != 0)
        fail_msg("'%s': %s", line, why.sentence);
    return request;
}

static struct request refused(parser *parse, const char *line, int error, const char *hint)
{
    AUTO_FREE char *copy = strdup(line);
    struct request request;
    struct refusal why = {""};
    if (parse(copy, &request, &why) != -error || !strstr(why.sentence, hint))
        fail_msg("'%s' gave \"%s\"", line, why.sentence);
    return request;
}

static void every_word_fills_its_field(void **state)
{
    struct request request = accepted(
        request_parse, "Job slots=6 policy=fill memory=24G vendor=intel arch=GFX90A model=RX-7900 "
                       "numa=0 on=255,1-2 lease=90m pid=42 wait=10m new user=Ann");
    assert_string_equal(request.id, "Job");
    assert_int_equal(request.demand.kind, REQUEST_SLOTS);
    assert_int_equal(request.demand.amount, 6);
    assert_int_equal(request.demand.policy, POLICY_FILL);
    assert_int_equal(request.demand.memory, 24 * GIB);
    assert_int_equal(request.demand.vendor, VENDOR_INTEL);
    assert_string_equal(request.demand.arch, "gfx90a");
    assert_string_equal(request.demand.model, "rx-7900");
    assert_int_equal(request.demand.numa, 0);
    assert_int_equal(gpu_set_count(request.demand.on), 3);
    assert_true(gpu_set_has(request.demand.on, 255));
    assert_int_equal(request.lease, 90 * MINUTE);
    assert_int_equal(request.pid, 42);
    assert_int_equal(request.wait, 10 * MINUTE);
    assert_true(request.must_be_new);
    assert_string_equal(request.user, "Ann");
}

/* State files hold this spelling, and a restart parses it again. */
static void requests_that_mean_the_same_have_one_spelling(void **state)
{
    static const struct {
        const char *line, *spelling;
    } rows[] = {
        {"j", "gpus=1"},
        {"wait", "gpus=1"},
        {"j GPUS=02.0", "gpus=2"},
        {"j \t gpus=.250  gpus=0.25", "gpus=0.25"},
        {"j policy=Pack slots=3", "slots=3"},
        {"j policy=spread gpus=0.5", "gpus=0.5 policy=spread"},
        {"j memory=24576MiB", "gpus=1 memory=24G"},
        {"j memory=1.5G", "gpus=1 memory=1536M"},
        {"j memory=1024T", "gpus=1 memory=1048576G"},
        {"j memory=1025b", "gpus=1 memory=1025B"},
        {"j on=3,1,1-2", "gpus=1 on=1,2,3"},
        {"j numa=0 model=MI210 arch=X vendor=AMD", "gpus=1 vendor=amd arch=x model=mi210 numa=0"},
        {"j WAIT pid=7 lease=5400s", "gpus=1 lease=1h30m pid=7 wait"},
        {"j wait=1.5s", "gpus=1 wait=1s500ms"},
        {"j wait=0 memory=0 new user=ann pid=self", "gpus=1"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char text[REQUEST_TEXT_SIZE], line[REQUEST_TEXT_SIZE + 2];
        struct request request = accepted(request_parse, rows[i].line);
        request_format(&request, text);
        assert_string_equal(text, rows[i].spelling);
        (void)snprintf(line, sizeof(line), "j %s", text);
        request = accepted(request_parse, line);
        request_format(&request, text);
        assert_string_equal(text, rows[i].spelling);
    }
}

static void the_longest_request_is_spelled_to_its_end(void **state)
{
    char line[400], text[REQUEST_TEXT_SIZE];
    (void)snprintf(line, sizeof(line),
                   "j slots=1000000000 policy=spread memory=1125899906842623B vendor=nvidia "
                   "arch=%023d model=%063d numa=65535 on=0-255 pid=2147483647 "
                   "lease=36499d23h59m59s999ms wait=36499d23h59m59s999ms",
                   0, 0);
    struct request request = accepted(request_parse, line);
    request_format(&request, text);
    assert_string_equal(strrchr(text, ' '), " wait=36499d23h59m59s999ms");
}

static void a_mistake_gets_a_hint_and_keeps_the_id(void **state)
{
    static const struct mistake rows[] = {
        {"j gpu=2", "'gpu' is no word"},
        {"j =2", "no word"},
        {"j gpus", "gpus=2"},
        {"j gpus=0.0", "more than 0"},
        {"j gpus=1.75", "ask for gpus=2"},
        {"j slots=0", "from 1"},
        {"j slots=1 gpus=1", "not both"},
        {"j gpus=2 policy=spread", "slots=N"},
        {"j slots=2 policy=pack policy=fill", "twice"},
        {"j wait wait=1m", "twice"},
        {"j pid=self pid=1", "twice"},
        {"j user=a user=b", "twice"},
        {"j on=1 on=2", "twice"},
        {"j on=1,", "on=1,3"},
        {"j on=3-1", "on=0-3"},
        {"j on=-1", "on=0-3"},
        {"j on=1-2-3", "on=0-3"},
        {"j arch=123456789012345678901234", "at most 23"},
        {"j model=\xc3\xa9", "ASCII"},
        {"j numa=65536", "65535"},
        {"j lease=0s", "longer than 0"},
        {"j wait=", "1h30m"},
        {"j new=", "no value"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct request request = refused(request_parse, rows[i].line, EINVAL, rows[i].hint);
        assert_string_equal(request.id, "j");
    }
    refused(request_parse, "j on=0-4294967295", ENODEV, "no GPU 4294967295");
}

static void a_bad_id_is_not_kept(void **state)
{
    static const struct mistake rows[] = {
        {"gpus=2", "job1 gpus=2"}, {"FREE", "reserved"},    {"release j", "reserved"},
        {"-j", "start and end"},   {"j.", "start and end"}, {"a/b", "letters"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct request request = refused(request_parse, rows[i].line, EINVAL, rows[i].hint);
        assert_string_equal(request.id, "");
    }
}

static void an_id_has_1_to_128_characters(void **state)
{
    char id[130] = "";
    struct refusal why;
    assert_int_equal(session_id_check(id, &why), -EINVAL);
    memset(id, 'a', 128);
    assert_int_equal(session_id_check(id, &why), 0);
    id[128] = 'a';
    assert_int_equal(session_id_check(id, &why), -EINVAL);
}

static void a_slot_takes_a_claim_or_a_release(void **state)
{
    struct request claim = accepted(request_parse_slot, "j lease=1h pid=self user=ann new");
    assert_false(claim.release);
    assert_int_equal(claim.lease, HOUR);
    assert_int_equal(claim.pid, PID_SELF);
    struct request release = accepted(request_parse_slot, "Release \t Job");
    assert_true(release.release);
    assert_string_equal(release.id, "Job");

    static const struct mistake rows[] = {
        {"j gpus=1", "allocate"},       {"j wait", "allocate"},          {"release", "reserved"},
        {"release a b", "one session"}, {"release release", "reserved"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        refused(request_parse_slot, rows[i].line, EINVAL, rows[i].hint);
}

static void a_word_is_known_by_its_whole_name_in_any_case(void **state)
{
    assert_true(request_word_is("WAIT", "wait"));
    assert_true(request_word_is("wait=1m gpus=2", "wait"));
    assert_true(request_word_is("wait gpus=2", "wait"));
    assert_false(request_word_is("waiter", "wait"));
    assert_false(request_word_is("wai=t", "wait"));
    assert_true(request_word_has("Ancestor=1", WORD_BINDS_PROCESS));
    assert_false(request_word_has("user=root", WORD_FOR_CONTAINER));
    assert_false(request_word_has("nonsense", WORD_FOR_CONTAINER));
}

static void a_list_has_the_words_with_the_flag(void **state)
{
    char text[REQUEST_TEXT_SIZE];
    assert_string_equal(request_list_words(WORD_FOR_SLOT, text), "lease= pid= user= new");
    assert_string_equal(request_list_words(WORD_BINDS_PROCESS, text),
                        "pid= ancestor= command= cgroup=");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_word_fills_its_field),
        cmocka_unit_test(requests_that_mean_the_same_have_one_spelling),
        cmocka_unit_test(the_longest_request_is_spelled_to_its_end),
        cmocka_unit_test(a_mistake_gets_a_hint_and_keeps_the_id),
        cmocka_unit_test(a_bad_id_is_not_kept),
        cmocka_unit_test(an_id_has_1_to_128_characters),
        cmocka_unit_test(a_slot_takes_a_claim_or_a_release),
        cmocka_unit_test(a_word_is_known_by_its_whole_name_in_any_case),
        cmocka_unit_test(a_list_has_the_words_with_the_flag),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
