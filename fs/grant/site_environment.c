/* The extra variables that the configuration gives to GPUs. */
#include "environment.h"

/* The variable of the narrowest rule that gives the GPU one of that name, or NULL. */
static const struct variable *variable_of(const struct access *access, unsigned number,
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

static const struct variable *first_variable(const struct access *access, const char *name)
{
    FOR_EACH_GPU(number, access->gpus) {
        const struct variable *variable = variable_of(access, number, name);
        if (variable)
            return variable;
    }
    return NULL;
}

bool site_environment_sets(const struct access *access, const char *name)
{
    return first_variable(access, name) != NULL;
}

static void print_values(const struct access *access, const char *name, FILE *out)
{
    const char *printed[GPU_MAX];
    size_t count = 0;
    FOR_EACH_GPU(number, access->gpus) {
        const struct variable *variable = variable_of(access, number, name);
        bool is_new = variable != NULL;
        for (size_t i = 0; is_new && i < count; i++)
            is_new = strcmp(printed[i], variable->value) != 0;
        if (is_new) {
            (void)fprintf(out, "%s%s", count ? "," : "", variable->value);
            printed[count++] = variable->value;
        }
    }
}

void site_environment_print(const struct access *access, const char *prefix, FILE *out)
{
    const struct config *config = access->host->config;
    for (size_t r = 0; r < config->gpu_rule_count; r++) {
        for (size_t v = 0; v < config->gpu_rules[r].variable_count; v++) {
            const struct variable *variable = &config->gpu_rules[r].variables[v];
            const struct variable *first = first_variable(access, variable->name);
            if (!first || first != variable)
                continue;
            (void)fprintf(out, "%s%s=", prefix, variable->name);
            print_values(access, variable->name, out);
            (void)fputc('\n', out);
        }
    }
}
