/* The variables that the configuration adds. */
#include "grant.h"

/* That of the narrowest rule that gives the GPU one of that name, or NULL. */
static const struct variable *site_variable(const struct access *access, unsigned number,
                                            const char *name)
{
    const struct config *config = access->host->config;
    const struct gpu *gpu = access->host->gpus[number];
    const struct variable *found = NULL;
    enum rule_match narrowest = MATCH_ALL;
    for (size_t r = 0; r < config->gpu_rule_count; r++) {
        const struct gpu_rule *rule = &config->gpu_rules[r];
        for (size_t v = 0; v < rule->variable_count; v++) {
            if (strcmp(rule->variables[v].name, name) != 0)
                continue;
            enum rule_match match = gpu_rule_match(rule, number, &gpu->device);
            if (match >= narrowest) {
                narrowest = match;
                found = &rule->variables[v];
            }
        }
    }
    return found;
}

const struct variable *first_site_variable(const struct access *access, const char *name)
{
    FOR_EACH_GPU(number, access->gpus) {
        const struct variable *variable = site_variable(access, number, name);
        if (variable)
            return variable;
    }
    return NULL;
}

static void print_site_values(const struct access *access, const char *name, FILE *out)
{
    const char *printed[GPU_MAX];
    size_t count = 0;
    FOR_EACH_GPU(number, access->gpus) {
        const struct variable *variable = site_variable(access, number, name);
        bool is_new = variable != NULL;
        for (size_t i = 0; is_new && i < count; i++)
            is_new = strcmp(printed[i], variable->value) != 0;
        if (is_new) {
            (void)fprintf(out, "%s%s", count ? "," : "", variable->value);
            printed[count++] = variable->value;
        }
    }
}

void print_site_variables(const struct access *access, const char *prefix, FILE *out)
{
    const struct config *config = access->host->config;
    for (size_t r = 0; r < config->gpu_rule_count; r++) {
        for (size_t v = 0; v < config->gpu_rules[r].variable_count; v++) {
            const struct variable *variable = &config->gpu_rules[r].variables[v];
            const struct variable *first = first_site_variable(access, variable->name);
            if (!first || first != variable)
                continue;
            (void)fprintf(out, "%s%s=", prefix, variable->name);
            print_site_values(access, variable->name, out);
            (void)fputc('\n', out);
        }
    }
}
