/* The part of live readings that all vendors share. */
#include "backend.h"
#include "memo.h"
#include "users.h"

#include <math.h>

void probe_readings(const struct device *devices, size_t count, struct readings *readings)
{
    bool is_real = count > 0 && !devices->simulated;
    bool asleep = is_real && pci_is_asleep(&(struct sysfs){0}, devices->pci);
    for (size_t i = 0; i < count; i++) {
        readings[i].asleep = asleep;
        for (size_t kind = 0; kind < READING_COUNT; kind++)
            readings[i].values[kind] = NAN;
    }
    if (is_real)
        backends[devices->vendor]->read(devices, count, readings);
}

int probe_processes(const struct device *devices, size_t count, enum scan_depth depth,
                    struct process_list *lists)
{
    for (size_t i = 0; i < count; i++)
        lists[i] = (struct process_list){0};
    if (count == 0 || devices->simulated)
        return 0;
    struct sysfs sysfs = {0};
    backends[devices->vendor]->find_users(&sysfs, devices, count, depth, lists);
    users_describe(&sysfs, lists, count);
    if (sysfs.shortage)
        users_clear(lists, count);
    return sysfs.shortage;
}

bool probe_is_plainly_unused(const struct device *device)
{
    const struct backend *backend = backends[device->vendor];
    return backend->is_plainly_unused && backend->is_plainly_unused(device);
}

uint64_t probe_generation(void)
{
    uint64_t generation = memo_count_wakings();
    for (size_t vendor = 0; vendor < VENDOR_COUNT; vendor++)
        if (backends[vendor]->generation)
            generation += backends[vendor]->generation();
    return generation;
}
