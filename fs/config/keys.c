/* The table of keys, and a take_ function for each kind of value. */
#include "array.h"
#include "fs/util/passwd.h"
#include "fs/util/text.h"
#include "gpu_variables.h"
#include "parser.h"
#include "request.h"

#include <stddef.h>

#define LIST_SEPARATORS ", \t"
#define ADD_TEXT(array, ...)                                                                       \
    ((void)snprintf((array) + strlen(array), sizeof(array) - strlen(array), __VA_ARGS__))

/* Synonyms follow the word that they stand for. An array of these ends with {0}. */
struct choice {
    const char *word;
    int value;
};

struct assignment {
    const char *name;
    char *value;
    const struct choice *choices;
    void *rule;   /* the section's struct config, gpu_rule or quota_rule */
    void *member; /* of that struct, as the key's row names it */
    struct refusal *why;
};

static const struct choice on_or_off[] = {
    {"true", SETTING_ON}, {"yes", SETTING_ON},    {"on", SETTING_ON},
    {"1", SETTING_ON},    {"false", SETTING_OFF}, {"no", SETTING_OFF},
    {"off", SETTING_OFF}, {"0", SETTING_OFF},     {0},
};

static const struct choice keep_or_cancel[] = {
    {"keep", BREACH_KEEP}, {"cancel", BREACH_CANCEL}, {0}};

static const struct choice fair_or_fifo[] = {{"fair", ORDER_FAIR}, {"fifo", ORDER_FIFO}, {0}};

static bool is_unlimited(const char *value)
{
    return strcasecmp(value, "none") == 0 || strcasecmp(value, "unlimited") == 0;
}

/* Cuts the next item off a list. NULL at its end. */
static char *next_item(char **rest)
{
    return strtok_r(*rest, LIST_SEPARATORS, rest);
}

static int choose(const struct assignment *a, const struct choice *choices, int *chosen)
{
    char known[sizeof(a->why->sentence)] = "";
    for (size_t i = 0; choices[i].word; i++) {
        *chosen = choices[i].value;
        if (strcasecmp(a->value, choices[i].word) == 0)
            return 0;
        if (i == 0 || choices[i].value != choices[i - 1].value)
            ADD_TEXT(known, "%s%s", i ? " or " : "", choices[i].word);
    }
    return REFUSE(a->why, EINVAL, "%s is %s, not '%.40s'", a->name, known, a->value);
}

/* For an enum. */
static int take_choice(const struct assignment *a)
{
    return choose(a, a->choices, a->member);
}

static int take_switch(const struct assignment *a)
{
    int setting = SETTING_UNSET;
    int error = choose(a, on_or_off, &setting);
    *(bool *)a->member = setting == SETTING_ON;
    return error;
}

static int take_time(const struct assignment *a)
{
    int64_t *time = a->member;
    int error = parse_duration(a->name, a->value, time, a->why);
    return !error && *time == 0 ? REFUSE(a->why, EINVAL, "%s must be longer than 0", a->name)
                                : error;
}

/* "none" leaves the time at 0. */
static int take_time_limit(const struct assignment *a)
{
    return is_unlimited(a->value) ? 0 : take_time(a);
}

static int take_size_limit(const struct assignment *a)
{
    *(uint64_t *)a->member = UINT64_MAX;
    return is_unlimited(a->value) ? 0 : parse_size(a->name, a->value, a->member, a->why);
}

static int take_slots(const struct assignment *a)
{
    uint64_t slots = 0;
    int error = parse_count(a->name, a->value, 1, SLOTS_MAX, &slots, a->why);
    *(unsigned *)a->member = (unsigned)slots;
    return error;
}

static int take_users(const struct assignment *a)
{
    struct principals *users = a->member;
    size_t before = users->count;
    for (char *rest = a->value, *name; (name = next_item(&rest));) {
        struct principal *user = APPEND(users->members, users->count);
        if (!user)
            return REFUSE_NO_MEMORY(a->why);
        if (strlen(name) >= sizeof(user->name))
            return REFUSE(a->why, EINVAL, "the name '%.40s...' is too long", name);
        int error = passwd_principal(name, user, a->why);
        if (error)
            return error;
        SET_TEXT(user->name, name);
        if ((user->kind == PRINCIPAL_EVERYONE) != (users->members[0].kind == PRINCIPAL_EVERYONE))
            return REFUSE(a->why, EINVAL, "%s has both * (everyone) and names; keep one of them",
                          a->name);
    }
    return users->count > before ? 0 : REFUSE(a->why, EINVAL, "%s names nobody", a->name);
}

/* "none" needs no case of its own: it replaces the default, and no real program has that name. */
static int take_processes(const struct assignment *a)
{
    struct config *config = a->rule;
    for (char *rest = a->value, *name; (name = next_item(&rest));) {
        struct ignored_process *process = APPEND(config->ignored_processes, config->ignored_count);
        if (!process)
            return REFUSE_NO_MEMORY(a->why);
        SET_TEXT(process->name, basename(name));
    }
    return 0;
}

static int take_cgroups(const struct assignment *a)
{
    struct config *config = a->rule;
    for (char *rest = a->value, *name; (name = next_item(&rest));) {
        struct fenced_cgroup *cgroup = APPEND(config->fenced_cgroups, config->fenced_count);
        if (!cgroup)
            return REFUSE_NO_MEMORY(a->why);
        SET_TEXT(cgroup->name, name);
    }
    return 0;
}

static int take_gfx_version(const struct assignment *a)
{
    int end = 0;
    (void)sscanf(a->value, "%*3[0-9].%*3[0-9].%*3[0-9]%n", &end);
    if (a->value[end] && strcasecmp(a->value, "none") != 0)
        return REFUSE(a->why, EINVAL, "%s is a version such as 10.3.0, or none, not '%.40s'",
                      a->name, a->value);
    (void)snprintf(a->member, GFX_VERSION_SIZE, "%s", end ? a->value : "none");
    return 0;
}

static int take_env(const struct assignment *a)
{
    struct gpu_rule *rule = a->rule;
    char *value = a->value;
    const char *name = text_trim(strsep(&value, "="));
    if (!value || !*name || strchr(DIGITS, *name) || name[strspn(name, LETTERS DIGITS "_")] ||
        strlen(name) >= sizeof(rule->variables->name))
        return REFUSE(a->why, EINVAL, "env takes NAME=value, as in: env = NCCL_IB_HCA=mlx5_0");
    value = text_trim(value);
    /* zsh expands an = at the start or after a colon. */
    if (value[strspn(value, LETTERS DIGITS "_@%+=:,./-")] || *value == '=' || strstr(value, ":="))
        return REFUSE(a->why, EINVAL,
                      "the value of %s would need quoting; use letters, digits and _@%%+=:,./-",
                      name);
    if (gpu_variable_is_reserved(name))
        return REFUSE(a->why, EINVAL, "gpufs sets %s itself%s", name,
                      has_prefix(name, "HSA") ? "; use the key hsa_override" : "");
    for (size_t i = 0; i < rule->variable_count; i++)
        if (strcmp(rule->variables[i].name, name) == 0 &&
            strcmp(rule->variables[i].value, value) != 0)
            return REFUSE(a->why, EINVAL, "%s already has another value for this GPU", name);
    struct variable *variable = APPEND(rule->variables, rule->variable_count);
    if (!variable)
        return REFUSE_NO_MEMORY(a->why);
    SET_TEXT(variable->name, name);
    SET_TEXT(variable->value, value);
    return 0;
}

static int take_quota(const struct assignment *a)
{
    struct quota_rule *rule = a->rule;
    rule->gpus = NO_QUOTA;
    rule->is_set = true;
    return is_unlimited(a->value) ? 0 : parse_billionths(a->name, a->value, &rule->gpus, a->why);
}

static int take_weight(const struct assignment *a)
{
    uint64_t *weight = a->member;
    int error = parse_billionths(a->name, a->value, weight, a->why);
    if (!error && (*weight < WHOLE_GPU / 1000 || *weight > 1000 * WHOLE_GPU))
        return REFUSE(a->why, EINVAL, "weight is from 0.001 to 1000, not '%.40s'", a->value);
    return error;
}

#define HOST(member) .section = SECTION_HOST, .offset = offsetof(struct config, member)
#define GPU(member) .section = SECTION_GPU, .offset = offsetof(struct gpu_rule, member)
#define USER(member) .section = SECTION_USER, .offset = offsetof(struct quota_rule, member)

static const struct key {
    const char *name;
    enum section section;
    size_t offset;
    int (*take)(const struct assignment *assignment);
    const char *default_value; /* only in [gpufs]; without one, the member stays zero */
    const struct choice *choices;
    bool is_list; /* it may be repeated, to add to the list */
} keys[] = {
    {"users", HOST(users), take_users, .is_list = true},
    {"admins", HOST(admins), take_users, .is_list = true},
    {"slots", HOST(slots), take_slots, "1"},
    {"divide_compute", HOST(divide_compute), take_switch, "false"},
    {"max_lease", HOST(max_lease), take_time_limit, "none"},
    {"order", HOST(order), take_choice, "fair", .choices = fair_or_fifo},
    {"hold_back", HOST(hold_back), take_time, "30m"},
    {"grace", HOST(grace), take_time, "30s"},
    {"overrun", HOST(overrun), take_choice, "keep", .choices = keep_or_cancel},
    {"idle_limit", HOST(idle_limit), take_time_limit, "none"},
    {"over_memory", HOST(over_memory), take_choice, "keep", .choices = keep_or_cancel},
    {"nvidia_indices", HOST(nvidia_indices), take_switch, "false"},
    {"busy_memory", HOST(busy_memory), take_size_limit, "256M"},
    {"ignore_processes", HOST(ignored_processes), take_processes,
     "Xorg X Xwayland gnome-shell kwin_wayland kwin_x11 mutter sway weston Hyprland "
     "plasmashell kscreenlocker_greet sddm-greeter sddm-greeter-qt6 "
     "cosmic-comp cosmic-panel cosmic-workspaces cinnamon muffin marco xfwm4 gala budgie-wm "
     "niri labwc wayfire river picom xdg-desktop-portal mutter-x11-frames "
     "gamescope gamescope-wl gnome-remote-desktop-daemon",
     .is_list = true},
    {"contain", HOST(contain), take_switch, "false"},
    {"enforce", HOST(enforce), take_switch, "false"},
    {"enforce_cgroups", HOST(fenced_cgroups), take_cgroups, "user.slice", .is_list = true},
    {"slots", GPU(slots), take_slots},
    {"divide_compute", GPU(divide_compute), take_choice, .choices = on_or_off},
    {"mask", GPU(mask), take_choice, .choices = on_or_off},
    {"users", GPU(users), take_users, .is_list = true},
    {"hsa_override", GPU(hsa_override), take_gfx_version},
    {"env", GPU(variables), take_env, .is_list = true},
    {"gpus", USER(gpus), take_quota},
    {"weight", USER(weight), take_weight},
};

/* A key as the file gave it, in the section with that index. */
struct given_key {
    const struct key *key;
    size_t index;
    unsigned line;
    const char *value;
};

static const struct given_key *find_given(const struct parser *parser, const struct key *key,
                                          size_t index)
{
    for (size_t i = 0; i < parser->given_count; i++)
        if (parser->given[i].key == key && parser->given[i].index == index)
            return &parser->given[i];
    return NULL;
}

static int assign(const struct parser *parser, const struct key *key, char *value)
{
    void *rule = parser->config;
    if (key->section == SECTION_GPU)
        rule = &parser->config->gpu_rules[parser->index];
    else if (key->section == SECTION_USER)
        rule = &parser->config->quotas[parser->index];
    return key->take(&(struct assignment){key->name, value, key->choices, rule,
                                          (char *)rule + key->offset, parser->why});
}

/* Any key but a list may come again only with the same value. */
static int set_key(struct parser *parser, const struct key *key, const char *name, char *value)
{
    if (!*value)
        return REFUSE(parser->why, EINVAL, "%s has no value; give one, or remove the line",
                      key->name);
    int error = assign(parser, key, value);
    /* A list without items does not replace the default. */
    if (error || !value[strspn(value, LIST_SEPARATORS)])
        return error;
    const struct given_key *earlier = find_given(parser, key, parser->index);
    if (earlier && !key->is_list && strcasecmp(earlier->value, value) != 0)
        return REFUSE(parser->why, EINVAL, "%s already has another value, from line %u", name,
                      earlier->line);
    struct given_key *added = APPEND(parser->given, parser->given_count);
    if (!added)
        return REFUSE_NO_MEMORY(parser->why);
    *added = (struct given_key){key, parser->index, parser->line, value};
    return 0;
}

int config_set_key(struct parser *parser, const char *name, char *value)
{
    if (parser->section == SECTION_NONE)
        return REFUSE(parser->why, EINVAL, "'%.40s' comes before any section; start with [gpufs]",
                      name);
    char known[sizeof(parser->why->sentence)] = "";
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if (key->section != parser->section)
            continue;
        if (strcasecmp(key->name, name) == 0)
            return set_key(parser, key, name, value);
        ADD_TEXT(known, " %s", key->name);
    }
    return REFUSE(parser->why, EINVAL, "unknown key '%.40s'; this section takes:%s", name, known);
}

int config_copy_keys(struct parser *parser, size_t from)
{
    int error = 0;
    for (const struct key *key = keys; !error && key < keys + COUNT_OF(keys); key++) {
        const struct given_key *given =
            key->section == parser->section ? find_given(parser, key, from) : NULL;
        char value[CONFIG_LINE_SIZE];
        if (given && !find_given(parser, key, parser->index)) {
            SET_TEXT(value, given->value);
            error = assign(parser, key, value);
        }
    }
    return error;
}

int config_set_defaults(struct parser *parser)
{
    int error = 0;
    for (const struct key *key = keys; !error && key < keys + COUNT_OF(keys); key++)
        if (key->default_value && !find_given(parser, key, 0))
            error = assign(parser, key, strdupa(key->default_value));
    return error;
}
