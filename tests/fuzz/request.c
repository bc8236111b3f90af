/* A line for `allocate` or a slot is refused with a sentence, or reads back from its stored form.
 */
#include "request.h"
#include "fs/util/text.h"
#include "fuzz.h"

static bool is_same_demand(const struct demand *a, const struct demand *b)
{
    return a->kind == b->kind && a->amount == b->amount && a->memory == b->memory &&
           (a->kind == REQUEST_WHOLE || a->policy == b->policy) && a->vendor == b->vendor &&
           a->numa == b->numa && strcmp(a->arch, b->arch) == 0 && strcmp(a->model, b->model) == 0 &&
           memcmp(&a->on, &b->on, sizeof(a->on)) == 0;
}

static void check_round_trip(const struct request *request)
{
    char words[REQUEST_TEXT_SIZE], again[REQUEST_TEXT_SIZE];
    char line[SESSION_ID_SIZE + REQUEST_TEXT_SIZE];
    struct request reread;
    struct refusal why;
    request_format(request, words);
    (void)snprintf(line, sizeof(line), "%s %s", request->id, words);
    assert(request_parse(line, &reread, &why) == 0);
    assert(is_same_demand(&request->demand, &reread.demand));
    assert(request->lease == reread.lease && request->wait == reread.wait);
    assert(MAX(request->pid, 0) == reread.pid);
    request_format(&reread, again);
    assert(strcmp(words, again) == 0);
}

static void check_sentence(const struct refusal *why)
{
    char safe[1024];
    assert(*why->sentence);
    for (const char *at = ESCAPED(why->sentence, safe); *at; at++)
        assert((unsigned char)*at >= ' ' && *at != 0x7f);
}

static void check_parser(typeof(request_parse) *parse, const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = input_as_text(data, size);
    text[strcspn(text, "\n")] = '\0';
    char *line = text_trim(text);
    if (!*line)
        return;
    struct request request;
    struct refusal why = {""};
    int error = parse(line, &request, &why);
    if (error) {
        assert(error == -EINVAL || error == -ENODEV);
        check_sentence(&why);
        return;
    }
    assert(session_id_check(request.id, &why) == 0 && IS_TERMINATED(request.user));
    assert(request.lease >= 0 && request.wait >= 0 && request.pid >= PID_SELF);
    if (parse == request_parse)
        check_round_trip(&request);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_parser(request_parse, data, size);
    check_parser(request_parse_slot, data, size);
    return 0;
}
