/* What a section's header names. */
#include "array.h"
#include "fs/util/directory.h"
#include "fs/util/text.h"
#include "parser.h"
#include "request.h"

/* One spelling for each GPU: a number loses its leading zeros, and a PCI address takes the kernel's
 * form. Sixteen digits are a card's unique id, not a number, and 0-3 is not an id. */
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

static int enter_gpu(struct parser *parser, const char *name)
{
    struct config *config = parser->config;
    struct gpu_rule wanted = {.line = parser->line};
    int error = normalise_selector(name, wanted.selector, parser->why);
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

static int enter_user(struct parser *parser, const char *name)
{
    struct config *config = parser->config;
    struct principal user;
    int error = directory_principal(name, &user, parser->why);
    if (error)
        return error;
    if (user.kind == PRINCIPAL_GROUP)
        return REFUSE(parser->why, EINVAL, "a quota is for one user or for *, not for a group");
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
