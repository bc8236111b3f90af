/* The parsers and tables of the vendors' back ends. */
#include "probe/amd/amd.h"
#include "probe/internal.h"
#include "probe/nvidia/nvidia.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define UUID "GPU-0a1b2c3d-0000-1111-2222-333344445555"

static void kfd_keys_may_be_missing_or_new(void **state)
{
    (void)state;
    struct kfd_properties node = kfd_properties_parse(
        "future_key 1\nsimd_count 416\nlocation_id 17152\nunique_id 18446744073709551614\n");
    assert_int_equal(node.simds, 416);
    assert_int_equal(node.location, 0x4300);
    assert_int_equal(node.unique_id, UINT64_MAX - 1);
    assert_int_equal(node.gfx_target, 0);
    assert_false(node.has_domain);
    assert_true(kfd_properties_parse("domain 0\n").has_domain);
}

static void kfd_links_need_a_far_end(void **state)
{
    (void)state;
    struct peer link;
    assert_true(kfd_link_parse("type 11\nnode_from 2\nnode_to 0\nweight 15\n", &link));
    assert_true(link.is_fabric);
    assert_int_equal(link.key, 0);
    assert_int_equal(link.weight, 15);
    assert_true(kfd_link_parse("type 2\nnode_to 3\nweight 65536\n", &link));
    assert_false(link.is_fabric);
    assert_int_equal(link.weight, UINT16_MAX);
    assert_false(kfd_link_parse("type 11\nweight 15\n", &link));
}

static void only_banks_on_the_gpu_are_its_memory(void **state)
{
    (void)state;
    assert_int_equal(kfd_bank_parse("heap_type 0\nsize_in_bytes 4096\n"), 0);
    assert_int_equal(kfd_bank_parse("heap_type 1\nsize_in_bytes 4096\n"), 4096);
    assert_int_equal(kfd_bank_parse("heap_type 2\nsize_in_bytes 4096\n"), 4096);
    assert_int_equal(kfd_bank_parse("heap_type 4\nsize_in_bytes 4096\n"), 0);
}

static void targets_are_named_and_only_discrete_rdna2_is_overridden(void **state)
{
    (void)state;
    const struct {
        uint64_t target;
        const char *arch, *version, *override;
    } cases[] = {
        {90010, "gfx90a", "9.0.10", ""},
        {90402, "gfx942", "9.4.2", ""},
        {100300, "gfx1030", "10.3.0", ""},
        {100301, "gfx1031", "10.3.1", "10.3.0"},
        {100302, "gfx1032", "10.3.2", "10.3.0"},
        {100304, "gfx1034", "10.3.4", "10.3.0"},
        {100306, "gfx1036", "10.3.6", ""},
        {110003, "gfx1103", "11.0.3", ""},
        {0, "", "", ""},
        {UINT64_MAX, "", "", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct device device = {0};
        amd_target_describe(cases[i].target, &device);
        assert_string_equal(device.arch, cases[i].arch);
        assert_string_equal(device.gfx_version, cases[i].version);
        assert_string_equal(device.gfx_override, cases[i].override);
    }
}

static void old_chips_have_a_target_by_device_id(void **state)
{
    (void)state;
    assert_int_equal(amd_target_of_chip(0x6860), 90000);
    assert_int_equal(amd_target_of_chip(0x66af), 90006);
    assert_int_equal(amd_target_of_chip(0x74a1), 0);
}

static void nvidia_information_is_read(void **state)
{
    (void)state;
    struct nvidia_information gpu = nvidia_information_parse(
        "Model: \t\t Tesla T4\nGPU UUID: \t " UUID "\nDevice Minor: \t 0\nGPU Excluded:\t No\n");
    assert_string_equal(gpu.model, "Tesla T4");
    assert_string_equal(gpu.uuid, UUID);
    assert_int_equal(gpu.minor, 0);
    assert_false(gpu.excluded);
    assert_true(nvidia_information_parse("GPU Excluded:\t Yes\n").excluded);
    assert_true(nvidia_information_parse("Blacklisted:\t Yes\n").excluded);
}

static void nvidia_placeholders_are_unknown(void **state)
{
    (void)state;
    const char *texts[] = {
        "",
        "Model: \t Unknown\nDevice Minor: \t 255\n",
        "GPU UUID: \t GPU-\?\?\?\?\?\?\?\?-\?\?\?\?-\?\?\?\?-\?\?\?\?-\?\?\?\?\?\?\?\?\?\?\?\?\n",
        "GPU UUID: \t GPU-0a1b2c3d\n",
        ("GPU UUID: \t " UUID "/..\n"),
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct nvidia_information gpu = nvidia_information_parse(texts[i]);
        assert_string_equal(gpu.model, "");
        assert_string_equal(gpu.uuid, "");
        assert_int_equal(gpu.minor, -1);
    }
}

static void amdgpu_ids_match_device_and_revision(void **state)
{
    (void)state;
    const char *line = "73FF,\tC7,\tA card, with a comma\n";
    assert_string_equal(amdgpu_ids_match(line, 0x73ff, 0xc7), "A card, with a comma\n");
    assert_null(amdgpu_ids_match(line, 0x73ff, 0xc1));
    assert_null(amdgpu_ids_match(line, 0x73ff, -1));
    assert_null(amdgpu_ids_match(line, 0x73fe, 0xc7));
    assert_null(amdgpu_ids_match("1.0.0\n", 1, 0));
    assert_null(amdgpu_ids_match("73FF", 0x73ff, 0));
}

static void pci_names_give_the_product_rather_than_the_chip(void **state)
{
    (void)state;
    char model[32];
    model_from_pci_name(model, sizeof(model), "Intel", "DG2 [Arc A770]");
    assert_string_equal(model, "Intel Arc A770");
    model_from_pci_name(model, sizeof(model), "AMD", "Phoenix1");
    assert_string_equal(model, "AMD Phoenix1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kfd_keys_may_be_missing_or_new),
        cmocka_unit_test(kfd_links_need_a_far_end),
        cmocka_unit_test(only_banks_on_the_gpu_are_its_memory),
        cmocka_unit_test(targets_are_named_and_only_discrete_rdna2_is_overridden),
        cmocka_unit_test(old_chips_have_a_target_by_device_id),
        cmocka_unit_test(nvidia_information_is_read),
        cmocka_unit_test(nvidia_placeholders_are_unknown),
        cmocka_unit_test(amdgpu_ids_match_device_and_revision),
        cmocka_unit_test(pci_names_give_the_product_rather_than_the_chip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
