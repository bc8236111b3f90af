/* The table of back ends, and the calls that only pass through it. */
#include "internal.h"
#include "probe/amd/amd.h"
#include "probe/backend/card_cache.h"
#include "probe/intel/intel.h"
#include "probe/nvidia/nvidia.h"
#include "probe/proc/process_list.h"

#include <math.h>
#include <sys/stat.h>

const struct backend *const backends[VENDOR_COUNT] = {
    [VENDOR_AMD] = &amd_backend,
    [VENDOR_NVIDIA] = &nvidia_backend,
    [VENDOR_INTEL] = &intel_backend,
};

void probe_readings(const struct device *devices, size_t count, struct readings *readings)
{
    bool is_real = count > 0 && !devices->simulated;
    bool asleep = is_real && pci_is_asleep(NULL, devices->pci);
    for (size_t i = 0; i < count; i++) {
        readings[i].asleep = asleep;
        for (size_t kind = 0; kind < READING_COUNT; kind++)
            readings[i].values[kind] = NAN;
    }
    if (is_real)
        backends[devices->vendor]->read(devices, count, readings);
}

int probe_scan(const struct device *devices, size_t count, enum scan_depth depth,
               struct process_list *lists, struct condition *conditions)
{
    for (size_t i = 0; i < count; i++) {
        lists[i] = (struct process_list){0};
        conditions[i] = UNKNOWN_CONDITION;
    }
    if (count == 0 || devices->simulated)
        return 0;
    struct shortage shortage = {0};
    const struct backend *backend = backends[devices->vendor];
    backend->scan(&shortage, devices, count, depth, lists, conditions);
    bool driver_says_ok = backend->health_outweighs_bus && conditions->health.state == HEALTH_OK;
    struct health outside = health_on_bus(devices, depth, driver_says_ok);
    for (size_t i = 0; i < count && outside.state == HEALTH_FAILED; i++)
        conditions[i].health = outside;
    process_lists_describe(&shortage, lists, count);
    if (shortage.error)
        process_lists_clear(lists, count);
    return shortage.error;
}

int probe_conditions(const struct inventory *inventory, struct condition *conditions)
{
    struct process_list lists[GPU_MAX];
    for (size_t first = 0, count; first < inventory->count; first += count) {
        const struct device *card = &inventory->devices[first];
        for (count = 1; first + count < inventory->count; count++)
            if (strcmp(card[count].pci, card->pci) != 0)
                break;
        int error = probe_scan(card, count, SCAN_QUICK, lists, &conditions[first]);
        if (error)
            return error;
        process_lists_clear(lists, count);
    }
    return 0;
}

bool probe_is_plainly_unused(const struct device *device, struct condition *condition)
{
    const struct backend *backend = backends[device->vendor];
    return backend->is_plainly_unused && backend->is_plainly_unused(device, condition) &&
           health_on_bus(device, SCAN_QUICK, false).state != HEALTH_FAILED;
}

uint64_t probe_generation(void)
{
    uint64_t generation = card_count_changes();
    for (size_t vendor = 0; vendor < VENDOR_COUNT; vendor++)
        if (backends[vendor]->generation)
            generation += backends[vendor]->generation();
    return generation;
}

dev_t probe_node_number(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return S_ISCHR(status.st_mode) ? status.st_rdev : 0;
    dev_t number = 0;
    for (size_t vendor = 0; vendor < VENDOR_COUNT && !number; vendor++)
        if (backends[vendor]->future_node_number)
            number = backends[vendor]->future_node_number(path);
    return number;
}
