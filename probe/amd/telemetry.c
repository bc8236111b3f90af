/* A card's readings, from sysfs. */
#include "amd.h"
#include "probe/proc/process_list.h"
#include "probe/sysfs/sensors.h"

#include <math.h>

double amd_clock_table_parse(const char *text)
{
    const char *cursor = strchr(text, '*');
    if (!cursor)
        return NAN;
    while (cursor > text && !strchr(":\n", cursor[-1]))
        cursor--;
    cursor += strspn(cursor, " ");
    uint64_t mhz;
    if (!cursor_take_digits(&cursor, 10, &mhz) || strncasecmp(cursor, "MHz", strlen("MHz")) != 0)
        return NAN;
    return (double)mhz;
}

static double read_clock(const char *pci, const struct hwmon *hwmon, const char *clock)
{
    double hertz = hwmon_read(hwmon, "freq", "input", LABELS(clock));
    if (!isnan(hertz))
        return hertz / 1e6;
    char table[SYSFS_FILE_SIZE];
    sysfs_read(NULL, PATH(PCI_DEVICES "/%s/pp_dpm_%s", pci, clock), table, sizeof(table));
    return amd_clock_table_parse(table);
}

static double read_power(const struct hwmon *hwmon)
{
    const char *const *labels = LABELS("PPT", "slowPPT", "");
    double microwatts = hwmon_read(hwmon, "power", "average", labels);
    return (isnan(microwatts) ? hwmon_read(hwmon, "power", "input", labels) : microwatts) / 1e6;
}

/* On many kernels each of these wakes the card. */
static void read_sensors(const char *pci, double values[READING_COUNT])
{
    struct hwmon hwmon = hwmon_find(PCI_FILE(pci, "hwmon"));
    values[READING_UTILIZATION] = amd_read_utilization(pci);
    values[READING_TEMPERATURE] =
        hwmon_read(&hwmon, "temp", "input", LABELS("edge", "junction", "")) / 1e3;
    values[READING_POWER] = read_power(&hwmon);
    values[READING_CLOCK] = read_clock(pci, &hwmon, "sclk");
    values[READING_MEMORY_CLOCK] = read_clock(pci, &hwmon, "mclk");
}

static double total_memory(const struct process_list *list)
{
    double total = list->is_known ? 0 : NAN;
    for (size_t i = 0; i < list->count; i++) {
        uint64_t memory = list->processes[i].memory;
        total += bytes_or_nan(memory);
    }
    return total;
}

/* An MI300A has no memory but the system's. */
static bool lacks_own_memory(const struct device *device)
{
    return access(PCI_FILE(device->pci, "mem_info_vram_total"), F_OK) < 0;
}

/* sysfs has only the card's total, so a partition's is what its processes hold. */
double amd_memory_used(const struct device *device, const struct process_list *list)
{
    if (device->partition >= 0)
        return total_memory(list);
    double used = sensor_read(PCI_FILE(device->pci, "mem_info_vram_used"));
    if (isnan(used) && lacks_own_memory(device))
        return fmax(sensor_read(PCI_FILE(device->pci, "mem_info_gtt_used")), total_memory(list));
    if (!device->integrated || !amd_borrows_memory(device))
        return used;
    double borrowed = sensor_read(PCI_FILE(device->pci, "mem_info_gtt_used"));
    return isnan(borrowed) ? used : used + borrowed;
}

static void read_memory(const struct device *devices, size_t count, struct readings *readings)
{
    AUTO_FREE struct process_list *lists = calloc(count, sizeof(*lists));
    if (!lists)
        return;
    struct shortage shortage = {0};
    if (devices->partition >= 0 || lacks_own_memory(devices))
        kfd_find_processes(&shortage, devices, count, lists);
    for (size_t i = 0; i < count && !shortage.error; i++)
        readings[i].values[READING_MEMORY_USED] = amd_memory_used(&devices[i], &lists[i]);
    process_lists_clear(lists, count);
}

void amd_read(const struct device *devices, size_t count, struct readings *readings)
{
    if (!readings->asleep)
        read_sensors(devices->pci, readings->values);
    for (size_t i = 1; i < count; i++)
        readings[i] = readings[0];
    read_memory(devices, count, readings);
}
