/* The calls that list devices in CUDA's driver and in Level Zero's loader.
 *
 * TEST_CUDA, TEST_LEVEL_ZERO  the devices in the runtime's order, each as `ADDRESS,UUID `
 * TEST_FAULT  `crash`, `exit`, `hang` or `error` at the start; `deaf` ignores the selection
 * TEST_FAULT_AT  if set, the fault is only under this selection
 * TEST_HANGS  a file that gets a line for each hang */
#include "basics.h"

#include <signal.h>

enum { DEVICES_MAX = 16, CUDA_NO_DEVICE = 100, CUDA_UNKNOWN = 999 };
enum { ZE_UNINITIALIZED = 0x78000001, ZE_INVALID_ARGUMENT = 0x78000004, ZE_PCI_TYPE = 0x10008 };

struct ze_pci {
    uint32_t type;
    void *next;
    uint32_t address[4];
    int32_t generation, width;
    int64_t bandwidth;
};

int cuInit(unsigned flags), cuDeviceGetCount(int *number), cuDeviceGet(int *device, int ordinal);
int cuDeviceGetPCIBusId(char *text, int size, int device);
int cuDeviceGetUuid_v2(unsigned char *uuid, int device);
int zeInit(uint32_t flags), zeDriverGet(uint32_t *number, void **drivers);
int zeDeviceGet(void *driver, uint32_t *number, void **devices);
int zeDevicePciGetPropertiesExt(void *device, struct ze_pci *pci);

static struct device {
    char address[16], uuid[48];
} all[DEVICES_MAX], *visible[DEVICES_MAX];
static unsigned count;

static bool has_fault(const char *name, const char *selection)
{
    const char *fault = getenv("TEST_FAULT"), *at = getenv("TEST_FAULT_AT");
    return fault && strcmp(fault, name) == 0 && (!at || strcmp(at, selection) == 0);
}

static void hang(void)
{
    const char *path = getenv("TEST_HANGS");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (file && fputs("hang\n", file) >= 0 && fclose(file) == 0)
        for (;;)
            pause();
}

/* Returns whether it has started. */
static bool start(const char *devices, const char *selection)
{
    if (!devices || !selection)
        abort();
    (void)puts("a runtime's chatter");
    (void)fflush(stdout);
    if (has_fault("crash", selection))
        abort();
    if (has_fault("exit", selection))
        _exit(0);
    if (has_fault("hang", selection))
        hang();
    char list[512], index[16], uuid[64];
    (void)snprintf(list, sizeof(list), ",%s,", selection);
    struct device *device = all;
    for (; sscanf(devices, "%15[^,],%47s", device->address, device->uuid) == 2; device++) {
        devices = strchr(devices, ' ') + 1;
        (void)snprintf(index, sizeof(index), ",%td,", device - all);
        (void)snprintf(uuid, sizeof(uuid), ",%s,", device->uuid);
        if (strstr(list, index) || strstr(list, uuid) || has_fault("deaf", selection))
            visible[count++] = device;
    }
    return !has_fault("error", selection);
}

int cuInit(unsigned flags)
{
    if (!start(getenv("TEST_CUDA"), getenv("CUDA_VISIBLE_DEVICES")))
        return CUDA_UNKNOWN;
    return count ? 0 : CUDA_NO_DEVICE;
}

int cuDeviceGetCount(int *number)
{
    *number = (int)count;
    return 0;
}

/* A handle is not its ordinal, so that a mix-up shows. */
int cuDeviceGet(int *device, int ordinal)
{
    *device = DEVICES_MAX - 1 - ordinal;
    return 0;
}

int cuDeviceGetPCIBusId(char *text, int size, int device)
{
    (void)snprintf(text, (size_t)size, "%s", visible[DEVICES_MAX - 1 - device]->address);
    return 0;
}

int cuDeviceGetUuid_v2(unsigned char *uuid, int device)
{
    const char *text = visible[DEVICES_MAX - 1 - device]->uuid + strlen("GPU");
    for (; *text; text += 2) {
        text += *text == '-';
        *uuid++ = (unsigned char)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
    }
    return 0;
}

int zeInit(uint32_t flags)
{
    bool has_started = start(getenv("TEST_LEVEL_ZERO"), getenv("ZE_AFFINITY_MASK"));
    return has_started && count ? 0 : ZE_UNINITIALIZED;
}

/* Each device has a driver of its own, as when they are of different generations. */
int zeDriverGet(uint32_t *number, void **drivers)
{
    for (uint32_t i = 0; drivers && i < MIN(*number, count); i++)
        drivers[i] = visible[i];
    *number = count;
    return 0;
}

int zeDeviceGet(void *driver, uint32_t *number, void **devices)
{
    if (devices && *number)
        *devices = driver;
    *number = 1;
    return 0;
}

int zeDevicePciGetPropertiesExt(void *device, struct ze_pci *pci)
{
    if (pci->type != ZE_PCI_TYPE || pci->next)
        return ZE_INVALID_ARGUMENT;
    char *text = ((struct device *)device)->address;
    for (size_t i = 0; i < COUNT_OF(pci->address); i++)
        pci->address[i] = (uint32_t)strtoul(text + (i > 0), &text, 16);
    pci->bandwidth = -1;
    return 0;
}
