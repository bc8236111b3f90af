/* The parsers for kernel text that all of probe/ builds on, and those for PCI. */
#include "probe/drm/render_nodes.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void a_key_is_a_whole_word_at_the_start_of_a_line(void **state)
{
    (void)state;
    const char *text = "max_simd_count 1\nsimd_count_x 2\nname simd_count 3\nsimd_count 4";
    assert_int_equal(field_number(text, "simd_count", 0), 4);
    assert_null(field_find(text, "simd"));
    assert_null(field_find("", "simd"));
}

static void a_value_ends_with_its_line(void **state)
{
    (void)state;
    assert_int_equal(field_number("weight\n5\n", "weight", 9), 9);
    assert_int_equal(field_number("weight \n5\n", "weight", 9), 9);
}

static void numbers_take_all_64_bits_and_no_more(void **state)
{
    (void)state;
    assert_int_equal(field_number("id 18446744073709551615", "id", 1), UINT64_MAX);
    assert_int_equal(field_number("id 18446744073709551616", "id", 1), 1);
    assert_int_equal(field_number("id -1", "id", 1), 1);
    assert_int_equal(field_number("id 12ab", "id", 1), 1);
}

static void hexadecimal_may_have_a_prefix(void **state)
{
    (void)state;
    const char *cursor = "0x74A1 00ff 0x\n";
    uint64_t number;
    assert_true(cursor_take_number(&cursor, 16, &number));
    assert_int_equal(number, 0x74a1);
    assert_true(cursor_take_number(&cursor, 16, &number));
    assert_int_equal(number, 0xff);
    assert_false(cursor_take_number(&cursor, 16, &number));
    assert_string_equal(cursor, " 0x\n");
}

static void copied_lines_are_trimmed_printable_and_fit(void **state)
{
    (void)state;
    char line[8];
    copy_first_line(line, sizeof(line), " \ta\033b\xff \nnext");
    assert_string_equal(line, "a?b?");
    copy_first_line(line, sizeof(line), "123456 89");
    assert_string_equal(line, "123456");
    copy_first_line(line, sizeof(line), NULL);
    assert_string_equal(line, "");
}

static void addresses_read_back_and_sort_in_pci_order(void **state)
{
    (void)state;
    const char *rising[] = {"0000:00:00.0", "0000:00:00.7",  "0000:00:1f.0",    "0000:ff:00.0",
                            "ffff:00:00.0", "10000:01:00.0", "ffffffff:ff:1f.7"};
    for (size_t i = 0; i < COUNT_OF(rising); i++) {
        char text[PCI_ADDRESS_SIZE];
        assert_string_equal(pci_address_format(pci_address_parse(rising[i]), text), rising[i]);
        assert_true(i == 0 || pci_address_parse(rising[i - 1]) < pci_address_parse(rising[i]));
    }
}

static void malformed_addresses_are_refused(void **state)
{
    (void)state;
    const char *texts[] = {"",
                           "0000",
                           "0000:03:00",
                           "0000:03:00.",
                           "0000:100:00.0",
                           "0000:03:20.0",
                           "0000:03:00.8",
                           "0000:03:00.0x",
                           "100000000:03:00.0",
                           "pci0000:00",
                           "amdgpu_xcp.1"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_int_equal(pci_address_parse(texts[i]), PCI_NO_ADDRESS);
}

static void a_route_holds_the_bridges_above_a_function(void **state)
{
    (void)state;
    struct pci_route route =
        pci_route_parse("../../../devices/pci0000:00/0000:00:01.1/0000:01:00.0/0000:02:00.0");
    assert_int_equal(route.count, 2);
    assert_int_equal(route.bridges[0], pci_address_parse("0000:00:01.1"));
    assert_int_equal(route.bridges[1], pci_address_parse("0000:01:00.0"));
    assert_int_equal(pci_route_parse("devices/pci0000:00/0000:00:02.0").count, 0);
}

static void a_route_starts_at_the_nearest_host_bridge(void **state)
{
    (void)state;
    struct pci_route route =
        pci_route_parse("pci0000:00/0000:00:0e.0/pci10000:e0/10000:e0:06.0/10000:e1:00.0");
    assert_int_equal(route.count, 1);
    assert_int_equal(route.bridges[0], pci_address_parse("10000:e0:06.0"));
}

static void only_render_nodes_have_a_render_minor(void **state)
{
    (void)state;
    assert_int_equal(render_minor_parse("renderD128"), 128);
    assert_int_equal(render_minor_parse("renderD1000000"), 1000000);
    const char *others[] = {"card0", "by-path", "renderD", "renderD128.old", "renderD4294967424"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_int_equal(render_minor_parse(others[i]), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_is_a_whole_word_at_the_start_of_a_line),
        cmocka_unit_test(a_value_ends_with_its_line),
        cmocka_unit_test(numbers_take_all_64_bits_and_no_more),
        cmocka_unit_test(hexadecimal_may_have_a_prefix),
        cmocka_unit_test(copied_lines_are_trimmed_printable_and_fit),
        cmocka_unit_test(addresses_read_back_and_sort_in_pci_order),
        cmocka_unit_test(malformed_addresses_are_refused),
        cmocka_unit_test(a_route_holds_the_bridges_above_a_function),
        cmocka_unit_test(a_route_starts_at_the_nearest_host_bridge),
        cmocka_unit_test(only_render_nodes_have_a_render_minor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
