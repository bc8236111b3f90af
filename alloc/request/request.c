/* Parsing a line into a request. */
#include "words.h"

#include <ctype.h>

static bool means_the_same(const struct request *a, const struct request *b)
{
    char a_text[REQUEST_TEXT_SIZE], b_text[REQUEST_TEXT_SIZE];
    request_format(a, a_text);
    request_format(b, b_text);
    return strcmp(a_text, b_text) == 0 && a->pid == b->pid && strcmp(a->user, b->user) == 0 &&
           strcmp(a->command, b->command) == 0;
}

/* `seen` has an entry for each row of the table. */
static int parse_word(char *text, bool for_slot, bool *seen, struct request *request,
                      struct refusal *why)
{
    char list[REQUEST_TEXT_SIZE], *value = text;
    const char *name = strsep(&value, "=");
    if (for_slot && !request_word_has(name, WORD_FOR_SLOT))
        return REFUSE(
            why, EINVAL,
            "a slot takes a session id and %s, not '%.40s'; other requests go to allocate",
            request_list_words(WORD_FOR_SLOT, list), name);
    const struct word *word = find_word(name);
    if (!word)
        return REFUSE(why, EINVAL, "'%.40s' is no word of a request; they are %s", name,
                      list_all_words(list));
    if (word->example && (!value || !*value))
        return REFUSE(why, EINVAL, "%s needs a value, with no blanks, as in %s=%s", word->name,
                      word->name, word->example);

    struct request before = *request;
    int error = word->parse(value, request, why);
    if (!error && seen[word - request_words] && !means_the_same(&before, request))
        return REFUSE(why, EINVAL, "%s is given twice, with different values", word->name);
    seen[word - request_words] = true;
    return error;
}

static bool both_seen(const bool *seen, const char *one, const char *other)
{
    return seen[find_word(one) - request_words] && seen[find_word(other) - request_words];
}

static bool goes_on_with_time(const char *text)
{
    static const char *const endings[] = {"am", "pm", "utc", "gmt", "noon", "midnight", "at"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (request_word_is(text, endings[i]))
            return true;
    return isdigit((unsigned char)*text);
}

/* People write blanks within a time, which would make several words of it. */
static void join_parts_of_time(char *text)
{
    if (!request_word_is(text, "start") && !request_word_is(text, "until"))
        return;
    for (;;) {
        char *end = text + strcspn(text, BLANKS), *next = end + strspn(end, BLANKS);
        if (!goes_on_with_time(next) || end[-1] == '=')
            return;
        if (request_word_is(next, "at"))
            next += strlen("at");
        else if (isdigit((unsigned char)*next) || request_word_is(next, "noon") ||
                 request_word_is(next, "midnight"))
            *end++ = '_';
        memmove(end, next, strlen(next) + 1);
    }
}

static int check_times(const struct request *request, struct refusal *why)
{
    if (request->lease && *request->until)
        return REFUSE(why, EINVAL, "give lease= or until=, not both");
    if (*request->start && !request->lease && !*request->until)
        return REFUSE(why, EINVAL, "a reservation needs an end: add lease= or until=");
    if (*request->start && (*request->in || request->priority))
        return REFUSE(why, EINVAL, "a reservation takes neither in= nor priority=");
    if (*request->in && request->priority)
        return REFUSE(why, EINVAL, "inside a session, requests have no priority");
    return 0;
}

static int parse_words(const char *id, char *rest, bool for_slot, struct request *request,
                       struct refusal *why)
{
    int error = session_id_check(id, why);
    if (error)
        return error;
    SET_TEXT(request->id, id);
    bool seen[WORDS_MAX] = {false};
    while (rest) {
        join_parts_of_time(rest);
        char *word = strsep(&rest, BLANKS);
        if (*word && (error = parse_word(word, for_slot, seen, request, why)))
            return error;
    }
    if (both_seen(seen, "gpus", "slots"))
        return REFUSE(why, EINVAL, "ask for gpus= or for slots=, not both");
    if (both_seen(seen, "pid", "ancestor"))
        return REFUSE(why, EINVAL, "a session has one process: give pid= or ancestor=, not both");
    if (both_seen(seen, "cgroup", "pid") || both_seen(seen, "cgroup", "ancestor"))
        return REFUSE(why, EINVAL, "a session ends with a cgroup or with a process, not with both");
    if (request->contain && (!request->pid || request->binds_cgroup))
        return REFUSE(why, EINVAL, "contain needs a process to contain, as in: contain pid=self");
    if (request->demand.kind == REQUEST_WHOLE && request->demand.policy != POLICY_PACK)
        return REFUSE(why, EINVAL,
                      "policy places slots=N or a share; whole GPUs go by their links");
    return check_times(request, why);
}

static const struct request default_request = {.demand = {.amount = 1, .vendor = -1, .numa = -1}};

int request_parse(char *line, struct request *request, struct refusal *why)
{
    *request = default_request;
    const char *id = strsep(&line, BLANKS);
    return parse_words(id, line, false, request, why);
}

int request_parse_stored(const char *text, struct request *request)
{
    char line[REQUEST_TEXT_SIZE + sizeof("id ")];
    struct refusal unused;
    (void)snprintf(line, sizeof(line), "id %s", text);
    return request_parse(line, request, &unused);
}

int request_parse_slot(char *line, struct request *request, struct refusal *why)
{
    *request = default_request;
    const char *id = strsep(&line, BLANKS);
    if (!line || strcasecmp(id, "release") != 0)
        return parse_words(id, line, true, request, why);

    request->release = true;
    line += strspn(line, BLANKS);
    id = strsep(&line, BLANKS);
    int error = parse_words(id, NULL, true, request, why);
    return !error && line ? REFUSE(why, EINVAL, "release takes one session id and no more") : error;
}
