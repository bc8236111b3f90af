/* What a section's header names. */
#include "array.h"
#include "fs/util/passwd.h"
#include "fs/util/text.h"
#include "parser.h"
#include "request.h"

/* One spelling for each GPU: a number loses its leading zeros, and a PCI address takes the kernel's
 * form. Sixteen digits are a card's unique id, not a number. */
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
        (given[strspn(given, LETTERS DIGITS "_.:-")] || strlen(given) >= GPU_ID_SIZE))
        return REFUSE(why, EINVAL,
                      "[gpu %.40s] must name one number, range, id or PCI address, or *", given);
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

/* A range of one GPU is its number. */
static int parse_range(char *given, struct gpu_rule *rule, struct refusal *why)
{
    uint64_t first, last;
    const char *first_text = text_trim(strsep(&given, "-"));
    if (parse_count("", first_text, 0, GPU_MAX - 1, &first, why) < 0 ||
        parse_count("", text_trim(given), first, GPU_MAX - 1, &last, why) < 0)
        return REFUSE(why, EINVAL, "a range of GPUs goes upwards and at most to %d, as [gpu 4-7]",
                      GPU_MAX - 1);
    if (first == last)
        return normalise_selector(first_text, rule->selector, why);
    rule->first = (unsigned)first;
    rule->end = (unsigned)last + 1;
    (void)snprintf(rule->selector, GPU_ID_SIZE, "%u-%u", rule->first, rule->end - 1);
    return 0;
}

static int enter_gpu(struct parser *parser, char *name)
{
    struct config *config = parser->config;
    struct gpu_rule wanted = {.line = parser->line};
    int error = strchr(name, '-') && !name[strspn(name, DIGITS BLANKS "-")]
                    ? parse_range(name, &wanted, parser->why)
                    : normalise_selector(name, wanted.selector, parser->why);
    if (error)
        return error;
    parser->section = SECTION_GPU;
    for (parser->index = 0; parser->index < config->gpu_rule_count; parser->index++)
        if (strcasecmp(config->gpu_rules[parser->index].selector, wanted.selector) == 0)
            return 0;
    if (!APPEND(config->gpu_rules, config->gpu_rule_count))
        return REFUSE_NO_MEMORY(parser->why);
    config->gpu_rules[parser->index] = wanted;
    return 0;
}

static int enter_principal(struct parser *parser, struct principal user)
{
    struct config *config = parser->config;
    parser->section = SECTION_USER;
    for (parser->index = 0; parser->index < config->quota_count; parser->index++)
        if (config->quotas[parser->index].user.kind == user.kind &&
            config->quotas[parser->index].user.id == user.id)
            return 0;
    if (!APPEND(config->quotas, config->quota_count))
        return REFUSE_NO_MEMORY(parser->why);
    config->quotas[parser->index].user = user;
    return 0;
}

static int enter_user(struct parser *parser, const char *name)
{
    struct principal user;
    int error = passwd_principal(name, &user, parser->why);
    return error ? error : enter_principal(parser, user);
}

static int expand_group(struct parser *parser, size_t index)
{
    AUTO_FREE uid_t *members = NULL;
    size_t count = 0;
    int error =
        passwd_members(parser->config->quotas[index].user.id, &members, &count, parser->why);
    for (size_t i = 0; !error && i < count; i++) {
        error = enter_principal(parser, (struct principal){PRINCIPAL_USER, .id = members[i]});
        if (!error)
            error = config_copy_keys(parser, index);
    }
    return error;
}

/* In the order of the file, so that a later group's key replaces an earlier one's. */
int config_expand_groups(struct parser *parser)
{
    struct config *config = parser->config;
    for (size_t i = 0; i < config->quota_count; i++) {
        int error = config->quotas[i].user.kind == PRINCIPAL_GROUP ? expand_group(parser, i) : 0;
        if (error)
            return error;
    }
    size_t kept = 0;
    for (size_t i = 0; i < config->quota_count; i++)
        if (config->quotas[i].user.kind != PRINCIPAL_GROUP)
            config->quotas[kept++] = config->quotas[i];
    config->quota_count = kept;
    return 0;
}

int config_enter_section(struct parser *parser, char *header)
{
    char *name = text_trim(header);
    const char *kind = strsep(&name, BLANKS);
    if (strcasecmp(kind, "gpu") == 0 && name)
        return enter_gpu(parser, text_trim(name));
    if (strcasecmp(kind, "user") == 0 && name)
        return enter_user(parser, text_trim(name));
    if (strcasecmp(kind, "gpufs") != 0 || name)
        return REFUSE(parser->why, EINVAL,
                      "unknown section '%.40s'; there are [gpufs], [gpu N] and [user NAME]", kind);
    parser->section = SECTION_HOST;
    parser->index = 0;
    return 0;
}
