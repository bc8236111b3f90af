/* The table of AMD's targets, and the reader of the loader's cache. */
#include "probe/amd_target.h"
#include "probe/rocm_targets.h"
#include "probe/runtime_libraries.h"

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

struct small_cache {
    char magic[20];
    uint32_t count, unused[6];
    uint32_t entries[3][6];
    char path[32];
};

/* Its entries point outside the file, at an i386 library, and at an x86-64 one. */
static struct small_cache small_cache(void)
{
    const uint32_t path = offsetof(struct small_cache, path), name = path + strlen("/lib/");
    struct small_cache cache = {
        .count = 3,
        .entries = {{0x303, UINT32_MAX, UINT32_MAX}, {0x3, name, name}, {0x303, name, path}},
        .path = "/lib/libcuda.so.1",
    };
    memcpy(cache.magic, "glibc-ld.so.cache1.1", sizeof(cache.magic));
    return cache;
}

/* In a buffer of just that size, so that the sanitizer sees every read past it. */
static bool lists(const void *bytes, size_t size, const char *name, const char *path)
{
    AUTO_FREE char *copy = calloc(1, size + 1);
    assert_non_null(copy);
    const struct loader_cache cache = {memcpy(copy, bytes, size), size};
    size_t position = 0;
    for (const char *found; (found = loader_cache_next(&cache, name, &position));)
        if (strcmp(found, path) == 0)
            return true;
    return false;
}

static void the_cache_is_searched_by_whole_name_and_word_size(void **state)
{
    struct small_cache cache = small_cache();
    assert_true(lists(&cache, sizeof(cache), "libcuda.so", cache.path));
    assert_true(lists(&cache, sizeof(cache), "libcuda.so.1", cache.path));
    assert_false(lists(&cache, sizeof(cache), "libcu", cache.path));
    assert_false(lists(&cache, sizeof(cache), "libcuda.so.10", cache.path));
    assert_int_equal(lists(&cache, sizeof(cache), "libcuda.so", "libcuda.so.1"),
                     sizeof(void *) < 8);
}

static void a_table_in_the_old_format_is_skipped(void **state)
{
    struct {
        char old[16];
        struct small_cache new;
    } both = {"ld.so-1.7.0", small_cache()};
    assert_true(lists(&both, sizeof(both), "libcuda.so", both.new.path));
}

static void a_cut_or_lying_cache_is_not_read_past_its_end(void **state)
{
    struct small_cache cache = small_cache();
    size_t needed = offsetof(struct small_cache, path) + strlen(cache.path);
    cache.count = UINT32_MAX;
    for (size_t size = 0; size <= sizeof(cache); size++)
        assert_int_equal(lists(&cache, size, "libcuda.so", cache.path), size >= needed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_target_stands_once_and_is_found_from_its_device),
        cmocka_unit_test(only_supported_targets_reach_the_checked_release),
        cmocka_unit_test(an_override_names_a_supported_target_of_the_same_family),
        cmocka_unit_test(nothing_is_guessed_of_other_targets),
        cmocka_unit_test(the_cache_is_searched_by_whole_name_and_word_size),
        cmocka_unit_test(a_table_in_the_old_format_is_skipped),
        cmocka_unit_test(a_cut_or_lying_cache_is_not_read_past_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
