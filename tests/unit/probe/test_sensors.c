/* Choosing among a card's sensors, and searching a process's environment. */
#include "probe/amd/amd.h"
#include "probe/proc/proc.h"
#include "probe/sysfs/sensors.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <math.h>
#include <sys/stat.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static int enter_new_folder(void **state)
{
    char *folder = *state = strdup("/tmp/gpufs-test-XXXXXX");
    if (!folder || !mkdtemp(folder) || chdir(folder) < 0)
        return -1;
    return mkdir("hwmon", 0700) | mkdir("hwmon/hwmon9", 0700) | mkdir("hwmon/hwmon10", 0700);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

static int remove_folder(void **state)
{
    AUTO_FREE char *folder = *state;
    return chdir("/") | nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void put_bytes(const char *path, const char *bytes, size_t length)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(write(fd, bytes, length), length);
}

static void put(const char *path, const char *text)
{
    put_bytes(path, text, strlen(text));
}

static double temperature(const char *const *labels)
{
    struct hwmon hwmon = hwmon_find("hwmon");
    return hwmon_read(&hwmon, "temp", "input", labels);
}

static void the_first_label_with_a_value_wins(void **state)
{
    put("hwmon/hwmon9/temp1_input", "1\n");
    put("hwmon/hwmon9/temp2_label", "junction\n");
    put("hwmon/hwmon9/temp2_input", "-2\n");
    put("hwmon/hwmon9/temp3_label", "edge\n");
    assert_true(temperature(LABELS("edge", "junction", "")) == -2);
    assert_true(temperature(LABELS("pkg", "")) == 1);
    assert_true(isnan(temperature(LABELS("edge"))));
    put("hwmon/hwmon9/temp3_input", "0\n");
    assert_true(temperature(LABELS("edge", "junction", "")) == 0);
}

static void a_tile_does_not_stand_for_the_card(void **state)
{
    put("hwmon/hwmon9/name", "i915_gt0\n");
    put("hwmon/hwmon9/temp1_input", "1\n");
    put("hwmon/hwmon10/name", "i915\n");
    put("hwmon/hwmon10/temp1_input", "2\n");
    assert_true(temperature(LABELS("")) == 2);
    struct hwmon none = hwmon_find("absent");
    assert_true(isnan(hwmon_read(&none, "temp", "input", LABELS(""))));
}

static void a_clock_table_marks_the_level_in_use(void **state)
{
    assert_true(amd_clock_table_parse("0: 500Mhz \n1: 1700Mhz *\n2: 2100Mhz \n") == 1700);
    assert_true(amd_clock_table_parse("S: 19Mhz *\n0: 500Mhz \n") == 19);
    assert_true(isnan(amd_clock_table_parse("0: 500Mhz \n")));
    assert_true(isnan(amd_clock_table_parse("0: 500Mhz\n*")));
    assert_true(isnan(amd_clock_table_parse("0: 2.5GT/s, x8 *\n")));
    assert_true(isnan(amd_clock_table_parse("*")));
}

static const char *value_in(const char *bytes, size_t length)
{
    static char value[8];
    put_bytes("environ", bytes, length);
    assert_int_equal(environ_read("environ", "ID", value, sizeof(value)), 0);
    return value;
}

#define VALUE_IN(literal) value_in(literal, sizeof(literal) - 1)

static void only_a_whole_entry_of_that_name_counts(void **state)
{
    assert_string_equal(VALUE_IN("ID=first\0ID=second\0"), "first");
    assert_string_equal(VALUE_IN("PID=a\0IDS=b\0X=\nID=c\0ID\0\0ID=d=\n\0"), "d=\n");
    assert_string_equal(VALUE_IN("ID=cut"), "");
    assert_string_equal(VALUE_IN("ID="), "");
    assert_string_equal(VALUE_IN(""), "");
}

static void a_value_that_does_not_fit_is_not_cut(void **state)
{
    assert_string_equal(VALUE_IN("ID=1234567\0"), "1234567");
    assert_string_equal(VALUE_IN("ID=12345678\0"), "");
}

static void a_large_environment_is_searched_up_to_a_bound(void **state)
{
    static const char entry[] = "\0ID=far";
    static char bytes[ENVIRON_SEARCHED + 1];
    for (size_t end = 16384 + 3; end <= sizeof(bytes); end = 2 * end - 3) {
        memset(bytes, 'x', end);
        memcpy(bytes + end - sizeof(entry), entry, sizeof(entry));
        assert_string_equal(value_in(bytes, end), "far");
    }
    memset(bytes, 'x', sizeof(bytes));
    memcpy(bytes + sizeof(bytes) - sizeof(entry), entry, sizeof(entry));
    assert_string_equal(value_in(bytes, sizeof(bytes)), "");
    assert_string_equal(value_in(bytes + 1, sizeof(bytes) - 1), "far");
}

static void an_unreadable_environment_has_no_value(void **state)
{
    char value[8] = "stale";
    assert_int_equal(environ_read("absent", "ID", value, sizeof(value)), -ENOENT);
    assert_string_equal(value, "");
    assert_int_equal(environ_read("hwmon", "ID", value, sizeof(value)), -EISDIR);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_new_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(the_first_label_with_a_value_wins),
        IN_FOLDER(a_tile_does_not_stand_for_the_card),
        IN_FOLDER(a_clock_table_marks_the_level_in_use),
        IN_FOLDER(only_a_whole_entry_of_that_name_counts),
        IN_FOLDER(a_value_that_does_not_fit_is_not_cut),
        IN_FOLDER(a_large_environment_is_searched_up_to_a_bound),
        IN_FOLDER(an_unreadable_environment_has_no_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
