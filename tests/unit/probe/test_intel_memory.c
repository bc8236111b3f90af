/* The queries of i915 and xe, answered by this file's drmIoctl() in place of libdrm's. */
#include "basics.h"
#include "probe/intel/intel.h"

#include <errno.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* The kernel's layouts as 64-bit words, so that they share no declaration with the code. */
enum { REGION_WORDS = 11, SYSTEM = 0, LOCAL = 1 };

#define I915_QUERY 0xc0106479UL
#define I915_THROTTLE 0x6458UL
#define XE_QUERY 0xc0286440UL

struct region {
    uint16_t memory_class;
    uint64_t total, used;
};

static struct driver {
    bool refuses, is_wedged;
    uint32_t count;
    struct region regions[3];
} driver;

static void *pointer_in(uint64_t word)
{
    return (void *)(uintptr_t)word;
}

/* Both take a size of 0 as a question for the size. */
static void answer(uint32_t *size, uint64_t *words, size_t header_words, bool tells_free)
{
    uint32_t needed = (uint32_t)(header_words + driver.count * REGION_WORDS) * sizeof(*words);
    if (*size == 0) {
        *size = needed;
        return;
    }
    assert_int_equal(*size, needed);
    memcpy(words, &driver.count, sizeof(driver.count));
    for (size_t i = 0; i < driver.count; i++) {
        const struct region *region = &driver.regions[i];
        uint64_t *entry = words + header_words + i * REGION_WORDS;
        memcpy(entry, &region->memory_class, sizeof(region->memory_class));
        entry[1] = region->total;
        entry[2] = tells_free ? region->total - region->used : region->used;
    }
}

int drmIoctl(int fd, unsigned long request, void *argument);

int drmIoctl(int fd, unsigned long request, void *argument)
{
    uint64_t *query = argument;
    errno = EACCES;
    if (request == I915_THROTTLE || (request == XE_QUERY && driver.is_wedged)) {
        if (driver.is_wedged)
            errno = request == XE_QUERY ? ECANCELED : EIO;
        return driver.is_wedged || driver.refuses ? -1 : 0;
    }
    if (request == I915_QUERY) {
        uint64_t *item = pointer_in(query[1]);
        assert_int_equal(item[0], 4);
        if (driver.refuses)
            *(int32_t *)&item[1] = -EINVAL;
        else
            answer((uint32_t *)&item[1], pointer_in(item[2]), 2, true);
        return 0;
    }
    assert_int_equal(request, XE_QUERY);
    uint32_t *kind_and_size = (uint32_t *)&query[1];
    assert_int_equal(kind_and_size[0], 1);
    if (!driver.refuses)
        answer(&kind_and_size[1], pointer_in(query[2]), 1, false);
    return driver.refuses ? -1 : 0;
}

static void expect_from_both_drivers(const char *node, uint64_t total, uint64_t used)
{
    static const char *const names[] = {"i915", "xe 1.1.0"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct device device = {.nodes.count = 1};
        SET_TEXT(device.driver, names[i]);
        SET_TEXT(device.nodes.paths[0], node);
        struct intel_memory memory = intel_memory_query(&device);
        assert_int_equal(memory.total, total);
        assert_int_equal(memory.used, used);
    }
}

static void the_tiles_of_a_card_add_up(void **state)
{
    driver = (struct driver){
        .count = 3,
        .regions = {{SYSTEM, 64 * GIB, GIB}, {LOCAL, 8 * GIB, GIB}, {LOCAL, 8 * GIB, 2 * GIB}},
    };
    expect_from_both_drivers("/dev/null", 16 * GIB, 3 * GIB);
}

static void an_integrated_gpu_has_the_memory_of_the_system(void **state)
{
    driver = (struct driver){.count = 1, .regions = {{SYSTEM, 32 * GIB, GIB}}};
    expect_from_both_drivers("/dev/null", 32 * GIB, UNKNOWN_MEMORY);
}

static void use_that_the_driver_withholds_is_unknown(void **state)
{
    driver = (struct driver){.count = 1, .regions = {{LOCAL, 8 * GIB, 0}}};
    expect_from_both_drivers("/dev/null", 8 * GIB, UNKNOWN_MEMORY);
}

static void without_an_answer_all_is_unknown(void **state)
{
    driver = (struct driver){.count = 1, .regions = {{LOCAL, 8 * GIB, GIB}}};
    expect_from_both_drivers("/dev/dri/absent", 0, UNKNOWN_MEMORY);
    driver.refuses = true;
    expect_from_both_drivers("/dev/null", 0, UNKNOWN_MEMORY);
}

static void expect_health(const char *node, enum health_state state)
{
    static const char *const names[] = {"i915", "xe 1.1.0"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct device device = {.nodes.count = 1};
        SET_TEXT(device.driver, names[i]);
        SET_TEXT(device.nodes.paths[0], node);
        assert_int_equal(intel_health_query(&device).state, state);
    }
}

static void only_a_wedged_gpu_has_failed(void **state)
{
    driver = (struct driver){0};
    expect_health("/dev/null", HEALTH_OK);
    expect_health("/dev/dri/absent", HEALTH_UNKNOWN);
    driver.refuses = true;
    expect_health("/dev/null", HEALTH_UNKNOWN);
    driver.is_wedged = true;
    expect_health("/dev/null", HEALTH_FAILED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tiles_of_a_card_add_up),
        cmocka_unit_test(an_integrated_gpu_has_the_memory_of_the_system),
        cmocka_unit_test(use_that_the_driver_withholds_is_unknown),
        cmocka_unit_test(without_an_answer_all_is_unknown),
        cmocka_unit_test(only_a_wedged_gpu_has_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
