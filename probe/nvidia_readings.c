#include "nvidia_readings.h"

#include "descriptors.h"
#include "memo.h"
#include "nvml_facts.h"
#include "users.h"

#include <errno.h>
#include <limits.h>
#include <math.h>

enum { USUAL_PROCESSES = 64, MOST_PROCESSES = 65536 };

typedef int list_fn(NVML_PROCESS_PARAMETERS);

/* NULL for an instance that is gone. */
static nvml_handle handle_of(const struct nvml *nvml, const struct device *device)
{
    return device->partition < 0 ? nvml->card : nvml_find_instance(nvml, device->uuid);
}

static double read_clock(const struct nvml *nvml, unsigned clock)
{
    unsigned mhz = 0;
    if (NVML_CALL(nvml, nvmlDeviceGetClockInfo, nvml->card, clock, &mhz) != NVML_OK)
        return NAN;
    return mhz;
}

static void read_sensors(const struct nvml *nvml, double values[READING_COUNT])
{
    struct nvml_utilization percent = {0};
    unsigned number = 0;
    if (NVML_CALL(nvml, nvmlDeviceGetUtilizationRates, nvml->card, &percent) == NVML_OK)
        values[READING_UTILIZATION] = percent.gpu;
    if (NVML_CALL(nvml, nvmlDeviceGetTemperature, nvml->card, NVML_CHIP_SENSOR, &number) == NVML_OK)
        values[READING_TEMPERATURE] = number;
    if (NVML_CALL(nvml, nvmlDeviceGetPowerUsage, nvml->card, &number) == NVML_OK)
        values[READING_POWER] = number / 1e3;
    values[READING_CLOCK] = read_clock(nvml, NVML_GRAPHICS_CLOCK);
    values[READING_MEMORY_CLOCK] = read_clock(nvml, NVML_MEMORY_CLOCK);
}

static double read_memory(const struct nvml *nvml, nvml_handle device)
{
    if (!device)
        return NAN;
    struct nvml_memory_v2 memory = {.version = NVML_MEMORY_V2};
    if (NVML_CALL(nvml, nvmlDeviceGetMemoryInfo_v2, device, &memory) == NVML_OK)
        return (double)memory.used;
    struct nvml_memory with_reserved = {0};
    if (NVML_CALL(nvml, nvmlDeviceGetMemoryInfo, device, &with_reserved) == NVML_OK)
        return (double)with_reserved.used;
    return NAN;
}

void nvidia_read(const struct device *devices, size_t count, struct readings *readings)
{
    struct nvml nvml;
    if (readings->asleep || !nvml_open(devices->pci, &nvml))
        return;
    read_sensors(&nvml, readings->values);
    for (size_t i = 1; i < count; i++)
        readings[i] = readings[0];
    for (size_t i = 0; i < count; i++)
        readings[i].values[READING_MEMORY_USED] = read_memory(&nvml, handle_of(&nvml, &devices[i]));
    nvml_close(&nvml);
}

/* Returns whether NVML gave the list. */
static bool add_listed(struct sysfs *sysfs, list_fn *list_processes, nvml_handle device,
                       struct process_list *list)
{
    int result = list_processes ? NVML_TOO_SMALL : NVML_NO_FUNCTION;
    for (unsigned room = USUAL_PROCESSES; result == NVML_TOO_SMALL && room <= MOST_PROCESSES;
         room *= 4) {
        AUTO_FREE struct nvml_process *processes = calloc(room, sizeof(*processes));
        if (!processes) {
            sysfs_note_error(sysfs, -ENOMEM);
            return false;
        }
        unsigned count = room;
        result = list_processes(device, &count, processes);
        for (unsigned i = 0; result == NVML_OK && i < MIN(count, room); i++)
            if (processes[i].pid > 0 && processes[i].pid <= INT_MAX)
                users_add(sysfs, list, (pid_t)processes[i].pid, processes[i].memory);
    }
    return result == NVML_OK;
}

/* Not every device has the lists of graphics and MPS processes. */
static void list_users(struct sysfs *sysfs, const struct nvml_library *library, nvml_handle device,
                       struct process_list *list)
{
    list->is_known =
        device && add_listed(sysfs, library->nvmlDeviceGetComputeRunningProcesses_v2, device, list);
    if (!list->is_known)
        return;
    add_listed(sysfs, library->nvmlDeviceGetGraphicsRunningProcesses_v2, device, list);
    add_listed(sysfs, library->nvmlDeviceGetMPSComputeRunningProcesses_v2, device, list);
}

static bool is_opened(struct sysfs *sysfs, const struct device *device)
{
    struct descriptors descriptors = descriptors_get(sysfs, SCAN_ROUTINE);
    bool found = false;
    for (size_t i = 0; i < descriptors.count && !found; i++)
        found = strcmp(descriptors.items[i].path, device->nodes.paths[0]) == 0;
    free(descriptors.items);
    return found;
}

/* Asking NVML every few seconds would keep the card awake for good. */
static bool may_be_left_to_sleep(struct sysfs *sysfs, const struct device *device)
{
    bool has_users = true;
    memo_get(MEMO_NVIDIA_HAS_USERS, device->pci, &has_users, sizeof(has_users));
    return !has_users && pci_may_sleep(sysfs, device->pci) && descriptors_cover_all_users() &&
           !is_opened(sysfs, device);
}

void nvidia_find_users(struct sysfs *sysfs, const struct device *devices, size_t count,
                       enum scan_depth depth, struct process_list *lists)
{
    if (pci_is_asleep(sysfs, devices->pci))
        return;
    if (depth == SCAN_ROUTINE && may_be_left_to_sleep(sysfs, devices)) {
        for (size_t i = 0; i < count; i++)
            lists[i].is_known = true;
        return;
    }
    struct nvml nvml;
    if (!nvml_open(devices->pci, &nvml))
        return;
    bool has_users = false;
    for (size_t i = 0; i < count; i++) {
        list_users(sysfs, nvml.library, handle_of(&nvml, &devices[i]), &lists[i]);
        has_users |= lists[i].count > 0 || !lists[i].is_known;
    }
    nvml_close(&nvml);
    sysfs_note_error(sysfs,
                     memo_put(MEMO_NVIDIA_HAS_USERS, devices->pci, &has_users, sizeof(has_users)));
}
