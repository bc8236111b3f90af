/* What each word of a request takes as its value. */
#include "words.h"

#include <ctype.h>
#include <inttypes.h>

const char *const policy_names[] = {"pack", "spread", "fill"};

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

#define PRINTED(type, member) type, offsetof(struct request, member)
#define NOT_PRINTED AS_NOTHING, 0

const struct word request_words[] = {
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

const size_t word_count = COUNT_OF(request_words);
_Static_assert(COUNT_OF(request_words) <= WORDS_MAX, "the parser has a flag for each");

bool request_word_is(const char *text, const char *name)
{
    return strcspn(text, "=" BLANKS) == strlen(name) && strncasecmp(text, name, strlen(name)) == 0;
}

const char *request_find_word(const char *words, const char *name)
{
    for (; *(words += strspn(words, BLANKS)); words += strcspn(words, BLANKS))
        if (request_word_is(words, name))
            return words;
    return NULL;
}

const struct word *find_word(const char *text)
{
    for (size_t i = 0; i < word_count; i++)
        if (request_word_is(text, request_words[i].name))
            return &request_words[i];
    return NULL;
}

bool request_word_has(const char *text, enum word_flag flag)
{
    const struct word *word = find_word(text);
    return word && word->flags & flag;
}
