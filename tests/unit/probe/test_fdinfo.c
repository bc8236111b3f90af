/* DRM's usage statistics, and utilisation from two samples of them. */
#include "basics.h"
#include "probe/drm/fdinfo.h"

#include <math.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define CLIENT(id) "pos:\t0\ndrm-driver:\tany\ndrm-client-id:\t" #id "\n"

static struct drm_usage parse(const char *text)
{
    struct drm_usage usage;
    assert_true(fdinfo_parse(text, &usage));
    return usage;
}

static void other_descriptors_are_no_clients(void **state)
{
    struct drm_usage usage;
    assert_false(fdinfo_parse("", &usage));
    assert_false(fdinfo_parse("pos:\t0\nflags:\t02\n", &usage));
    assert_false(fdinfo_parse("pos:\t0\ndrm-driver:\ti915\n", &usage));
    assert_false(fdinfo_parse("drm-driver:\ti915\ndrm-client-id:\tseven\n", &usage));
}

static void amdgpu_memory_counts_once_under_both_keys(void **state)
{
    struct drm_usage usage = parse(CLIENT(7) "drm-pdev:\t0000:03:00.0\n"
                                             "drm-total-vram:\t9 MiB\n"
                                             "drm-resident-vram:\t2 MiB\n"
                                             "drm-resident-gtt:\t8 KiB\n"
                                             "drm-memory-vram:\t2048 KiB\n");
    assert_int_equal(usage.client, 7);
    assert_string_equal(usage.pci, "0000:03:00.0");
    assert_int_equal(usage.local_memory, 2 * MIB);
    assert_int_equal(usage.system_memory, 8192);
    assert_int_equal(parse(CLIENT(7) "drm-memory-vram:\t3 KiB\n").local_memory, 3072);
}

static void regions_add_up_and_unknown_is_not_zero(void **state)
{
    struct drm_usage usage = parse(CLIENT(1) "drm-resident-vram0:\t1 MiB\n"
                                             "drm-resident-vram1:\t5\n"
                                             "drm-resident-stolen-system0:\t1 MiB\n");
    assert_int_equal(usage.local_memory, MIB + 5);
    assert_int_equal(usage.system_memory, UNKNOWN_MEMORY);
    assert_int_equal(parse(CLIENT(1) "drm-resident-local0:\t0\n").local_memory, 0);
}

static void malformed_lines_are_passed_over(void **state)
{
    struct drm_usage usage = parse(CLIENT(1) "drm-resident-vram0:\t18446744073709551615 MiB\n"
                                             "drm-resident-vram1:\t-1\n"
                                             "drm-engine-a-name-that-is-too-long:\t1 ns\n"
                                             "drm-engine-render\n"
                                             "drm-cycles-rcs:\t5\n"
                                             "drm-engine-");
    assert_int_equal(usage.local_memory, UNKNOWN_MEMORY);
    assert_int_equal(usage.engine_count, 0);
}

static void engines_beyond_the_limit_are_dropped(void **state)
{
    char text[1024] = CLIENT(1);
    for (int i = 0; i < 2 * ENGINES_MAX; i++)
        (void)snprintf(text + strlen(text), 32, "drm-engine-e%d:\t1 ns\n", i);
    assert_int_equal(parse(text).engine_count, ENGINES_MAX);
}

static void a_capacity_belongs_to_its_engine(void **state)
{
    struct drm_usage usage = parse(CLIENT(1) "drm-engine-capacity-video:\t2\n"
                                             "drm-engine-video:\t40 ns\n"
                                             "drm-engine-video-enhance:\t0 ns\n");
    assert_int_equal(usage.engine_count, 2);
    assert_int_equal(drm_usage_engine(&usage, "video")->busy, 40);
    assert_int_equal(drm_usage_engine(&usage, "video")->capacity, 2);
    assert_int_equal(drm_usage_engine(&usage, "video-enhance")->capacity, 1);
}

static void load_is_the_busiest_class_over_all_clients(void **state)
{
    const struct drm_usage before[] = {
        parse(CLIENT(1) "drm-engine-render:\t0 ns\ndrm-engine-copy:\t0 ns\n"),
        parse(CLIENT(2) "drm-engine-render:\t1000 ns\n"),
    };
    const struct drm_usage after[] = {
        parse(CLIENT(3) "drm-engine-render:\t999999 ns\n"), /* new, so since an unknown time */
        parse(CLIENT(2) "drm-engine-render:\t3000 ns\n"),
        parse(CLIENT(1) "drm-engine-render:\t2000 ns\ndrm-engine-copy:\t3000 ns\n"),
    };
    assert_true(engine_load(before, 2, after, 3, 8) == 50);
    assert_true(engine_load(before, 2, after, 3, 1) == 100);
    assert_true(engine_load(after, 3, before, 2, 8) == 0);
}

static void cycles_are_measured_against_their_own_clock(void **state)
{
    struct drm_usage before = parse(CLIENT(1) "drm-cycles-ccs:\t0\ndrm-total-cycles-ccs:\t100\n");
    struct drm_usage after = parse(CLIENT(1) "drm-cycles-ccs:\t100\ndrm-total-cycles-ccs:\t200\n"
                                             "drm-engine-capacity-ccs:\t4\n");
    assert_true(engine_load(&before, 1, &after, 1, SECOND) == 25);
    assert_true(isnan(engine_load(&after, 1, &after, 1, SECOND)));
}

static void no_client_is_idle_but_no_counter_is_unknown(void **state)
{
    struct drm_usage silent = parse(CLIENT(1));
    assert_true(engine_load(&silent, 1, NULL, 0, SECOND) == 0);
    assert_true(isnan(engine_load(&silent, 1, &silent, 1, SECOND)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_descriptors_are_no_clients),
        cmocka_unit_test(amdgpu_memory_counts_once_under_both_keys),
        cmocka_unit_test(regions_add_up_and_unknown_is_not_zero),
        cmocka_unit_test(malformed_lines_are_passed_over),
        cmocka_unit_test(engines_beyond_the_limit_are_dropped),
        cmocka_unit_test(a_capacity_belongs_to_its_engine),
        cmocka_unit_test(load_is_the_busiest_class_over_all_clients),
        cmocka_unit_test(cycles_are_measured_against_their_own_clock),
        cmocka_unit_test(no_client_is_idle_but_no_counter_is_unknown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
