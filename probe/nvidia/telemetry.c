/* A card's readings, from NVML. */
#include "nvidia.h"
#include "probe/backend/card_cache.h"

#include <math.h>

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

int nvidia_read_memory(nvml_handle handle, const struct device *device, uint64_t *used)
{
    if (device->integrated) {
        uint64_t available = system_memory("MemAvailable:");
        if (available)
            *used = device->memory - MIN(available, device->memory);
        return NVML_OK;
    }
    struct nvml_memory_v2 memory = {.version = NVML_MEMORY_V2};
    struct nvml_memory with_reserved = {0};
    if (NVML_SUCCEEDS(nvmlDeviceGetMemoryInfo_v2, handle, &memory)) {
        *used = memory.used;
        return NVML_OK;
    }
    int result = NVML_CALL(nvmlDeviceGetMemoryInfo, handle, &with_reserved);
    if (result == NVML_OK)
        *used = with_reserved.used;
    return result;
}

void nvidia_read(const struct device *devices, size_t count, struct readings *readings)
{
    if (readings->asleep || card_is_left_alone(devices->pci))
        return;
    nvml_handle card = nvml_open(devices->pci, &(struct health){0});
    if (!card)
        return;
    read_sensors(card, readings->values);
    for (size_t i = 1; i < count; i++)
        readings[i] = readings[0];
    for (size_t i = 0; i < count; i++) {
        nvml_handle handle = nvml_find_device(card, &devices[i]);
        uint64_t used = UNKNOWN_MEMORY;
        if (handle)
            nvidia_read_memory(handle, &devices[i], &used);
        readings[i].values[READING_MEMORY_USED] = bytes_or_nan(used);
    }
    nvml_close();
}
