#include "keys.h"

#include "array.h"
#include "fs/util/text.h"
#include "fs/util/users.h"
#include "gpu_variables.h"
#include "request.h"

/* A key and where its value goes. */
struct assignment {
    const char *name;
    char *value;
    struct config *config;
    struct gpu_rule *gpu;
    struct quota_rule *quota;
    struct refusal *why;
};

static bool is_one_of(const char *word, const char *choices)
{
    char padded[16];
    return snprintf(padded, sizeof(padded), "|%s|", word) < (int)sizeof(padded) &&
           !strchr(word, '|') && strcasestr(choices, padded);
}

static bool is_unlimited(const char *value)
{
    return is_one_of(value, "|none|unlimited|");
}

/* Cuts the next item off a list. NULL at its end. */
static char *next_item(char **rest)
{
    return strtok_r(*rest, ", \t", rest);
}

static int take_switch(const struct assignment *a, bool *on)
{
    *on = is_one_of(a->value, "|true|yes|on|1|");
    if (*on || is_one_of(a->value, "|false|no|off|0|"))
        return 0;
    return REFUSE(a->why, EINVAL, "%s is true or false, not '%.40s'", a->name, a->value);
}

static int take_time(const struct assignment *a, int64_t *time)
{
    int error = parse_duration(a->name, a->value, time, a->why);
    return !error && *time == 0 ? REFUSE(a->why, EINVAL, "%s must be longer than 0", a->name)
                                : error;
}

static int take_principals(const struct assignment *a, struct principals *principals)
{
    size_t before = principals->count;
    for (char *rest = a->value, *name; (name = next_item(&rest));) {
        struct principal *member = APPEND(principals->members, principals->count);
        if (!member)
            return REFUSE_NO_MEMORY(a->why);
        int error = principal_find(name, member, a->why);
        if (error)
            return error;
        SET_TEXT(member->name, name);
        if ((member->kind == PRINCIPAL_EVERYONE) !=
            (principals->members[0].kind == PRINCIPAL_EVERYONE))
            return REFUSE(a->why, EINVAL, "%s has both * (everyone) and names; keep one of them",
                          a->name);
    }
    return principals->count > before ? 0 : REFUSE(a->why, EINVAL, "%s names nobody", a->name);
}

static int set_users(const struct assignment *a)
{
    return take_principals(a, a->gpu ? &a->gpu->users : &a->config->users);
}

static int set_admins(const struct assignment *a)
{
    return take_principals(a, &a->config->admins);
}

static int set_slots(const struct assignment *a)
{
    uint64_t slots = 0;
    int error = parse_count(a->name, a->value, 1, SLOTS_MAX, &slots, a->why);
    *(a->gpu ? &a->gpu->slots : &a->config->slots) = (unsigned)slots;
    return error;
}

static int set_max_lease(const struct assignment *a)
{
    return is_unlimited(a->value) ? 0 : take_time(a, &a->config->max_lease);
}

static int set_hold_back(const struct assignment *a)
{
    return take_time(a, &a->config->hold_back);
}

static int set_nvidia_indices(const struct assignment *a)
{
    return take_switch(a, &a->config->nvidia_indices);
}

static int set_busy_memory(const struct assignment *a)
{
    a->config->busy_memory = UINT64_MAX;
    return is_unlimited(a->value) ? 0
                                  : parse_size(a->name, a->value, &a->config->busy_memory, a->why);
}

/* "none" stays in the list, where it keeps the default away and matches no real program. */
static int set_ignore_processes(const struct assignment *a)
{
    for (char *rest = a->value, *name; (name = next_item(&rest));) {
        struct ignored_process *process =
            APPEND(a->config->ignored_processes, a->config->ignored_count);
        if (!process)
            return REFUSE_NO_MEMORY(a->why);
        SET_TEXT(process->name, basename(name));
    }
    return 0;
}

static int set_enforce(const struct assignment *a)
{
    return take_switch(a, &a->config->enforce);
}

static int set_enforce_cgroups(const struct assignment *a)
{
    for (char *rest = a->value, *name; (name = next_item(&rest));) {
        struct fenced_cgroup *cgroup = APPEND(a->config->fenced_cgroups, a->config->fenced_count);
        if (!cgroup)
            return REFUSE_NO_MEMORY(a->why);
        SET_TEXT(cgroup->name, name);
    }
    return 0;
}

static int set_mask(const struct assignment *a)
{
    bool on;
    int error = take_switch(a, &on);
    a->gpu->mask = on ? SETTING_ON : SETTING_OFF;
    return error;
}

static int set_hsa_override(const struct assignment *a)
{
    char parts[3][4];
    int end = 0;
    if (strcasecmp(a->value, "none") == 0)
        SET_TEXT(a->gpu->hsa_override, "none");
    else if (sscanf(a->value, "%3[0-9].%3[0-9].%3[0-9]%n", parts[0], parts[1], parts[2], &end) ==
                 3 &&
             !a->value[end])
        SET_TEXT(a->gpu->hsa_override, a->value);
    else
        return REFUSE(a->why, EINVAL, "%s is a version such as 10.3.0, or none, not '%.40s'",
                      a->name, a->value);
    return 0;
}

static int set_env(const struct assignment *a)
{
    char *value = a->value;
    const char *name = text_trim(strsep(&value, "="));
    if (!value || !*name || strchr(DIGITS, *name) || name[strspn(name, LETTERS DIGITS "_")] ||
        strlen(name) >= sizeof(a->gpu->variables->name))
        return REFUSE(a->why, EINVAL, "env takes NAME=value, as in: env = NCCL_IB_HCA=mlx5_0");
    value = text_trim(value);
    /* zsh expands an = at the start or after a colon. */
    if (value[strspn(value, LETTERS DIGITS "_@%+=:,./-")] || *value == '=' || strstr(value, ":="))
        return REFUSE(a->why, EINVAL,
                      "the value of %s would need quoting; use letters, digits and _@%%+=:,./-",
                      name);
    if (gpu_variable_is_reserved(name))
        return REFUSE(a->why, EINVAL, "gpufs sets %s itself%s", name,
                      strncmp(name, "HSA", 3) == 0 ? "; use the key hsa_override" : "");
    for (size_t i = 0; i < a->gpu->variable_count; i++)
        if (strcmp(a->gpu->variables[i].name, name) == 0 &&
            strcmp(a->gpu->variables[i].value, value) != 0)
            return REFUSE(a->why, EINVAL, "%s already has another value for this GPU", name);
    struct variable *variable = APPEND(a->gpu->variables, a->gpu->variable_count);
    if (!variable)
        return REFUSE_NO_MEMORY(a->why);
    SET_TEXT(variable->name, name);
    SET_TEXT(variable->value, value);
    return 0;
}

static int set_quota(const struct assignment *a)
{
    a->quota->gpus = NO_QUOTA;
    a->quota->is_set = true;
    return is_unlimited(a->value) ? 0
                                  : parse_billionths(a->name, a->value, &a->quota->gpus, a->why);
}

static const struct key {
    const char *name;
    int (*set)(const struct assignment *assignment);
    enum section_kind section;
    bool adds;
} keys[] = {
    {"users", set_users, SECTION_HOST, true},
    {"admins", set_admins, SECTION_HOST, true},
    {"slots", set_slots, SECTION_HOST, false},
    {"max_lease", set_max_lease, SECTION_HOST, false},
    {"hold_back", set_hold_back, SECTION_HOST, false},
    {"nvidia_indices", set_nvidia_indices, SECTION_HOST, false},
    {"busy_memory", set_busy_memory, SECTION_HOST, false},
    {"ignore_processes", set_ignore_processes, SECTION_HOST, true},
    {"enforce", set_enforce, SECTION_HOST, false},
    {"enforce_cgroups", set_enforce_cgroups, SECTION_HOST, true},
    {"slots", set_slots, SECTION_GPU, false},
    {"mask", set_mask, SECTION_GPU, false},
    {"users", set_users, SECTION_GPU, true},
    {"hsa_override", set_hsa_override, SECTION_GPU, false},
    {"env", set_env, SECTION_GPU, true},
    {"gpus", set_quota, SECTION_USER, false},
};

static int refuse_key(enum section_kind section, const char *name, struct refusal *why)
{
    if (section == SECTION_NONE)
        return REFUSE(why, EINVAL, "'%.40s' comes before any section; start with [gpufs]", name);
    char known[200] = "";
    for (size_t i = 0, used = 0; i < COUNT_OF(keys); i++)
        if (keys[i].section == section)
            used += (size_t)snprintf(known + used, sizeof(known) - used, " %s", keys[i].name);
    return REFUSE(why, EINVAL, "unknown key '%.40s'; this section takes:%s", name, known);
}

int config_set_key(struct config *config, struct section section, const char *name, char *value,
                   bool *adds, struct refusal *why)
{
    const struct key *key = keys;
    while (key < keys + COUNT_OF(keys) &&
           (key->section != section.kind || strcasecmp(key->name, name) != 0))
        key++;
    if (key == keys + COUNT_OF(keys))
        return refuse_key(section.kind, name, why);
    if (!*value)
        return REFUSE(why, EINVAL, "%s has no value; give one, or remove the line", key->name);
    *adds = key->adds;
    return key->set(&(struct assignment){
        .name = key->name,
        .value = value,
        .config = config,
        .gpu = section.kind == SECTION_GPU ? &config->gpu_rules[section.index] : NULL,
        .quota = section.kind == SECTION_USER ? &config->quotas[section.index] : NULL,
        .why = why,
    });
}
