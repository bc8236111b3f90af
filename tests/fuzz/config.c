/* A configuration is refused with its line, or keeps within what the allocator relies on. */
#include "fs/config/file.h"
#include "fuzz.h"
#include "request.h"

#include <grp.h>
#include <pwd.h>

/* Names of three letters exist. A directory service must not be asked for made-up ones. */

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

int getpwnam_r(const char *name, struct passwd *user, char *room, size_t size,
               struct passwd **found)
{
    (void)snprintf(room, size, "%s", name);
    *user = (struct passwd){.pw_name = room, .pw_uid = 1001};
    *found = strlen(name) == 3 ? user : NULL;
    return 0;
}

int getgrnam_r(const char *name, struct group *group, char *room, size_t size, struct group **found)
{
    (void)snprintf(room, size, "%s", name);
    *group = (struct group){.gr_name = room, .gr_gid = 2001};
    *found = strlen(name) == 3 ? group : NULL;
    return 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void check_gpu_rule(const struct gpu_rule *rule)
{
    assert(*rule->selector && IS_TERMINATED(rule->selector) && IS_TERMINATED(rule->hsa_override));
    assert(rule->slots <= SLOTS_MAX);
    /* env.sh is sourced, and never quotes. */
    for (size_t i = 0; i < rule->variable_count; i++) {
        const struct variable *variable = &rule->variables[i];
        assert(*variable->name && !strpbrk(variable->name, "= \t\n'\"`$\\;&|<>()"));
        assert(!strpbrk(variable->value, " \t\n'\"`$\\;&|<>()"));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FCLOSE FILE *file = size ? fmemopen((void *)data, size, "r") : NULL;
    struct config *config = NULL;
    struct refusal why = {""};
    int error = config_read(file, "file", &config, &why);
    if (error) {
        assert(error == -EINVAL && !config && strncmp(why.sentence, "file:", 5) == 0);
        return 0;
    }
    assert(config->slots >= 1 && config->slots <= SLOTS_MAX);
    assert(config->max_lease >= 0 && config->hold_back >= 0);
    for (size_t i = 0; i < config->gpu_rule_count; i++)
        check_gpu_rule(&config->gpu_rules[i]);
    config_free(config);
    return 0;
}
