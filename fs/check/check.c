/* The order of the checks, and those of the configuration. */
#include "check.h"

#include "fs/config/file.h"
#include "fs/enclosure/enclosures.h"
#include "fs/grant/grant.h"
#include "fs/util/passwd.h"
#include "fs/util/text.h"
#include "probe.h"

/* Only the state file has the GPUs' numbers, so such a section cannot be judged here. */
static bool goes_by_number(const struct gpu_rule *rule)
{
    return rule->end || (strlen(rule->selector) <= strlen("255") &&
                         !rule->selector[strspn(rule->selector, DIGITS)]);
}

static void check_section(const struct gpu_rule *rule, const struct inventory *inventory,
                          const char *path)
{
    if (goes_by_number(rule) || strcmp(rule->selector, "*") == 0)
        return;
    for (size_t i = 0; i < inventory->count; i++)
        if (gpu_rule_match(rule, GPU_MAX, &inventory->devices[i]) != MATCH_NONE)
            return;
    report_line(LINE_NOTE, "%s:%u: [gpu %s] names no GPU of this host.", path, rule->line,
                rule->selector);
}

static void check_division(const struct config *config, const struct inventory *inventory)
{
    bool is_sure = true;
    for (size_t i = 0; i < config->gpu_rule_count; i++)
        is_sure &= !goes_by_number(&config->gpu_rules[i]);
    for (unsigned i = 0; i < inventory->count; i++) {
        struct gpu gpu = {.number = i, .device = inventory->devices[i]};
        rules_apply(config, &gpu);
        unsigned most = compute_exceeded_limit(&gpu);
        if (!most)
            continue;
        report_line(is_sure ? LINE_PROBLEM : LINE_NOTE,
                    "divide_compute can make at most %u slots of the GPU %s, not %u%s.", most,
                    gpu.device.pci, gpu.configured_slots,
                    is_sure ? "" : ", if the GPUs still have the numbers of a first start");
        report_line(LINE_FIX, "Lower its slots, or set divide_compute = false for it; gpufs does "
                              "not start otherwise.");
        return;
    }
}

static bool may_allocate(const struct config *config)
{
    gid_t groups[1 + NGROUPS_MAX] = {getgid()};
    int others = getgroups(NGROUPS_MAX, groups + 1);
    struct identity who = {
        .uid = getuid(), .group_count = 1 + (size_t)MAX(others, 0), .groups = groups};
    return who.uid == 0 || config->users.count == 0 || principals_include(&config->users, &who) ||
           principals_include(&config->admins, &who);
}

static void check_config(const struct options *options, const struct inventory *inventory)
{
    struct config *config = NULL;
    struct refusal why;
    if (config_load(options, &config, &why) < 0) {
        report_line(LINE_PROBLEM, "%s", why.sentence);
        report_line(LINE_FIX, "Correct the configuration; gpufs does not start with this one.");
        return;
    }
    for (size_t i = 0; i < config->gpu_rule_count; i++)
        check_section(&config->gpu_rules[i], inventory, options->config_path);
    check_division(config, inventory);
    if (config->contain && geteuid() == 0 && containment_check(&why) < 0) {
        report_line(LINE_PROBLEM, "Every job of gpufs-run would be refused: %s.", why.sentence);
        report_line(LINE_FIX, "Set contain = false in %s.", options->config_path);
    }
    if (!may_allocate(config)) {
        char user[USER_NAME_SIZE];
        passwd_user_name(getuid(), user);
        report_line(LINE_PROBLEM, "You (%s) are not among the users who may allocate.", user);
        report_line(LINE_FIX, "Have an admin add you to `users` in %s.", options->config_path);
    }
    config_free(config);
}

int check_run(const struct options *options)
{
    struct inventory *inventory = NULL;
    int error = check_gpus(options->simulate, &inventory) ?: check_containers(inventory);
    if (error) {
        report_line(LINE_PROBLEM, "The check could not finish: %s.", strerror(-error));
    } else {
        check_nodes(inventory);
        check_config(options, inventory);
    }
    inventory_free(inventory);
    return report_finish();
}
