/* A card's readings and processes, from sysfs and its DRM clients. */
#include "intel.h"
#include "probe/backend/card_cache.h"
#include "probe/drm/clients.h"
#include "probe/sysfs/sensors.h"

#include <math.h>

enum { CLIENTS_MAX = 64 };

/* The bounds on the time over which power and utilisation are averaged. */
#define SHORTEST_INTERVAL (100 * MILLISECOND)
#define LONGEST_INTERVAL (30 * SECOND)

/* Intel's drivers count energy and busy time, so a rate takes two samples. */
struct counters {
    int64_t time;
    double microjoules;
    bool has_all_clients;
    double client_memory; /* bytes */
    size_t client_count;
    struct drm_usage clients[CLIENTS_MAX];
};

static void sample(const struct device *device, const struct hwmon *hwmon,
                   struct counters *counters)
{
    struct shortage shortage = {0};
    struct drm_clients clients = drm_clients_read(&shortage, device, 1, SCAN_ROUTINE, NULL);
    counters->microjoules = hwmon_read(hwmon, "energy", "input", LABELS("card", "pkg", ""));
    counters->time = clock_microseconds(CLOCK_BOOTTIME);
    counters->has_all_clients = !shortage.error && descriptors_cover_all_users();
    counters->client_memory = 0;
    counters->client_count = MIN(clients.count, (size_t)CLIENTS_MAX);
    /* The newest processes, if not all fit: the oldest are the desktop's. */
    for (size_t i = 0; i < counters->client_count; i++)
        counters->clients[i] = clients.items[clients.count - 1 - i].usage;
    for (size_t i = 0; i < clients.count; i++) {
        uint64_t memory = drm_client_memory(&clients.items[i], false);
        counters->client_memory += bytes_or_nan(memory);
    }
    free(clients.items);
}

/* The last call's sample serves as `before` if it is recent. */
static void sample_twice(const struct device *device, const struct hwmon *hwmon,
                         struct counters *before, struct counters *after)
{
    static struct card_cache cache = {.value_size = sizeof(struct counters)};
    if (!card_cache_get(&cache, device->pci, before) ||
        clock_microseconds(CLOCK_BOOTTIME) - before->time > LONGEST_INTERVAL)
        sample(device, hwmon, before);
    int64_t wait = before->time + SHORTEST_INTERVAL - clock_microseconds(CLOCK_BOOTTIME);
    if (wait > 0)
        usleep((useconds_t)wait);
    sample(device, hwmon, after);
    card_cache_put(NULL, &cache, device->pci, after);
}

static void read_counters(const struct device *device, const struct hwmon *hwmon,
                          double values[READING_COUNT])
{
    AUTO_FREE struct counters *before = calloc(2, sizeof(*before));
    if (!before)
        return;
    struct counters *after = before + 1;
    sample_twice(device, hwmon, before, after);
    int64_t interval = after->time - before->time;
    if (after->microjoules >= before->microjoules)
        values[READING_POWER] = (after->microjoules - before->microjoules) / (double)interval;
    if (!after->has_all_clients)
        return;
    values[READING_MEMORY_USED] = after->client_memory;
    values[READING_UTILIZATION] = engine_load(before->clients, before->client_count, after->clients,
                                              after->client_count, interval);
}

/* xe has it in the PCI folder, and i915 in the card node's. */
static double read_clock(const char *pci)
{
    double mhz = sensor_read(PCI_FILE(pci, "tile0/gt0/freq0/act_freq"));
    const char *drm = PCI_FILE(pci, "drm");
    AUTO_LISTING struct listing nodes = sysfs_list(NULL, drm);
    for (size_t i = 0; i < nodes.count && isnan(mhz); i++)
        mhz = sensor_read(PATH("%s/%s/gt_act_freq_mhz", drm, nodes.entries[i]->d_name));
    return mhz;
}

void intel_read(const struct device *devices, size_t count, struct readings *readings)
{
    if (readings->asleep)
        return;
    struct hwmon hwmon = hwmon_find(PCI_FILE(devices->pci, "hwmon"));
    double *values = readings->values;
    values[READING_TEMPERATURE] = hwmon_read(&hwmon, "temp", "input", LABELS("pkg", "")) / 1e3;
    values[READING_CLOCK] = read_clock(devices->pci);
    struct intel_memory memory = intel_memory_query(devices);
    read_counters(devices, &hwmon, values);
    if (memory.used != UNKNOWN_MEMORY)
        values[READING_MEMORY_USED] = (double)memory.used;
}

/* Asking every few seconds would keep a card awake for good, so the last verdict may stand. */
static struct condition find_condition(const struct device *device, enum scan_depth depth,
                                       bool asleep)
{
    static struct card_cache verdicts = {.value_size = sizeof(struct verdict)};
    struct condition condition = UNKNOWN_CONDITION;
    if (access(PCI_FILE(device->pci, "survivability_mode"), F_OK) == 0) {
        condition.health =
            health_because(HEALTH_FAILED, "xe is in survivability mode; flash its firmware");
        return condition;
    }
    struct verdict last = {0};
    card_cache_get(&verdicts, device->pci, &last);
    if (asleep ? verdict_is_worth_waking(&last)
               : depth != SCAN_ROUTINE || last.health.state == HEALTH_FAILED ||
                     !pci_may_sleep(NULL, device->pci)) {
        last.health = intel_health_query(device);
        condition.memory_used = intel_memory_query(device).used;
    }
    card_cache_put(NULL, &verdicts, device->pci, &last);
    condition.health = last.health;
    return condition;
}

void intel_scan(struct shortage *shortage, const struct device *devices, size_t count,
                enum scan_depth depth, struct process_list *lists, struct condition *conditions)
{
    bool asleep = pci_is_asleep(shortage, devices->pci);
    *conditions = find_condition(devices, depth, asleep);
    if (asleep)
        return;
    struct drm_clients clients = drm_clients_read(shortage, devices, count, depth, NULL);
    drm_clients_add_processes(shortage, &clients, false, lists);
    free(clients.items);
    for (size_t i = 0; i < count; i++)
        lists[i].is_known = lists[i].count > 0 || descriptors_cover_all_users();
}
