#include "amd_readings.h"

#include "drm_clients.h"
#include "kfd_processes.h"
#include "pci.h"
#include "sensors.h"
#include "users.h"

#include <math.h>

static double read_clock(const char *folder, const struct hwmon *hwmon, const char *clock)
{
    double hertz = hwmon_read(hwmon, "freq", "input", LABELS(clock));
    if (!isnan(hertz))
        return hertz / 1e6;
    char name[32], table[SYSFS_FILE_SIZE];
    (void)snprintf(name, sizeof(name), "pp_dpm_%s", clock);
    sysfs_read(&(struct sysfs){0}, folder, name, table, sizeof(table));
    return clock_table_parse(table);
}

static double read_power(const struct hwmon *hwmon)
{
    const char *const *labels = LABELS("PPT", "slowPPT", "");
    double microwatts = hwmon_read(hwmon, "power", "average", labels);
    return (isnan(microwatts) ? hwmon_read(hwmon, "power", "input", labels) : microwatts) / 1e6;
}

/* On many kernels each of these wakes the card. */
static void read_sensors(const char *folder, double values[READING_COUNT])
{
    struct hwmon hwmon = hwmon_find(folder);
    double busy = sensor_read(folder, "gpu_busy_percent");
    values[READING_UTILIZATION] = busy >= 0 && busy <= 100 ? busy : NAN;
    values[READING_TEMPERATURE] =
        hwmon_read(&hwmon, "temp", "input", LABELS("edge", "junction", "")) / 1e3;
    values[READING_POWER] = read_power(&hwmon);
    values[READING_CLOCK] = read_clock(folder, &hwmon, "sclk");
    values[READING_MEMORY_CLOCK] = read_clock(folder, &hwmon, "mclk");
}

/* An APU offers programs more than its VRAM, and takes the rest from system memory. */
static bool borrows_memory(const struct device *device)
{
    char folder[PCI_FOLDER_SIZE];
    return (double)device->memory >
           sensor_read(pci_folder(device->pci, folder), "mem_info_vram_total");
}

static double read_card_memory(const char *folder, const struct device *device)
{
    double used = sensor_read(folder, "mem_info_vram_used");
    double borrowed = borrows_memory(device) ? sensor_read(folder, "mem_info_gtt_used") : NAN;
    return isnan(borrowed) ? used : used + borrowed;
}

static double total_memory(const struct process_list *list)
{
    double total = list->is_known ? 0 : NAN;
    for (size_t i = 0; i < list->count; i++) {
        uint64_t memory = list->processes[i].memory;
        total += memory == UNKNOWN_MEMORY ? NAN : (double)memory;
    }
    return total;
}

/* sysfs has only the card's total, so a partition's is what its processes hold. */
static void read_partition_memory(const struct device *devices, size_t count,
                                  struct readings *readings)
{
    AUTO_FREE struct process_list *lists = calloc(count, sizeof(*lists));
    if (!lists)
        return;
    struct sysfs sysfs = {0};
    kfd_find_users(&sysfs, devices, count, lists);
    for (size_t i = 0; i < count && !sysfs.shortage; i++)
        readings[i].values[READING_MEMORY_USED] = total_memory(&lists[i]);
    users_clear(lists, count);
}

void amd_read(const struct device *devices, size_t count, struct readings *readings)
{
    char folder[PCI_FOLDER_SIZE];
    pci_folder(devices->pci, folder);
    if (!readings->asleep)
        read_sensors(folder, readings->values);
    for (size_t i = 1; i < count; i++)
        readings[i] = readings[0];
    if (devices->partition < 0)
        readings->values[READING_MEMORY_USED] = read_card_memory(folder, devices);
    else
        read_partition_memory(devices, count, readings);
}

void amd_find_users(struct sysfs *sysfs, const struct device *devices, size_t count,
                    enum scan_depth depth, struct process_list *lists)
{
    kfd_find_users(sysfs, devices, count, lists);
    /* Graphics and video, which pass KFD by. A DRM client's memory includes KFD's. */
    struct drm_clients clients = drm_clients_read(sysfs, devices, count, depth);
    if (clients.count > 0)
        drm_clients_add_users(sysfs, &clients, borrows_memory(devices), lists);
    free(clients.items);
    for (size_t i = 0; i < count; i++)
        lists[i].is_known |= lists[i].count > 0;
}

bool amd_is_plainly_unused(const struct device *device)
{
    return device->kfd_gpu_id != 0 && kfd_is_unused() && !drm_clients_may_exist(device);
}
