/* The table of AMD's targets, and the search of ldconfig's listing. */
#include "probe/amd/amd.h"
#include "probe/libraries/libraries.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static struct device amd_device(uint64_t target)
{
    struct device device = {.vendor = VENDOR_AMD};
    amd_target_describe(target, &device);
    return device;
}

static void each_target_stands_once_and_is_found_from_its_device(void **state)
{
    for (size_t i = 0; i < rocm_target_count; i++) {
        const struct rocm_target *row = &rocm_targets[i];
        struct device device = amd_device(row->number);
        struct gpu_runtimes runtimes = runtimes_of_device(&device);
        assert_true(i == 0 || row[-1].number < row->number);
        assert_non_null(row->family);
        assert_int_equal(runtimes.amd.number, row->number);
        assert_int_equal(runtimes.support[RUNTIME_ROCM], row->support);
        assert_int_equal(runtimes.support[RUNTIME_CUDA], SUPPORT_NO);
    }
}

static void only_supported_targets_reach_the_checked_release(void **state)
{
    for (size_t i = 0; i < rocm_target_count; i++) {
        const struct rocm_target *row = &rocm_targets[i];
        const char *blank = strrchr(row->releases, ' ');
        const char *last = blank ? blank + 1 : row->releases;
        assert_int_equal(strcmp(last, rocm_checked_release) == 0, row->support == SUPPORT_YES);
        if (row->support == SUPPORT_LEGACY)
            assert_true(strverscmp(last, rocm_checked_release) < 0);
        else if (row->support != SUPPORT_YES)
            assert_string_equal(last, "none");
    }
}

static void an_override_names_a_supported_target_of_the_same_family(void **state)
{
    for (size_t i = 0; i < rocm_target_count; i++) {
        const struct rocm_target *row = &rocm_targets[i];
        struct device device = amd_device(row->number), presented = {0};
        if (row->support != SUPPORT_OVERRIDE) {
            assert_string_equal(device.gfx_override, "");
            assert_true(!row->override || strcmp(row->override, "none") == 0);
            continue;
        }
        assert_string_equal(device.gfx_override, row->override);
        SET_TEXT(presented.gfx_version, row->override);
        struct rocm_target other = rocm_target_find(amd_target_of_device(&presented));
        assert_int_equal(other.support, SUPPORT_YES);
        assert_string_equal(other.family, row->family);
    }
}

static void nothing_is_guessed_of_other_targets(void **state)
{
    const uint64_t targets[] = {0, 70001, 90009, 130000, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        struct device device = amd_device(targets[i]);
        struct gpu_runtimes runtimes = runtimes_of_device(&device);
        assert_int_equal(runtimes.support[RUNTIME_ROCM], SUPPORT_UNKNOWN);
        assert_null(runtimes.amd.family);
        assert_null(runtimes.amd.releases);
        assert_null(runtimes.amd.override);
    }
}

/* A regular file on every host. */
#define PRESENT "/proc/self/exe"

static bool lists(const char *listing, const char *name)
{
    char path[LIBRARY_PATH_SIZE] = "stale";
    bool found = library_find_listed(listing, name, path);
    assert_string_equal(path, found ? PRESENT : "");
    return found;
}

static void a_library_is_found_by_its_whole_name(void **state)
{
    const char *listing = "2 libs found in cache `/etc/ld.so.cache'\n"
                          "\tlibcuda.so.1 (libc6,x86-64) => /absent/libcuda.so.1\n"
                          "\tlibcuda.so.1 (libc6,AArch64, OS ABI: Linux 3.7.0) => " PRESENT "\n";
    assert_true(lists(listing, "libcuda.so"));
    assert_true(lists(listing, "libcuda.so.1"));
    assert_false(lists(listing, "libcu"));
    assert_false(lists(listing, "libcuda.so.10"));
}

static void an_i386_library_serves_only_a_32_bit_host(void **state)
{
    const char *listing = "\tlibcuda.so.1 (libc6) => " PRESENT "\n"
                          "\tlibcuda.so.1 (ELF) => " PRESENT "\n"
                          "\tlibcuda.so.1 (libc6, OS ABI: Linux 3.2.0) => " PRESENT "\n";
    assert_int_equal(lists(listing, "libcuda.so"), sizeof(void *) < 8);
}

static void a_cut_line_does_not_continue_on_the_next(void **state)
{
    const char line[] = "\tlibcuda.so.1 (libc6,x86-64) => " PRESENT;
    for (int length = 0; length < (int)sizeof(line); length++)
        assert_int_equal(lists(PATH("%.*s\n" PRESENT, length, line), "libcuda.so"), !line[length]);
}

static void the_real_cache_has_the_c_library(void **state)
{
    char path[LIBRARY_PATH_SIZE];
    const char *listing = ldconfig_listing(NULL);
    assert_non_null(listing);
    assert_true(library_find_listed(listing, "libc.so.6", path));
    assert_string_equal(basename(path), "libc.so.6");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_target_stands_once_and_is_found_from_its_device),
        cmocka_unit_test(only_supported_targets_reach_the_checked_release),
        cmocka_unit_test(an_override_names_a_supported_target_of_the_same_family),
        cmocka_unit_test(nothing_is_guessed_of_other_targets),
        cmocka_unit_test(a_library_is_found_by_its_whole_name),
        cmocka_unit_test(an_i386_library_serves_only_a_32_bit_host),
        cmocka_unit_test(a_cut_line_does_not_continue_on_the_next),
        cmocka_unit_test(the_real_cache_has_the_c_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
