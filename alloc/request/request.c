/* The words of a request. */
#include "request.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#define BLANKS " \t"

static const char *const policy_names[] = {"pack", "spread", "fill"};

int session_id_check(const char *id, struct refusal *why)
{
    size_t length = strlen(id);
    if (strcasecmp(id, "release") == 0 || strcasecmp(id, "free") == 0 ||
        strcasecmp(id, "none") == 0)
        return REFUSE(why, EINVAL, "'%s' is a reserved word, not a session id", id);
    if (strchr(id, '='))
        return REFUSE(why, EINVAL, "the line must start with a session id, as in: job1 %.40s", id);
    if (length >= SESSION_ID_SIZE)
        return REFUSE(why, EINVAL, "a session id has at most %d characters, and this one has %zu",
                      SESSION_ID_SIZE - 1, length);
    bool valid = isalnum((unsigned char)id[0]) && isalnum((unsigned char)id[length - 1]);
    for (const char *at = id; valid && *at; at++)
        valid = isalnum((unsigned char)*at) || strchr("_.:-", *at);
    if (!valid)
        return REFUSE(why, EINVAL,
                      "'%s' is no session id: use letters, digits and _ . : - and start and end "
                      "with a letter or digit",
                      id);
    return 0;
}

static int parse_gpus(char *value, struct request *request, struct refusal *why)
{
    uint64_t amount;
    int error = parse_billionths("gpus", value, &amount, why);
    if (error)
        return error;
    if (amount == 0)
        return REFUSE(why, EINVAL, "gpus must be more than 0");
    if (amount > WHOLE_GPU && amount % WHOLE_GPU)
        return REFUSE(why, EINVAL,
                      "gpus=%.40s: a fraction must be below 1; ask for gpus=%" PRIu64
                      ", or use slots=N for parts of several GPUs",
                      value, amount / WHOLE_GPU + 1);
    request->demand.kind = amount < WHOLE_GPU ? REQUEST_SHARE : REQUEST_WHOLE;
    request->demand.amount = amount < WHOLE_GPU ? amount : amount / WHOLE_GPU;
    return 0;
}

static int parse_slots(char *value, struct request *request, struct refusal *why)
{
    request->demand.kind = REQUEST_SLOTS;
    return parse_count("slots", value, 1, WHOLE_GPU, &request->demand.amount, why);
}

static int parse_policy(char *value, struct request *request, struct refusal *why)
{
    for (size_t i = 0; i < COUNT_OF(policy_names); i++) {
        if (strcasecmp(value, policy_names[i]) == 0) {
            request->demand.policy = (enum slot_policy)i;
            return 0;
        }
    }
    return REFUSE(why, EINVAL, "policy is pack, spread or fill, not '%.40s'", value);
}

static int parse_memory(char *value, struct request *request, struct refusal *why)
{
    return parse_size("memory", value, &request->demand.memory, why);
}

static int parse_vendor(char *value, struct request *request, struct refusal *why)
{
    for (int vendor = 0; vendor < VENDOR_COUNT; vendor++) {
        if (strcasecmp(value, vendor_name((enum vendor)vendor)) == 0) {
            request->demand.vendor = vendor;
            return 0;
        }
    }
    return REFUSE(why, EINVAL, "vendor is amd, nvidia or intel, not '%.40s'", value);
}

static int parse_name(const char *word, const char *value, char *name, size_t size,
                      struct refusal *why)
{
    size_t length = strlen(value);
    if (length >= size)
        return REFUSE(why, EINVAL, "%s has at most %zu characters", word, size - 1);
    for (size_t i = 0; i < length; i++) {
        if (!isgraph((unsigned char)value[i]))
            return REFUSE(why, EINVAL, "%s takes plain ASCII, not '%s'", word, value);
        name[i] = (char)tolower((unsigned char)value[i]);
    }
    name[length] = '\0';
    return 0;
}

static int parse_arch(char *value, struct request *request, struct refusal *why)
{
    return parse_name("arch", value, request->demand.arch, sizeof(request->demand.arch), why);
}

static int parse_model(char *value, struct request *request, struct refusal *why)
{
    return parse_name("model", value, request->demand.model, sizeof(request->demand.model), why);
}

static int parse_numa(char *value, struct request *request, struct refusal *why)
{
    uint64_t node = 0;
    int error = parse_count("numa", value, 0, 65535, &node, why);
    request->demand.numa = (int)node;
    return error;
}

static int parse_on(char *value, struct request *request, struct refusal *why)
{
    request->demand.on = (struct gpu_set){0};
    while (value) {
        char *last_text = strsep(&value, ",");
        const char *first_text = strsep(&last_text, "-");
        uint64_t first, last;
        if (parse_count("on", first_text, 0, UINT32_MAX, &first, why) ||
            parse_count("on", last_text ? last_text : first_text, first, UINT32_MAX, &last, why))
            return REFUSE(why, EINVAL, "on takes GPU numbers without blanks, as on=1,3 or on=0-3");
        if (last >= GPU_MAX)
            return REFUSE(why, ENODEV, "this host has no GPU %" PRIu64, last);
        for (uint64_t number = first; number <= last; number++)
            gpu_set_add(&request->demand.on, (unsigned)number);
    }
    return 0;
}

static int parse_lease(char *value, struct request *request, struct refusal *why)
{
    int error = parse_duration("lease", value, &request->lease, why);
    if (!error && request->lease == 0)
        return REFUSE(why, EINVAL, "a lease must be longer than 0; leave the word out for none");
    return error;
}

static int parse_pid_word(char *value, struct request *request, struct refusal *why)
{
    return parse_pid(value, &request->pid, why);
}

static int parse_ancestor(char *value, struct request *request, struct refusal *why)
{
    uint64_t pid = 0;
    int error = parse_count("ancestor", value, 1, INT32_MAX, &pid, why);
    request->pid = (pid_t)pid;
    request->pid_is_ancestor = true;
    return error;
}

static int parse_wait(char *value, struct request *request, struct refusal *why)
{
    request->wait = NEVER;
    return value ? parse_duration("wait", value, &request->wait, why) : 0;
}

static int parse_new(char *value, struct request *request, struct refusal *why)
{
    request->must_be_new = true;
    return value ? REFUSE(why, EINVAL, "new takes no value, but has '%.40s'", value) : 0;
}

static int parse_user(char *value, struct request *request, struct refusal *why)
{
    if (strlen(value) >= sizeof(request->user))
        return REFUSE(why, EINVAL, "a user name has at most %d characters", USER_NAME_SIZE - 1);
    SET_TEXT(request->user, value);
    return 0;
}

static const struct word {
    const char *name;
    int (*parse)(char *value, struct request *request, struct refusal *why);
    const char *example; /* NULL if the word may stand without a value */
    bool for_slots;
} words[] = {
    {"gpus", parse_gpus, "2", false},
    {"slots", parse_slots, "4", false},
    {"pid", parse_pid_word, "self", true},
    {"ancestor", parse_ancestor, "$PPID", false},
    {"policy", parse_policy, "spread", false},
    {"memory", parse_memory, "24G", false},
    {"vendor", parse_vendor, "amd", false},
    {"arch", parse_arch, "gfx90a", false},
    {"model", parse_model, "mi210", false},
    {"numa", parse_numa, "0", false},
    {"on", parse_on, "1,3", false},
    {"wait", parse_wait, NULL, false},
    {"lease", parse_lease, "90m", true},
    {"new", parse_new, NULL, true},
    {"user", parse_user, "NAME", true},
};

/* Rows of `words`, as bits of the set of words seen. */
enum { SEEN_GPUS = 1, SEEN_SLOTS = 2, SEEN_PID = 4, SEEN_ANCESTOR = 8 };

static bool means_the_same(const struct request *a, const struct request *b)
{
    char a_text[REQUEST_TEXT_SIZE], b_text[REQUEST_TEXT_SIZE];
    request_format(a, a_text);
    request_format(b, b_text);
    return strcmp(a_text, b_text) == 0 && a->pid == b->pid && strcmp(a->user, b->user) == 0 &&
           a->demand.policy == b->demand.policy;
}

static int parse_word(char *text, bool for_slot, unsigned *seen, struct request *request,
                      struct refusal *why)
{
    char *value = text;
    const char *name = strsep(&value, "=");
    size_t row = 0;
    while (row < COUNT_OF(words) && strcasecmp(name, words[row].name) != 0)
        row++;
    if (for_slot && (row == COUNT_OF(words) || !words[row].for_slots))
        return REFUSE(why, EINVAL,
                      "a slot takes a session id and lease= pid= user= new, not '%.40s'; other "
                      "requests go to allocate",
                      name);
    if (row == COUNT_OF(words))
        return REFUSE(why, EINVAL,
                      "'%.40s' is no word of a request; they are gpus= slots= policy= memory= "
                      "vendor= arch= model= numa= on= lease= pid= ancestor= wait new user=",
                      name);
    const struct word *word = &words[row];
    if (word->example && (!value || !*value))
        return REFUSE(why, EINVAL, "%s needs a value, with no blanks, as in %s=%s", word->name,
                      word->name, word->example);

    struct request before = *request;
    int error = word->parse(value, request, why);
    if (!error && *seen & 1U << row && !means_the_same(&before, request))
        return REFUSE(why, EINVAL, "%s is given twice, with different values", word->name);
    *seen |= 1U << row;
    return error;
}

static int parse_words(const char *id, char *rest, bool for_slot, struct request *request,
                       struct refusal *why)
{
    int error = session_id_check(id, why);
    if (error)
        return error;
    SET_TEXT(request->id, id);
    unsigned seen = 0;
    for (char *word; !error && (word = strsep(&rest, BLANKS));)
        error = *word ? parse_word(word, for_slot, &seen, request, why) : 0;
    if (!error && seen & SEEN_GPUS && seen & SEEN_SLOTS)
        return REFUSE(why, EINVAL, "ask for gpus= or for slots=, not both");
    if (!error && seen & SEEN_PID && seen & SEEN_ANCESTOR)
        return REFUSE(why, EINVAL, "a session has one process: give pid= or ancestor=, not both");
    if (!error && request->demand.kind == REQUEST_WHOLE && request->demand.policy != POLICY_PACK)
        return REFUSE(why, EINVAL,
                      "policy places slots=N or a share; whole GPUs go by their links");
    return error;
}

static const struct request default_request = {.demand = {.amount = 1, .vendor = -1, .numa = -1}};

int request_parse(char *line, struct request *request, struct refusal *why)
{
    *request = default_request;
    const char *id = strsep(&line, BLANKS);
    return parse_words(id, line, false, request, why);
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

PRINTF_LIKE(2, 3) static void append(char text[REQUEST_TEXT_SIZE], const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text + used, REQUEST_TEXT_SIZE - used, format, arguments);
    va_end(arguments);
}

static void append_demand(char text[REQUEST_TEXT_SIZE], const struct demand *demand)
{
    char number[QUANTITY_TEXT_SIZE];
    if (demand->kind == REQUEST_SHARE)
        append(text, "gpus=%s", format_billionths(demand->amount, number));
    else
        append(text, "%s=%" PRIu64, demand->kind == REQUEST_WHOLE ? "gpus" : "slots",
               demand->amount);
    if (demand->policy != POLICY_PACK)
        append(text, " policy=%s", policy_names[demand->policy]);
    if (demand->memory) {
        uint64_t size = demand->memory;
        const char *unit = "BKMG";
        for (; unit[1] && size % 1024 == 0; unit++)
            size /= 1024;
        append(text, " memory=%" PRIu64 "%c", size, *unit);
    }
    if (demand->vendor >= 0)
        append(text, " vendor=%s", vendor_name((enum vendor)demand->vendor));
    if (*demand->arch)
        append(text, " arch=%s", demand->arch);
    if (*demand->model)
        append(text, " model=%s", demand->model);
    if (demand->numa >= 0)
        append(text, " numa=%d", demand->numa);
    const char *separator = " on=";
    FOR_EACH_GPU(gpu, demand->on) {
        append(text, "%s%u", separator, gpu);
        separator = ",";
    }
}

void request_format(const struct request *request, char text[REQUEST_TEXT_SIZE])
{
    char duration[QUANTITY_TEXT_SIZE];
    *text = '\0';
    append_demand(text, &request->demand);
    if (request->lease)
        append(text, " lease=%s", format_duration(request->lease, duration));
    if (request->pid > 0)
        append(text, " pid=%d", request->pid);
    if (request->wait == NEVER)
        append(text, " wait");
    else if (request->wait)
        append(text, " wait=%s", format_duration(request->wait, duration));
}
