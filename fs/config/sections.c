/* What a section's header names. */
#include "array.h"
#include "fs/util/text.h"
#include "fs/util/users.h"
#include "keys.h"
#include "request.h"

/* Gives a number without leading zeros, and a PCI address in the kernel's form. */
static int normalise_selector(const char *given, char selector[GPU_ID_SIZE], struct refusal *why)
{
    char domain[9] = "0", bus[3], rest[6];
    int end = 0;
    uint64_t number;
    if (!given[strspn(given, DIGITS)] && strlen(given) < 16) {
        int error = parse_count("[gpu N]", given, 0, GPU_MAX - 1, &number, why);
        if (!error)
            (void)snprintf(selector, GPU_ID_SIZE, "%u", (unsigned)number);
        return error;
    }
    if (strcmp(given, "*") != 0 &&
        (given[strspn(given, LETTERS DIGITS "_.:-")] || strlen(given) >= GPU_ID_SIZE ||
         (strchr(given, '-') && !given[strspn(given, DIGITS "-")])))
        return REFUSE(why, EINVAL, "[gpu %.40s] must name one number, id or PCI address, or *",
                      given);
    bool is_address = strchr(given, ':') == strrchr(given, ':')
                          ? sscanf(given, "%2[0-9a-fA-F]:%5[0-9a-fA-F.]%n", bus, rest, &end) == 2
                          : sscanf(given, "%8[0-9a-fA-F]:%2[0-9a-fA-F]:%5[0-9a-fA-F.]%n", domain,
                                   bus, rest, &end) == 3;
    if (is_address && !given[end])
        (void)snprintf(selector, GPU_ID_SIZE, "%04lx:%02lx:%s%s", strtoul(domain, NULL, 16),
                       strtoul(bus, NULL, 16), rest, strchr(rest, '.') ? "" : ".0");
    else
        (void)snprintf(selector, GPU_ID_SIZE, "%s", given);
    return 0;
}

static int enter_gpu(struct config *config, const char *name, unsigned line, size_t *index,
                     struct refusal *why)
{
    struct gpu_rule wanted = {.line = line};
    int error = normalise_selector(name, wanted.selector, why);
    if (error)
        return error;
    for (*index = 0; *index < config->gpu_rule_count; ++*index)
        if (strcasecmp(config->gpu_rules[*index].selector, wanted.selector) == 0)
            return 0;
    struct gpu_rule *rule = APPEND(config->gpu_rules, config->gpu_rule_count);
    if (!rule)
        return REFUSE_NO_MEMORY(why);
    *rule = wanted;
    return 0;
}

static int enter_user(struct config *config, const char *name, size_t *index, struct refusal *why)
{
    struct principal user;
    int error = principal_find(name, &user, why);
    if (error)
        return error;
    if (user.kind == PRINCIPAL_GROUP)
        return REFUSE(why, EINVAL, "a quota is for one user or for *, not for a group");
    for (*index = 0; *index < config->quota_count; ++*index)
        if (config->quotas[*index].user.kind == user.kind &&
            config->quotas[*index].user.id == user.id)
            return 0;
    struct quota_rule *rule = APPEND(config->quotas, config->quota_count);
    if (!rule)
        return REFUSE_NO_MEMORY(why);
    rule->user = user;
    return 0;
}

int config_enter_section(struct config *config, char *header, unsigned line,
                         struct section *section, struct refusal *why)
{
    char *rest = text_trim(header);
    const char *kind = strsep(&rest, " \t");
    const char *name = rest ? text_trim(rest) : NULL;
    *section = (struct section){.kind = SECTION_HOST};
    if (strcasecmp(kind, "gpufs") == 0 && !name)
        return 0;
    section->kind = SECTION_GPU;
    if (strcasecmp(kind, "gpu") == 0 && name)
        return enter_gpu(config, name, line, &section->index, why);
    section->kind = SECTION_USER;
    if (strcasecmp(kind, "user") == 0 && name)
        return enter_user(config, name, &section->index, why);
    return REFUSE(why, EINVAL,
                  "unknown section '%.40s'; there are [gpufs], [gpu N] and [user NAME]", kind);
}
