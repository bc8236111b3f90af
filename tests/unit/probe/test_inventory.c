/* What holds for an inventory on any machine. Discovery itself is tested on a mount. */
#include "basics.h"
#include "probe.h"

#include <errno.h>
#include <sys/resource.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void refuse_warning(const char *sentence)
{
    fail_msg("%s", sentence);
}

static void a_shortage_of_descriptors_is_no_empty_host(void **state)
{
    (void)state;
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}), 0);
    struct inventory *inventory = NULL;
    int result = probe_host(refuse_warning, &inventory);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(result, -EMFILE);
    assert_null(inventory);
}

static void simulated_gpus_are_distinct_and_name_no_real_node(void **state)
{
    (void)state;
    struct inventory *inventory;
    assert_int_equal(probe_simulate(GPU_MAX, &inventory), 0);
    assert_true(inventory->simulated);
    assert_int_equal(inventory->count, GPU_MAX);
    assert_string_equal(inventory->devices[255].id, "simulated-255");
    for (size_t i = 1; i < GPU_MAX; i++) {
        const struct device *before = &inventory->devices[i - 1], *device = &inventory->devices[i];
        assert_true(strcmp(before->pci, device->pci) < 0);
        assert_true(strcmp(before->uuid, device->uuid) < 0);
        assert_int_equal(device->nodes.count, 0);
    }
    assert_int_equal(inventory->shared_nodes[VENDOR_AMD].count, 1);
    assert_string_equal(inventory->shared_nodes[VENDOR_AMD].paths[0], "/dev/null");
    inventory_free(inventory);
}

static void simulated_gpus_come_in_groups_of_four(void **state)
{
    (void)state;
    struct inventory *inventory;
    assert_int_equal(probe_simulate(6, &inventory), 0);
    assert_int_equal(inventory_link(inventory, 0, 3).type, LINK_FABRIC);
    assert_int_equal(inventory_link(inventory, 3, 4).type, LINK_SYSTEM);
    assert_int_equal(inventory_link(inventory, 5, 4).type, LINK_FABRIC);
    assert_int_equal(inventory->devices[3].numa, 0);
    assert_int_equal(inventory->devices[4].numa, 1);
    inventory_free(inventory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shortage_of_descriptors_is_no_empty_host),
        cmocka_unit_test(simulated_gpus_are_distinct_and_name_no_real_node),
        cmocka_unit_test(simulated_gpus_come_in_groups_of_four),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
