/* A card's readings and processes, from NVML. */
#include "nvidia.h"
#include "probe/backend/card_cache.h"
#include "probe/proc/descriptors.h"
#include "probe/proc/process_list.h"

#include <limits.h>
#include <math.h>

enum { USUAL_PROCESSES = 64, MOST_PROCESSES = 65536 };

/* Whether the last scan of a card found processes, or could not rule them out. */
static struct card_cache had_processes = {.value_size = sizeof(bool)};

static double read_clock(nvml_handle card, unsigned clock)
{
    unsigned mhz = 0;
    return NVML_SUCCEEDS(nvmlDeviceGetClockInfo, card, clock, &mhz) ? (double)mhz : NAN;
}

static void read_sensors(nvml_handle card, double values[READING_COUNT])
{
    struct nvml_utilization percent = {0};
    unsigned number = 0;
    if (NVML_SUCCEEDS(nvmlDeviceGetUtilizationRates, card, &percent))
        values[READING_UTILIZATION] = percent.gpu;
    if (NVML_SUCCEEDS(nvmlDeviceGetTemperature, card, NVML_CHIP_SENSOR, &number))
        values[READING_TEMPERATURE] = number;
    if (NVML_SUCCEEDS(nvmlDeviceGetPowerUsage, card, &number))
        values[READING_POWER] = number / 1e3;
    values[READING_CLOCK] = read_clock(card, NVML_GRAPHICS_CLOCK);
    values[READING_MEMORY_CLOCK] = read_clock(card, NVML_MEMORY_CLOCK);
}

static double read_memory(nvml_handle device)
{
    if (!device)
        return NAN;
    struct nvml_memory_v2 memory = {.version = NVML_MEMORY_V2};
    if (NVML_SUCCEEDS(nvmlDeviceGetMemoryInfo_v2, device, &memory))
        return (double)memory.used;
    struct nvml_memory with_reserved = {0};
    if (NVML_SUCCEEDS(nvmlDeviceGetMemoryInfo, device, &with_reserved))
        return (double)with_reserved.used;
    return NAN;
}

void nvidia_read(const struct device *devices, size_t count, struct readings *readings)
{
    struct nvml_connection connection;
    if (readings->asleep || !nvml_open(devices->pci, &connection))
        return;
    read_sensors(connection.card, readings->values);
    for (size_t i = 1; i < count; i++)
        readings[i] = readings[0];
    for (size_t i = 0; i < count; i++)
        readings[i].values[READING_MEMORY_USED] =
            read_memory(nvml_find_device(connection.card, &devices[i]));
    nvml_close(&connection);
}

/* Returns whether NVML gave the list. */
static bool add_listed(struct shortage *shortage, int (*list_processes)(NVML_PROCESS_PARAMETERS),
                       nvml_handle device, struct process_list *list)
{
    int result = list_processes ? NVML_TOO_SMALL : NVML_NO_FUNCTION;
    for (unsigned room = USUAL_PROCESSES; result == NVML_TOO_SMALL && room <= MOST_PROCESSES;
         room *= 4) {
        AUTO_FREE struct nvml_process *processes = calloc(room, sizeof(*processes));
        if (!shortage_if_null(shortage, processes))
            return false;
        unsigned count = room;
        result = list_processes(device, &count, processes);
        for (unsigned i = 0; result == NVML_OK && i < MIN(count, room); i++)
            if (processes[i].pid > 0 && processes[i].pid <= INT_MAX)
                process_list_add(shortage, list, (pid_t)processes[i].pid, processes[i].memory);
    }
    return result == NVML_OK;
}

/* Not every device has the lists of graphics and MPS processes. */
static void add_all_listed(struct shortage *shortage, nvml_handle device, struct process_list *list)
{
    list->is_known =
        device && add_listed(shortage, nvml.nvmlDeviceGetComputeRunningProcesses_v2, device, list);
    if (!list->is_known)
        return;
    add_listed(shortage, nvml.nvmlDeviceGetGraphicsRunningProcesses_v2, device, list);
    add_listed(shortage, nvml.nvmlDeviceGetMPSComputeRunningProcesses_v2, device, list);
}

static bool is_opened(struct shortage *shortage, const struct device *device)
{
    struct descriptors descriptors = descriptors_get(shortage, SCAN_ROUTINE);
    bool found = false;
    for (size_t i = 0; i < descriptors.count && !found; i++)
        found = strcmp(descriptors.items[i].path, device->nodes.paths[0]) == 0;
    free(descriptors.items);
    return found;
}

/* Asking NVML every few seconds would keep the card awake for good. */
static bool may_be_left_to_sleep(struct shortage *shortage, const struct device *device)
{
    bool in_use = true;
    card_cache_get(&had_processes, device->pci, &in_use);
    return !in_use && pci_may_sleep(shortage, device->pci) && descriptors_cover_all_users() &&
           !is_opened(shortage, device);
}

void nvidia_find_processes(struct shortage *shortage, const struct device *devices, size_t count,
                           enum scan_depth depth, struct process_list *lists)
{
    if (pci_is_asleep(shortage, devices->pci))
        return;
    if (depth == SCAN_ROUTINE && may_be_left_to_sleep(shortage, devices)) {
        for (size_t i = 0; i < count; i++)
            lists[i].is_known = true;
        return;
    }
    struct nvml_connection connection;
    if (!nvml_open(devices->pci, &connection))
        return;
    bool in_use = false;
    for (size_t i = 0; i < count; i++) {
        add_all_listed(shortage, nvml_find_device(connection.card, &devices[i]), &lists[i]);
        in_use |= lists[i].count > 0 || !lists[i].is_known;
    }
    nvml_close(&connection);
    card_cache_put(shortage, &had_processes, devices->pci, &in_use);
}
