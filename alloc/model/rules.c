/* What the configuration means for a GPU, a user or a lease. */
#include "model.h"

bool principals_include(const struct principals *principals, const struct identity *who)
{
    for (size_t i = 0; i < principals->count; i++) {
        const struct principal *member = &principals->members[i];
        if (member->kind == PRINCIPAL_EVERYONE ||
            (member->kind == PRINCIPAL_USER && member->id == who->uid))
            return true;
        for (size_t g = 0; member->kind == PRINCIPAL_GROUP && g < who->group_count; g++)
            if (who->groups[g] == member->id)
                return true;
    }
    return false;
}

enum rule_match gpu_rule_match(const struct gpu_rule *rule, unsigned number,
                               const struct device *device)
{
    char digits[12];
    (void)snprintf(digits, sizeof(digits), "%u", number);
    if (strcmp(rule->selector, "*") == 0)
        return MATCH_ALL;
    if (number >= rule->first && number < rule->end)
        return MATCH_RANGE;
    if (strcasecmp(rule->selector, device->pci) == 0)
        return MATCH_CARD;
    if (strcmp(rule->selector, digits) == 0 || strcasecmp(rule->selector, device->id) == 0)
        return MATCH_GPU;
    return strcasecmp(rule->selector, device->card) == 0 ? MATCH_CARD : MATCH_NONE;
}

static void apply_rule(const struct gpu_rule *rule, struct gpu *gpu)
{
    if (rule->slots)
        gpu->configured_slots = rule->slots;
    if (rule->mask != SETTING_UNSET)
        gpu->masked = rule->mask == SETTING_ON;
    if (rule->divide_compute != SETTING_UNSET)
        gpu->divides_compute = rule->divide_compute == SETTING_ON;
    if (rule->users.count)
        gpu->users = &rule->users;
    if (*rule->hsa_override)
        gpu->hsa_override = strcmp(rule->hsa_override, "none") == 0 ? "" : rule->hsa_override;
}

void rules_apply(const struct config *config, struct gpu *gpu)
{
    gpu->configured_slots = config->slots;
    gpu->masked = false;
    gpu->divides_compute = config->divide_compute;
    gpu->users = NULL;
    gpu->hsa_override = gpu->device.gfx_override;
    for (enum rule_match match = MATCH_ALL; match <= MATCH_GPU; match++)
        for (size_t i = 0; i < config->gpu_rule_count; i++)
            if (gpu_rule_match(&config->gpu_rules[i], gpu->number, &gpu->device) == match)
                apply_rule(&config->gpu_rules[i], gpu);
}

uint64_t rules_quota(const struct config *config, uid_t uid)
{
    uint64_t quota = NO_QUOTA;
    for (size_t i = 0; i < config->quota_count; i++) {
        const struct quota_rule *rule = &config->quotas[i];
        if (!rule->is_set)
            continue;
        if (rule->user.kind == PRINCIPAL_EVERYONE)
            quota = rule->gpus;
        else if (rule->user.id == uid)
            return rule->gpus;
    }
    return quota;
}

double rules_weight(const struct config *config, uid_t uid)
{
    uint64_t weight = WHOLE_GPU;
    for (size_t i = 0; i < config->quota_count; i++) {
        const struct quota_rule *rule = &config->quotas[i];
        if (rule->weight && rule->user.kind == PRINCIPAL_EVERYONE)
            weight = rule->weight;
        else if (rule->weight && rule->user.id == uid)
            return as_cards(rule->weight);
    }
    return as_cards(weight);
}

uint64_t rules_budget(const struct config *config, uid_t uid, uint64_t used)
{
    uint64_t quota = rules_quota(config, uid);
    return quota == NO_QUOTA ? quota : quota - MIN(quota, used);
}

void rules_start_lease(const struct config *config, struct terms *terms, int64_t lease,
                       int64_t from)
{
    int64_t limit = config->max_lease;
    terms->lease = limit && (lease == 0 || lease > limit) ? limit : lease;
    terms->is_cut = false;
    terms->lease_until = terms->lease ? from + terms->lease : NEVER;
}

bool rules_allow_user(const struct config *config, const struct identity *who)
{
    return who->admin || config->users.count == 0 || principals_include(&config->users, who);
}

bool rules_allow_gpu(const struct gpu *gpu, const struct identity *who, bool named)
{
    return !gpu->users || (who->admin && named) || principals_include(gpu->users, who);
}

/* No group can have this id. */
#define ANY_GROUP ((gid_t)(-1))

static bool names_group(const struct principals *principals, gid_t group)
{
    for (size_t i = 0; i < principals->count; i++)
        if (principals->members[i].kind == PRINCIPAL_GROUP &&
            (principals->members[i].id == group || group == ANY_GROUP))
            return true;
    return false;
}

bool rules_name_group(const struct config *config, gid_t group)
{
    for (size_t i = 0; i < config->gpu_rule_count; i++)
        if (names_group(&config->gpu_rules[i].users, group))
            return true;
    return names_group(&config->users, group);
}

bool rules_name_any_group(const struct config *config)
{
    return names_group(&config->admins, ANY_GROUP) || rules_name_group(config, ANY_GROUP);
}
