/* The part of the interface of NVIDIA's management library that gpufs uses. Its numbers,
 * layouts and symbols agree with nvml.h of CUDA 13.2. */
#pragma once

#include <stdint.h>

enum {
    NVML_OK = 0,
    NVML_INVALID_ARGUMENT = 2,
    NVML_NOT_SUPPORTED = 3,
    NVML_NO_PERMISSION = 4,
    NVML_NOT_FOUND = 6,
    NVML_TOO_SMALL = 7,
    NVML_NO_POWER = 8,
    NVML_NO_DRIVER = 9,
    NVML_TIMEOUT = 10,
    NVML_NO_INTERRUPTS = 11,
    NVML_NO_LIBRARY = 12,
    NVML_NO_FUNCTION = 13,
    NVML_CORRUPTED_INFOROM = 14,
    NVML_GPU_IS_LOST = 15,
    NVML_RESET_REQUIRED = 16,
    NVML_BLOCKED = 17,
    NVML_VERSION_MISMATCH = 18,
    NVML_GPU_NOT_FOUND = 28,
    NVML_UNKNOWN_ERROR = 999,
};

enum {
    NVML_WITHOUT_ATTACHING = 2,
    NVML_CHIP_SENSOR = 0,
    NVML_GRAPHICS_CLOCK = 0,
    NVML_MEMORY_CLOCK = 2,
    NVML_REMOTE_SWITCH = 2,
    NVML_TEXT_SIZE = 96,
};

typedef struct nvml_device *nvml_handle;

struct nvml_memory {
    uint64_t total, free, used; /* `used` includes what the driver reserves */
};

struct nvml_memory_v2 {
    unsigned version;
    uint64_t total, reserved, free, used;
};

#define NVML_MEMORY_V2 ((unsigned)sizeof(struct nvml_memory_v2) | 2U << 24)

struct nvml_utilization {
    unsigned gpu, memory;
};

struct nvml_process {
    unsigned pid;
    uint64_t memory; /* all bits set if unknown */
    unsigned gpu_instance, compute_instance;
};

struct nvml_pci {
    char short_address[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char address[32];
};

struct nvml_attributes {
    unsigned multiprocessors;
    unsigned shared_engines[5];
    unsigned gpu_slices, compute_slices;
    uint64_t memory_mib;
};

/* Calls X(name, parameters...) for each function. All return one of the results above. */
#define NVML_FUNCTIONS(X)                                                                          \
    X(nvmlInit_v2, void)                                                                           \
    X(nvmlInitWithFlags, unsigned flags)                                                           \
    X(nvmlShutdown, void)                                                                          \
    X(nvmlDeviceGetHandleByPciBusId_v2, const char *address, nvml_handle *device)                  \
    X(nvmlDeviceGetUUID, nvml_handle device, char *text, unsigned size)                            \
    X(nvmlDeviceGetName, nvml_handle device, char *text, unsigned size)                            \
    X(nvmlDeviceGetCudaComputeCapability, nvml_handle device, int *major, int *minor)              \
    X(nvmlDeviceGetMemoryInfo, nvml_handle device, struct nvml_memory *memory)                     \
    X(nvmlDeviceGetMemoryInfo_v2, nvml_handle device, struct nvml_memory_v2 *memory)               \
    X(nvmlDeviceGetUtilizationRates, nvml_handle device, struct nvml_utilization *percent)         \
    X(nvmlDeviceGetTemperature, nvml_handle device, unsigned sensor, unsigned *celsius)            \
    X(nvmlDeviceGetPowerUsage, nvml_handle device, unsigned *milliwatts)                           \
    X(nvmlDeviceGetClockInfo, nvml_handle device, unsigned clock, unsigned *mhz)                   \
    X(nvmlDeviceGetComputeRunningProcesses_v2, NVML_PROCESS_PARAMETERS)                            \
    X(nvmlDeviceGetGraphicsRunningProcesses_v2, NVML_PROCESS_PARAMETERS)                           \
    X(nvmlDeviceGetMPSComputeRunningProcesses_v2, NVML_PROCESS_PARAMETERS)                         \
    X(nvmlDeviceGetNvLinkState, nvml_handle device, unsigned link, unsigned *is_active)            \
    X(nvmlDeviceGetNvLinkRemoteDeviceType, nvml_handle device, unsigned link, unsigned *type)      \
    X(nvmlDeviceGetNvLinkRemotePciInfo_v2, nvml_handle device, unsigned link,                      \
      struct nvml_pci *pci)                                                                        \
    X(nvmlDeviceGetMigMode, nvml_handle device, unsigned *current, unsigned *pending)              \
    X(nvmlDeviceGetMaxMigDeviceCount, nvml_handle device, unsigned *count)                         \
    X(nvmlDeviceGetMigDeviceHandleByIndex, nvml_handle device, unsigned index, nvml_handle *mig)   \
    X(nvmlDeviceGetGpuInstanceId, nvml_handle mig, unsigned *id)                                   \
    X(nvmlDeviceGetComputeInstanceId, nvml_handle mig, unsigned *id)                               \
    X(nvmlDeviceGetAttributes_v2, nvml_handle mig, struct nvml_attributes *attributes)

/* The lists' version 2, since drivers differ on the size of an entry of version 3. */
#define NVML_PROCESS_PARAMETERS nvml_handle device, unsigned *count, struct nvml_process *processes
