/* The words of a request: one table, which parses them, prints them and lists them. */
#include "request.h"

#include <ctype.h>
#include <inttypes.h>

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
        char *last_text = strsep(&value, ",+"); /* podman splits its options at commas */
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

static int parse_start(char *value, struct request *request, struct refusal *why)
{
    return parse_name("start", value, request->start, sizeof(request->start), why);
}

static int parse_until(char *value, struct request *request, struct refusal *why)
{
    return parse_name("until", value, request->until, sizeof(request->until), why);
}

static int parse_priority_word(char *value, struct request *request, struct refusal *why)
{
    return parse_priority(value, &request->priority, why);
}

static int parse_in(char *value, struct request *request, struct refusal *why)
{
    SET_TEXT(request->in, value);
    return strchr(value, '=') ? REFUSE(why, EINVAL, "in takes a session id, not '%.40s'", value)
                              : session_id_check(value, why);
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

static int parse_cgroup(char *value, struct request *request, struct refusal *why)
{
    request->pid = PID_SELF;
    request->binds_cgroup = true;
    if (strcasecmp(value, "self") != 0)
        return REFUSE(why, EINVAL, "cgroup takes only self, the writer's own, not '%.40s'", value);
    return 0;
}

static int parse_contain(char *value, struct request *request, struct refusal *why)
{
    if (value && strcasecmp(value, "auto") != 0)
        return REFUSE(why, EINVAL, "contain takes no value, or auto, but has '%.40s'", value);
    request->contain = MAX(request->contain, value ? CONTAIN_AUTO : CONTAIN_ALWAYS);
    return 0;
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

/* %XX stands for a byte, as in a URL. What does not fit is cut. */
static int parse_command(char *value, struct request *request, struct refusal *why)
{
    size_t length = 0;
    for (; *value && length < sizeof(request->command) - 1; value++) {
        char byte = *value;
        if (byte == '%') {
            bool is_hex = isxdigit((unsigned char)value[1]) && isxdigit((unsigned char)value[2]);
            byte = (char)(is_hex ? strtol((char[]){value[1], value[2], 0}, NULL, 16) : 0);
            if (!byte)
                return REFUSE(why, EINVAL, "in command=, write a blank as %%20 and a %% as %%25");
            value += 2;
        }
        request->command[length++] = byte;
    }
    request->command[length] = '\0';
    return 0;
}

/* How request_format() prints a member of struct request, and the value that it leaves out. */
enum value_type {
    AS_NOTHING,
    AS_TEXT,     /* char[]; empty */
    AS_NUMBER,   /* int; below 0 */
    AS_PID,      /* pid_t; 0 and PID_SELF */
    AS_SIZE,     /* uint64_t; 0 */
    AS_TIME,     /* int64_t; 0. NEVER is the word alone */
    AS_POLICY,   /* enum slot_policy; POLICY_PACK */
    AS_PRIORITY, /* enum priority; PRIORITY_NORMAL */
    AS_VENDOR,   /* int; below 0 */
    AS_GPUS,     /* struct gpu_set; empty */
};

#define PRINTED(type, member) type, offsetof(struct request, member)
#define NOT_PRINTED AS_NOTHING, 0

/* In the order in which they are printed and listed. */
static const struct word {
    const char *name;
    const char *example; /* NULL if the word may stand without a value */
    unsigned flags;      /* enum word_flag */
    int (*parse)(char *value, struct request *request, struct refusal *why);
    enum value_type type;
    size_t offset;
} words[] = {
    /* request_format() begins with one of these two, as the demand's kind says. */
    {"gpus", "2", WORD_FOR_CONTAINER, parse_gpus, NOT_PRINTED},
    {"slots", "4", WORD_FOR_CONTAINER, parse_slots, NOT_PRINTED},
    {"policy", "spread", WORD_FOR_CONTAINER, parse_policy, PRINTED(AS_POLICY, demand.policy)},
    {"memory", "24G", WORD_FOR_CONTAINER, parse_memory, PRINTED(AS_SIZE, demand.memory)},
    {"vendor", "amd", WORD_FOR_CONTAINER, parse_vendor, PRINTED(AS_VENDOR, demand.vendor)},
    {"arch", "gfx90a", WORD_FOR_CONTAINER, parse_arch, PRINTED(AS_TEXT, demand.arch)},
    {"model", "mi210", WORD_FOR_CONTAINER, parse_model, PRINTED(AS_TEXT, demand.model)},
    {"numa", "0", WORD_FOR_CONTAINER, parse_numa, PRINTED(AS_NUMBER, demand.numa)},
    {"on", "1,3", WORD_FOR_CONTAINER, parse_on, PRINTED(AS_GPUS, demand.on)},
    {"lease", "90m", WORD_FOR_CONTAINER | WORD_FOR_SLOT, parse_lease, PRINTED(AS_TIME, lease)},
    {"start", "09:00", 0, parse_start, PRINTED(AS_TEXT, start)},
    {"until", "17:30", WORD_FOR_CONTAINER, parse_until, PRINTED(AS_TEXT, until)},
    {"priority", "low", 0, parse_priority_word, PRINTED(AS_PRIORITY, priority)},
    {"in", "ID", 0, parse_in, PRINTED(AS_TEXT, in)},
    {"pid", "self", WORD_BINDS_PROCESS | WORD_FOR_SLOT, parse_pid_word, PRINTED(AS_PID, pid)},
    {"ancestor", "$PPID", WORD_BINDS_PROCESS, parse_ancestor, NOT_PRINTED},
    {"command", "python%20train.py", WORD_BINDS_PROCESS, parse_command, NOT_PRINTED},
    {"cgroup", "self", WORD_BINDS_PROCESS, parse_cgroup, NOT_PRINTED},
    {"contain", NULL, 0, parse_contain, NOT_PRINTED},
    {"wait", NULL, WORD_FOR_CONTAINER, parse_wait, PRINTED(AS_TIME, wait)},
    {"new", NULL, WORD_FOR_SLOT, parse_new, NOT_PRINTED},
    {"user", "NAME", WORD_FOR_SLOT, parse_user, NOT_PRINTED},
};

bool request_word_is(const char *text, const char *name)
{
    return strcspn(text, "=" BLANKS) == strlen(name) && strncasecmp(text, name, strlen(name)) == 0;
}

static const struct word *find_word(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (request_word_is(text, words[i].name))
            return &words[i];
    return NULL;
}

bool request_word_has(const char *text, enum word_flag flag)
{
    const struct word *word = find_word(text);
    return word && word->flags & flag;
}

PRINTF_LIKE(2, 3) static void append(char text[REQUEST_TEXT_SIZE], const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text + used, REQUEST_TEXT_SIZE - used, format, arguments);
    va_end(arguments);
}

static const char *list_all_words(char text[REQUEST_TEXT_SIZE])
{
    *text = '\0';
    for (size_t i = 0; i < COUNT_OF(words); i++)
        append(text, "%s%s%s", i ? " " : "", words[i].name, words[i].example ? "=" : "");
    return text;
}

const char *request_list_words(enum word_flag flag, char text[REQUEST_TEXT_SIZE])
{
    char bare[REQUEST_TEXT_SIZE] = "";
    *text = '\0';
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (words[i].flags & flag && words[i].example)
            append(text, "%s%s=", *text ? " " : "", words[i].name);
        else if (words[i].flags & flag)
            append(bare, " %s", words[i].name);
    }
    append(text, "%s", bare);
    return text;
}

static const char *format_exact_size(uint64_t size, char text[QUANTITY_TEXT_SIZE])
{
    const char *unit = "BKMG";
    for (; unit[1] && size % 1024 == 0; unit++)
        size /= 1024;
    (void)snprintf(text, QUANTITY_TEXT_SIZE, "%" PRIu64 "%c", size, *unit);
    return text;
}

/* Returns "" if the value was not given. The result may be `text`. */
static const char *format_value(enum value_type type, const void *member, char text[GPU_LIST_SIZE])
{
    const int *number = member;
    const int64_t *quantity = member;
    switch (type) {
    case AS_TEXT:
        return member;
    case AS_NUMBER:
        return *number >= 0 ? format_count(*number, text) : "";
    case AS_PID:
        return *number > 0 ? format_count(*number, text) : "";
    case AS_SIZE:
        return *quantity ? format_exact_size(*quantity, text) : "";
    case AS_TIME:
        return *quantity ? format_duration(*quantity, text) : "";
    case AS_POLICY:
        return *number != POLICY_PACK ? policy_names[*number] : "";
    case AS_PRIORITY:
        return *number != PRIORITY_NORMAL ? priority_name((enum priority) * number) : "";
    case AS_VENDOR:
        return *number >= 0 ? vendor_name((enum vendor) * number) : "";
    case AS_GPUS:
        return gpu_set_format(*(const struct gpu_set *)member, ',', text);
    default:
        return "";
    }
}

void request_format(const struct request *request, char text[REQUEST_TEXT_SIZE])
{
    const struct demand *demand = &request->demand;
    char buffer[GPU_LIST_SIZE];
    (void)snprintf(text, REQUEST_TEXT_SIZE, "%s=%s",
                   demand->kind == REQUEST_SLOTS ? "slots" : "gpus",
                   demand->kind == REQUEST_SHARE ? format_billionths(demand->amount, buffer)
                                                 : format_count(demand->amount, buffer));
    for (const struct word *word = words; word < words + COUNT_OF(words); word++) {
        const void *member = (const char *)request + word->offset;
        const char *value = format_value(word->type, member, buffer);
        if (word->type == AS_TIME && *(const int64_t *)member == NEVER)
            append(text, " %s", word->name);
        else if (word->type == AS_PID && request->binds_cgroup)
            append(text, " cgroup=self");
        else if (*value)
            append(text, " %s=%s", word->name, value);
    }
    /* Not `auto`: a request must stay the same when the configuration changes. */
    if (request->contain == CONTAIN_ALWAYS)
        append(text, " contain");
}

static bool means_the_same(const struct request *a, const struct request *b)
{
    char a_text[REQUEST_TEXT_SIZE], b_text[REQUEST_TEXT_SIZE];
    request_format(a, a_text);
    request_format(b, b_text);
    return strcmp(a_text, b_text) == 0 && a->pid == b->pid && strcmp(a->user, b->user) == 0 &&
           strcmp(a->command, b->command) == 0;
}

/* `seen` has an entry for each row of `words`. */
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
    if (!error && seen[word - words] && !means_the_same(&before, request))
        return REFUSE(why, EINVAL, "%s is given twice, with different values", word->name);
    seen[word - words] = true;
    return error;
}

static bool both_seen(const bool *seen, const char *one, const char *other)
{
    return seen[find_word(one) - words] && seen[find_word(other) - words];
}

/* People write a blank between a day and its time, which would make two words of them. */
static void join_day_and_time(char *text)
{
    if (!text || (!request_word_is(text, "start") && !request_word_is(text, "until")))
        return;
    char *end = text + strcspn(text, BLANKS), *next = end + strspn(end, BLANKS);
    if (isdigit((unsigned char)*next) && end[-1] != '=') {
        *end = 'T';
        memmove(end + 1, next, strlen(next) + 1);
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
    bool seen[COUNT_OF(words)] = {false};
    while (rest) {
        join_day_and_time(rest);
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
