#include "check.h"

#include "fs/config/file.h"
#include "fs/util/text.h"
#include "fs/util/users.h"
#include "probe.h"
#include "report.h"
#include "runtimes.h"

enum { WARNINGS_MAX = 8 };

/* Discovery's callback has no context, and what it says is printed after the GPUs. */
static struct {
    size_t count;
    struct refusal first[WARNINGS_MAX];
} warnings;

static void keep_warning(const char *sentence)
{
    if (warnings.count < WARNINGS_MAX)
        SET_TEXT(warnings.first[warnings.count].sentence, sentence);
    warnings.count++;
}

/* Leaves out those about /dev/kfd and unusable cards, which have findings with a fix. */
static void report_warnings(struct report *report, const struct unusable_card *cards, int count)
{
    for (size_t i = 0; i < MIN(warnings.count, (size_t)WARNINGS_MAX); i++) {
        const char *sentence = warnings.first[i].sentence;
        bool is_told = strstr(sentence, "/dev/kfd") != NULL;
        for (int card = 0; card < count; card++)
            is_told |= strstr(sentence, cards[card].pci) != NULL;
        if (!is_told)
            report_finding(report, SEVERITY_NOTE, "%s", sentence);
    }
    if (warnings.count > WARNINGS_MAX)
        report_finding(report, SEVERITY_NOTE, "The daemon logs %zu more warnings when it starts.",
                       warnings.count - WARNINGS_MAX);
}

/* A card with another driver may be meant for the display alone, so that is only a note. */
static void report_unusable(struct report *report, const struct unusable_card *card)
{
    if (strcmp(card->driver, "amdgpu") == 0) {
        report_finding(report, SEVERITY_PROBLEM,
                       "KFD does not list the AMD GPU %s, so ROCm cannot use it.", card->pci);
        report_fix(report, "`sudo dmesg | grep -i kfd` tells why. The kernel must know the chip "
                           "and have CONFIG_HSA_AMD; some chips need a slot with PCIe atomics.");
        return;
    }
    bool is_amd = card->vendor == VENDOR_AMD;
    report_finding(report, SEVERITY_NOTE, "The %s GPU %s has %s%s, so %s cannot use it.",
                   is_amd ? "AMD" : "NVIDIA", card->pci,
                   *card->driver ? "the driver " : "no driver", card->driver,
                   is_amd ? "ROCm" : "CUDA");
    report_fix(report, "Install and load the driver %s for it.", is_amd ? "amdgpu" : "nvidia");
}

static int check_discovery(struct report *report, const struct inventory *inventory)
{
    struct unusable_card cards[GPU_MAX];
    int count = inventory->simulated ? 0 : runtimes_find_unusable(inventory, cards);
    if (count < 0)
        return count;
    report_warnings(report, cards, count);
    for (int i = 0; i < count; i++)
        report_unusable(report, &cards[i]);
    if (inventory->count == 0) {
        report_finding(report, SEVERITY_PROBLEM, "No usable GPU was found.");
        report_fix(report, "Load its driver (amdgpu, nvidia, i915 or xe), or pass its nodes into "
                           "this container. To try gpufs without a GPU, add `--simulate 4`.");
    }
    return 0;
}

/* The caller frees the inventory, also after an error. */
static int check_hardware(struct report *report, const struct options *options,
                          struct inventory **inventory)
{
    warnings.count = 0;
    int error = options->simulate ? probe_simulate(options->simulate, inventory)
                                  : probe_host(keep_warning, inventory);
    if (!error)
        error = check_gpus(report, *inventory);
    if (!error)
        error = check_discovery(report, *inventory);
    if (!error)
        check_nodes(report, *inventory);
    return error;
}

/* Numbers are in the state file, so a section that has one cannot be judged here. */
static void check_sections(struct report *report, const struct config *config,
                           const struct inventory *inventory, const char *path)
{
    for (size_t r = 0; r < config->gpu_rule_count; r++) {
        const struct gpu_rule *rule = &config->gpu_rules[r];
        bool is_used = strlen(rule->selector) <= strlen("255") &&
                       !rule->selector[strspn(rule->selector, DIGITS "*")];
        for (size_t i = 0; i < inventory->count; i++)
            is_used |= gpu_rule_match(rule, GPU_MAX, &inventory->devices[i]) != MATCH_NONE;
        if (!is_used)
            report_finding(report, SEVERITY_NOTE, "%s:%u: [gpu %s] names no GPU of this host.",
                           path, rule->line, rule->selector);
    }
}

static int check_user(struct report *report, const struct config *config, const char *path)
{
    if (getuid() == 0 || config->users.count == 0)
        return 0;
    AUTO_FREE gid_t *groups = malloc((NGROUPS_MAX + 1) * sizeof(gid_t));
    if (!groups)
        return -ENOMEM;
    groups[0] = getgid();
    int others = getgroups(NGROUPS_MAX, groups + 1);
    struct identity who = {
        .uid = getuid(), .group_count = 1 + (size_t)MAX(others, 0), .groups = groups};
    if (principals_include(&config->users, &who) || principals_include(&config->admins, &who))
        return 0;
    report_finding(report, SEVERITY_PROBLEM, "You (%s) are not among the users who may allocate.",
                   user_name(who.uid));
    report_fix(report, "Have an admin add you to `users` in %s.", path);
    return 0;
}

static int check_config(struct report *report, const struct options *options,
                        const struct inventory *inventory)
{
    struct config *config = NULL;
    struct refusal why;
    if (config_load(options, &config, &why) < 0) {
        report_finding(report, SEVERITY_PROBLEM, "%s", why.sentence);
        report_fix(report, "Correct the configuration; gpufs does not start with this one.");
        return 0;
    }
    check_sections(report, config, inventory, options->config_path);
    int error = check_user(report, config, options->config_path);
    config_free(config);
    return error;
}

int check_run(const struct options *options)
{
    struct report report = {.out = stdout};
    struct inventory *inventory = NULL;
    int error = check_hardware(&report, options, &inventory);
    if (!error)
        error = check_config(&report, options, inventory);
    inventory_free(inventory);
    if (error)
        report_finding(&report, SEVERITY_PROBLEM, "The check could not finish: %s.",
                       strerror(-error));
    if (report.problems)
        report_line(&report, "", "%u problem%s.", report.problems, report.problems > 1 ? "s" : "");
    else
        report_line(&report, "", "No problems.");
    return fflush(stdout) == 0 && report.problems == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
