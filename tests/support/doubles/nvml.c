/* Stands in for libnvidia-ml.so.1. Its cards are files in the folder $TEST_NVML, named BUS for a
 * card and BUS.INDEX for a MIG instance, and read anew by each call.
 *
 * A line is `KEY VALUE...`. A call whose key is missing is not supported, and `KEY error N` makes
 * it fail with N; the key `handle` is that of opening the card. What would touch a card is appended
 * to the file `log`. */
#include "basics.h"
#include "probe/nvidia/nvml_api.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>

#define AS_PROTOTYPE(name, ...) int name(__VA_ARGS__);
NVML_FUNCTIONS(AS_PROTOTYPE)

enum { UNINITIALIZED = 1, INSTANCES = 8, VALUE_SIZE = 4096 };

#ifndef IS_OUTDATED
#define IS_OUTDATED false
#endif

struct nvml_device {
    char unused;
};

/* By bus; the card, then its instances. */
static struct nvml_device devices[256 * (1 + INSTANCES)];
static atomic_int initializations;

static FILE *open_file(const char *name, const char *mode)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof(path), "%s/%s", getenv("TEST_NVML"), name);
    return fopen(path, mode);
}

static void log_event(const char *event, const char *detail)
{
    AUTO_FCLOSE FILE *log = open_file("log", "ae");
    if (log)
        (void)fprintf(log, "%s%s\n", event, detail);
}

static FILE *open_device(nvml_handle device)
{
    int bus = (int)(device - devices) / (1 + INSTANCES);
    int instance = (int)(device - devices) % (1 + INSTANCES) - 1;
    char name[32];
    if (instance < 0)
        (void)snprintf(name, sizeof(name), "%02x", bus);
    else
        (void)snprintf(name, sizeof(name), "%02x.%d", bus, instance);
    return open_file(name, "re");
}

static int get_text(nvml_handle device, const char *key, char *text, unsigned size)
{
    if (initializations <= 0)
        abort(); /* the real one would have freed the handle */
    AUTO_FCLOSE FILE *file = open_device(device);
    char line[VALUE_SIZE];
    while (file && fgets(line, sizeof(line), file)) {
        line[strcspn(line, "\n")] = '\0';
        char *value = line;
        if (strcmp(strsep(&value, " "), key) != 0 || !value)
            continue;
        if (strncmp(value, "error ", strlen("error ")) == 0)
            return (int)strtol(value + strlen("error "), NULL, 10);
        return (unsigned)snprintf(text, size, "%s", value) < size ? NVML_OK : NVML_TOO_SMALL;
    }
    return file ? NVML_NOT_SUPPORTED : NVML_NOT_FOUND;
}

static int get_numbers(nvml_handle device, const char *key, uint64_t *numbers, size_t count)
{
    char text[VALUE_SIZE] = "", *cursor = text;
    int result = get_text(device, key, text, sizeof(text));
    for (size_t i = 0; i < count; i++)
        numbers[i] = strtoull(cursor, &cursor, 10);
    return result;
}

static int get_unsigned(nvml_handle device, const char *key, unsigned *value)
{
    uint64_t number;
    int result = get_numbers(device, key, &number, 1);
    *value = (unsigned)number;
    return result;
}

int nvmlInit_v2(void)
{
    return nvmlInitWithFlags(0);
}

int nvmlInitWithFlags(unsigned flags)
{
    AUTO_FCLOSE FILE *marker = open_file("version-mismatch", "re");
    if (marker || IS_OUTDATED)
        return 18;
    if (initializations++ == 0)
        log_event("start", "");
    if (!(flags & NVML_WITHOUT_ATTACHING))
        log_event("attach ", "all");
    return NVML_OK;
}

int nvmlShutdown(void)
{
    int left = --initializations;
    if (left < 0)
        abort();
    if (left == 0)
        log_event("stop", "");
    return NVML_OK;
}

static int find(nvml_handle wanted, nvml_handle *device)
{
    AUTO_FCLOSE FILE *file = open_device(wanted);
    *device = wanted;
    return file ? NVML_OK : NVML_NOT_FOUND;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, nvml_handle *device)
{
    if (initializations <= 0)
        return UNINITIALIZED;
    log_event("attach ", address);
    nvml_handle card = &devices[strtoul(strchr(address, ':') + 1, NULL, 16) * (1 + INSTANCES)];
    int result = get_unsigned(card, "handle", &(unsigned){0});
    return result == NVML_NOT_SUPPORTED ? find(card, device) : result;
}

int nvmlDeviceGetMigDeviceHandleByIndex(nvml_handle device, unsigned index, nvml_handle *mig)
{
    return index < INSTANCES ? find(device + 1 + index, mig) : NVML_INVALID_ARGUMENT;
}

int nvmlDeviceGetUUID(nvml_handle device, char *text, unsigned size)
{
    return get_text(device, "uuid", text, size);
}

int nvmlDeviceGetName(nvml_handle device, char *text, unsigned size)
{
    return get_text(device, "name", text, size);
}

int nvmlDeviceGetCudaComputeCapability(nvml_handle device, int *major, int *minor)
{
    uint64_t numbers[2];
    int result = get_numbers(device, "capability", numbers, COUNT_OF(numbers));
    *major = (int)numbers[0];
    *minor = (int)numbers[1];
    return result;
}

/* `memory TOTAL RESERVED USED` */
int nvmlDeviceGetMemoryInfo(nvml_handle device, struct nvml_memory *memory)
{
    uint64_t bytes[3];
    int result = get_numbers(device, "memory", bytes, COUNT_OF(bytes));
    *memory = (struct nvml_memory){bytes[0], bytes[0] - bytes[1] - bytes[2], bytes[1] + bytes[2]};
    return result;
}

#ifndef OLD_DRIVER
int nvmlDeviceGetMemoryInfo_v2(nvml_handle device, struct nvml_memory_v2 *memory)
{
    if (memory->version != 0x02000028)
        return NVML_INVALID_ARGUMENT;
    uint64_t bytes[3];
    int result = get_numbers(device, "memory", bytes, COUNT_OF(bytes));
    *memory = (struct nvml_memory_v2){memory->version, bytes[0], bytes[1],
                                      bytes[0] - bytes[1] - bytes[2], bytes[2]};
    return result;
}

int nvmlDeviceGetMigMode(nvml_handle device, unsigned *current, unsigned *pending)
{
    *pending = 0;
    return get_unsigned(device, "mig", current);
}
#endif

int nvmlDeviceGetUtilizationRates(nvml_handle device, struct nvml_utilization *percent)
{
    percent->memory = 0;
    return get_unsigned(device, "utilization", &percent->gpu);
}

int nvmlDeviceGetTemperature(nvml_handle device, unsigned sensor, unsigned *celsius)
{
    return sensor == 0 ? get_unsigned(device, "celsius", celsius) : NVML_INVALID_ARGUMENT;
}

int nvmlDeviceGetPowerUsage(nvml_handle device, unsigned *milliwatts)
{
    return get_unsigned(device, "milliwatts", milliwatts);
}

int nvmlDeviceGetClockInfo(nvml_handle device, unsigned clock, unsigned *mhz)
{
    static const char *const keys[] = {"graphics_mhz", "sm_mhz", "memory_mhz"};
    return clock < COUNT_OF(keys) ? get_unsigned(device, keys[clock], mhz) : NVML_INVALID_ARGUMENT;
}

/* `KEY PID BYTES PID BYTES ...` */
static int get_processes(const char *key, NVML_PROCESS_PARAMETERS)
{
    char text[VALUE_SIZE] = "", *cursor = text;
    int result = get_text(device, key, text, sizeof(text));
    unsigned room = *count;
    for (*count = 0; *cursor; ++*count) {
        struct nvml_process process = {.pid = (unsigned)strtoul(cursor, &cursor, 10)};
        process.memory = strtoull(cursor, &cursor, 10);
        if (*count < room)
            processes[*count] = process;
    }
    return *count > room ? NVML_TOO_SMALL : result;
}

int nvmlDeviceGetComputeRunningProcesses_v2(NVML_PROCESS_PARAMETERS)
{
    return get_processes("compute", device, count, processes);
}

int nvmlDeviceGetGraphicsRunningProcesses_v2(NVML_PROCESS_PARAMETERS)
{
    return get_processes("graphics", device, count, processes);
}

int nvmlDeviceGetMPSComputeRunningProcesses_v2(NVML_PROCESS_PARAMETERS)
{
    return get_processes("mps", device, count, processes);
}

/* `linkN ACTIVE TYPE BUS` */
static int get_link(nvml_handle device, unsigned link, size_t field, unsigned *value)
{
    char key[32];
    (void)snprintf(key, sizeof(key), "link%u", link);
    uint64_t numbers[3];
    int result = get_numbers(device, key, numbers, COUNT_OF(numbers));
    *value = (unsigned)numbers[field];
    return result;
}

int nvmlDeviceGetNvLinkState(nvml_handle device, unsigned link, unsigned *is_active)
{
    return get_link(device, link, 0, is_active);
}

int nvmlDeviceGetNvLinkRemoteDeviceType(nvml_handle device, unsigned link, unsigned *type)
{
    return get_link(device, link, 1, type);
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(nvml_handle device, unsigned link, struct nvml_pci *pci)
{
    *pci = (struct nvml_pci){0};
    return get_link(device, link, 2, &pci->bus);
}

int nvmlDeviceGetMaxMigDeviceCount(nvml_handle device, unsigned *count)
{
    return get_unsigned(device, "slices", count);
}

int nvmlDeviceGetGpuInstanceId(nvml_handle mig, unsigned *id)
{
    return get_unsigned(mig, "gi", id);
}

int nvmlDeviceGetComputeInstanceId(nvml_handle mig, unsigned *id)
{
    return get_unsigned(mig, "ci", id);
}

/* `attributes MULTIPROCESSORS GPU_SLICES COMPUTE_SLICES MIB` */
int nvmlDeviceGetAttributes_v2(nvml_handle mig, struct nvml_attributes *attributes)
{
    uint64_t numbers[4];
    int result = get_numbers(mig, "attributes", numbers, COUNT_OF(numbers));
    *attributes = (struct nvml_attributes){
        .multiprocessors = (unsigned)numbers[0],
        .gpu_slices = (unsigned)numbers[1],
        .compute_slices = (unsigned)numbers[2],
        .memory_mib = numbers[3],
    };
    return result;
}
