/* The configuration file: its keys, the ways that people type it, and its mistakes. */
#include "fs/config/file.h"
#include "request.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static int read_bytes(const char *text, size_t size, struct config **config, struct refusal *why)
{
    AUTO_FCLOSE FILE *file = fmemopen((void *)text, size, "r");
    assert_non_null(file);
    return config_read(file, "f", config, why);
}

static struct config *accepted(const char *text)
{
    struct config *config = NULL;
    struct refusal why;
    if (read_bytes(text, strlen(text), &config, &why) != 0)
        fail_msg("'%s': %s", text, why.sentence);
    return config;
}

static void check_refused(const char *text, size_t size, const char *start)
{
    struct config *config = NULL;
    struct refusal why = {""};
    if (read_bytes(text, size, &config, &why) != -EINVAL ||
        strncmp(why.sentence, start, strlen(start)) != 0)
        fail_msg("'%s' gave \"%s\"", text, why.sentence);
    assert_null(config);
}

static void check_member(const struct principals *list, size_t index, int kind, id_t id)
{
    assert_true(index < list->count);
    assert_int_equal(list->members[index].kind, kind);
    assert_int_equal(list->members[index].id, id);
}

static void no_file_gives_the_defaults(void **state)
{
    struct config *config;
    struct refusal why;
    assert_int_equal(config_read(NULL, "f", &config, &why), 0);
    assert_int_equal(config->slots, 1);
    assert_int_equal(config->max_lease, 0);
    assert_int_equal(config->hold_back, 30 * MINUTE);
    assert_false(config->nvidia_indices);
    assert_int_equal(config->busy_memory, 256 * MIB);
    assert_false(config->enforce);
    assert_string_equal(config->ignored_processes[0].name, "Xorg");
    assert_string_equal(config->fenced_cgroups[0].name, "user.slice");
    assert_int_equal(config->users.count + config->admins.count + config->quota_count, 0);
    config_free(config);
}

static void the_hosts_keys(void **state)
{
    struct config *config = accepted("[gpufs]\nslots = 256\nmax_lease = 7 days\nhold_back = 1h30m\n"
                                     "nvidia_indices = Yes\nusers = root, @7  8\nusers = @root\n"
                                     "admins = *\n");
    assert_int_equal(config->slots, 256);
    assert_int_equal(config->max_lease, 7 * DAY);
    assert_int_equal(config->hold_back, 90 * MINUTE);
    assert_true(config->nvidia_indices);
    assert_int_equal(config->users.count, 4);
    check_member(&config->users, 0, PRINCIPAL_USER, 0);
    check_member(&config->users, 1, PRINCIPAL_GROUP, 7);
    check_member(&config->users, 2, PRINCIPAL_USER, 8);
    check_member(&config->users, 3, PRINCIPAL_GROUP, 0);
    check_member(&config->admins, 0, PRINCIPAL_EVERYONE, 0);
    config_free(config);
}

static void a_list_replaces_its_default_only_if_it_has_items(void **state)
{
    struct config *config =
        accepted("[gpufs]\nignore_processes = a\nignore_processes = b\nenforce_cgroups = ,\n");
    assert_int_equal(config->ignored_count, 2);
    assert_int_equal(config->fenced_count, 1);
    assert_string_equal(config->fenced_cgroups[0].name, "user.slice");
    config_free(config);
}

static void a_gpus_keys_gather_from_all_its_sections(void **state)
{
    struct config *config = accepted("\n[gpu 2]\nslots = 4\nenv = A=x:1,y=2\n[gpu *]\nmask = off\n"
                                     "[gpu 02]\nmask = on\nusers = 5\nhsa_override = 10.3.0\n"
                                     "env: B =\n");
    const struct gpu_rule *rule = &config->gpu_rules[0];
    assert_int_equal(config->gpu_rule_count, 2);
    assert_int_equal(rule->line, 2);
    assert_int_equal(rule->slots, 4);
    assert_int_equal(rule->mask, SETTING_ON);
    check_member(&rule->users, 0, PRINCIPAL_USER, 5);
    assert_string_equal(rule->hsa_override, "10.3.0");
    assert_int_equal(rule->variable_count, 2);
    assert_string_equal(rule->variables[0].value, "x:1,y=2");
    assert_string_equal(rule->variables[1].name, "B");
    assert_string_equal(rule->variables[1].value, "");
    assert_int_equal(config->gpu_rules[1].mask, SETTING_OFF);
    assert_int_equal(config->slots, 1);
    assert_int_equal(config->users.count, 0);
    config_free(config);
}

static void selectors_take_the_kernels_spelling(void **state)
{
    static const struct {
        const char *text, *selector;
    } rows[] = {
        {"[ GPU\t007 ]", "7"},
        {"[gpu c1:00.0]", "0000:c1:00.0"},
        {"[gpu 00000000:C1:00.0]", "0000:c1:00.0"},
        {"[gpu 0000:c1:00]", "0000:c1:00.0"},
        {"[gpu 10000:01:00.0]", "10000:01:00.0"},
        {"[gpu 0000:c1:00.0-cpx-p3]", "0000:c1:00.0-cpx-p3"},
        {"[gpu 0123456789012345]", "0123456789012345"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct config *config = accepted(rows[i].text);
        assert_string_equal(config->gpu_rules[0].selector, rows[i].selector);
        config_free(config);
    }
}

static void quotas_are_fractions_or_unlimited(void **state)
{
    struct config *config =
        accepted("[user *]\ngpus = 1.5\n[user root]\n[user 9]\n[user 0]\ngpus = Unlimited\n");
    assert_int_equal(config->quota_count, 3);
    assert_int_equal(config->quotas[0].user.kind, PRINCIPAL_EVERYONE);
    assert_int_equal(config->quotas[0].gpus, WHOLE_GPU * 3 / 2);
    assert_int_equal(config->quotas[1].gpus, NO_QUOTA);
    assert_false(config->quotas[2].is_set);
    config_free(config);
}

static void editors_and_habits_make_no_difference(void **state)
{
    static const char *const texts[] = {
        "\xef\xbb\xbf[gpufs]\r\nslots = 4\r\nhold_back = 1h\r\n",
        "[gpufs]\rslots = 4\rhold_back = 1h\r",
        "[gpufs]\nslots=4\nhold_back=1h",
        "  [gpufs]  \n\tslots\t=\t4 \n        hold_back = 1h\n",
        "[GPUFS]\nSlots = 4\nHOLD_BACK = 1H\n",
        "[gpufs] # host\n# caf\xe9\nslots = 4 ; four\n;slots = 5\nhold_back = 1h\t# one\n",
        "[gpufs]\nslots = \"4\"\nhold_back = '1h'\n",
        "[gpufs]\nslots = 4\n[gpu 0]\nslots = 2\n[gpufs]\nslots = 4\nhold_back = 1h\n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct config *config = accepted(texts[i]);
        assert_int_equal(config->slots, 4);
        assert_int_equal(config->hold_back, HOUR);
        config_free(config);
    }
}

static void a_mistake_has_its_file_line_and_cause(void **state)
{
    static const struct {
        const char *text, *start;
    } rows[] = {
        {"slots = 2", "f:1: 'slots' comes before any section"},
        {"#\r\n\r\n[gpus]", "f:3: unknown section 'gpus'"},
        {"#\r\r[gpu]", "f:3: unknown section"},
        {"[]", "f:1: unknown section"},
        {"[gpufs", "f:1: a section's line must end with ]"},
        {"[gpufs]\nslots 2", "f:2: expected key = value"},
        {"[gpufs]\nslots: 2", "f:2: expected key = value"},
        {"[gpufs]\nslots =\nbad", "f:2: slots has no value"},
        {"[gpufs]\nmask = true", "f:2: unknown key 'mask'; this section takes: users"},
        {"[gpufs]\nslots = 0", "f:2: slots takes a whole number from 1 to 256"},
        {"[gpufs]\nslots = 2\n\nslots = 3", "f:4: slots already has another value, from line 2"},
        {"[gpufs]\nmax_lease = 7", "f:2: max_lease=7 needs a unit"},
        {"[gpufs]\nhold_back = 0", "f:2: hold_back must be longer than 0"},
        {"[gpufs]\nusers = ,", "f:2: users names nobody"},
        {"[gpufs]\nusers = root no-such-user", "f:2: there is no user named 'no-such-user'"},
        {"[gpufs]\nadmins = @no-such-group", "f:2: there is no group named 'no-such-group'"},
        {"[gpu 256]", "f:1: [gpu N] takes a whole number from 0 to 255"},
        {"[gpu 0,1]", "f:1: [gpu 0,1] must name one"},
        {"[gpu 0,3]", "f:1: [gpu 0,3] must name one"},
        {"[gpu 3-0]", "f:1: a range of GPUs goes upwards"},
        {"[gpu 0-256]", "f:1: a range of GPUs goes upwards"},
        {"[gpu 1-]", "f:1: a range of GPUs goes upwards"},
        {"[gpu 1-2-3]", "f:1: a range of GPUs goes upwards"},
        {"[gpu 0]\nmask = ture", "f:2: mask is true or false"},
        {"[gpu 0]\nhsa_override = gfx1030", "f:2: hsa_override is a version"},
        {"[gpu 0]\nhsa_override = 10.3", "f:2: hsa_override is a version"},
        {"[gpu 0]\nenv = NAME", "f:2: env takes NAME=value"},
        {"[gpu 0]\nenv = 1A=x", "f:2: env takes NAME=value"},
        {"[gpu 0]\nenv = A=$HOME", "f:2: the value of A would need quoting"},
        {"[gpu 0]\nenv = A=1 B=2", "f:2: the value of A would need quoting"},
        {"[gpu 0]\nenv = A=1\nenv = A=2", "f:3: A already has another value"},
        {"[gpu 0]\nenv = CUDA_VISIBLE_DEVICES=0", "f:2: gpufs sets CUDA_VISIBLE_DEVICES itself"},
        {"[user @no-such]", "f:1: there is no group named"},
        {"[user *]\ngpus = -1", "f:2: gpus takes a number"},
        {"[user *]\ngpus = 0,5", "f:2: gpus takes a number"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check_refused(rows[i].text, strlen(rows[i].text), rows[i].start);
}

static void utf_16_is_refused_with_the_cure(void **state)
{
    check_refused("\xff\xfe[\0g\0", 6, "f:1: holds a NUL byte; save the file as UTF-8");
    check_refused("[gpufs]\n\0", 9, "f:2: holds a NUL byte");
}

static void a_long_line_is_taken_whole_or_refused(void **state)
{
    char text[10000];
    (void)snprintf(text, sizeof(text),
                   "[gpu 0]\nenv = A=%04086d\n[gpufs]\nenforce_cgroups=%04078d\nusers = %0255d", 0,
                   0, 0);
    struct config *config = accepted(text);
    assert_int_equal(strlen(config->gpu_rules[0].variables[0].value), 4086);
    assert_int_equal(strlen(config->fenced_cgroups[0].name), 4078);
    assert_int_equal(strlen(config->users.members[0].name), 255);
    config_free(config);
    (void)snprintf(text, sizeof(text), "[gpu 0]\nenv = A=%04087d\n", 0);
    check_refused(text, strlen(text), "f:2: the file or this line is far too long");
    (void)snprintf(text, sizeof(text), "[gpufs]\nusers = %0256d\n", 0);
    check_refused(text, strlen(text), "f:2: the name '000");
    (void)snprintf(text, sizeof(text), "[gpufs]\n#%5000s\n", "slots = 2");
    check_refused(text, strlen(text), "f:2: the file or this line is far too long");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_file_gives_the_defaults),
        cmocka_unit_test(the_hosts_keys),
        cmocka_unit_test(a_list_replaces_its_default_only_if_it_has_items),
        cmocka_unit_test(a_gpus_keys_gather_from_all_its_sections),
        cmocka_unit_test(selectors_take_the_kernels_spelling),
        cmocka_unit_test(quotas_are_fractions_or_unlimited),
        cmocka_unit_test(editors_and_habits_make_no_difference),
        cmocka_unit_test(a_mistake_has_its_file_line_and_cause),
        cmocka_unit_test(utf_16_is_refused_with_the_cure),
        cmocka_unit_test(a_long_line_is_taken_whole_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
