/* Listing the devices of ROCr, CUDA's driver and Level Zero. No context or queue is made.
 * The declarations are those of hsa.h and hsa_ext_amd.h, cuda.h and ze_api.h, so that the build
 * needs none of them. In all three, a call returns 0 for success. */
#include "verify.h"

#include <dlfcn.h>
#include <link.h>

/* Sets the variable to the library's function of the same name. */
#define FIND(function) find(library, #function, (void **)&(function), sighting)
/* Whether the call succeeded. If not, the sighting tells how it failed. */
#define CALL(function, ...) succeeded(#function, function(__VA_ARGS__), sighting)

static bool find(void *library, const char *name, void **function, struct sighting *sighting)
{
    *function = dlsym(library, name);
    if (!*function)
        (void)snprintf(sighting->trouble, sizeof(sighting->trouble), "the library lacks %s", name);
    return *function;
}

static bool succeeded(const char *name, unsigned status, struct sighting *sighting)
{
    /* CUDA's manual gives its errors in decimal, and the others' in hexadecimal. */
    if (status)
        (void)snprintf(sighting->trouble, sizeof(sighting->trouble),
                       has_prefix(name, "cu") ? "%s failed with %u" : "%s failed with %#x", name,
                       status);
    return status == 0;
}

static bool did_not_start(struct sighting *sighting)
{
    sighting->kind = SIGHTING_NO_START;
    return false;
}

static void add_device(struct sighting *sighting, const struct seen_device *device)
{
    if (sighting->count < GPU_MAX)
        sighting->devices[sighting->count++] = *device;
}

/* ROCr */

enum {
    HSA_DEVICE_TYPE_GPU = 1,
    HSA_AGENT_INFO_NAME = 0,
    HSA_AGENT_INFO_DEVICE = 17,
    HSA_AMD_AGENT_INFO_BDFID = 0xA006,
    HSA_AMD_AGENT_INFO_DOMAIN = 0xA00F,
    HSA_AMD_AGENT_INFO_UUID = 0xA011,
    HSA_AMD_AGENT_INFO_DRIVER_UID = 0xA112,
};

struct hsa_agent {
    uint64_t handle;
};

static unsigned (*hsa_agent_get_info)(struct hsa_agent agent, unsigned attribute, void *value);

static unsigned add_agent(struct hsa_agent agent, void *sighting)
{
    struct seen_device device = {0};
    uint32_t type = 0, address = 0;
    char uuid[64] = "";
    unsigned status = hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
    if (status || type != HSA_DEVICE_TYPE_GPU)
        return status;
    status = hsa_agent_get_info(agent, HSA_AMD_AGENT_INFO_BDFID, &address);
    device.bus = address >> 8 & 0xff;
    device.slot = address >> 3 & 0x1f;
    device.function = address & 7;
    /* Older releases lack some of these. */
    hsa_agent_get_info(agent, HSA_AGENT_INFO_NAME, device.target);
    hsa_agent_get_info(agent, HSA_AMD_AGENT_INFO_DOMAIN, &device.domain);
    hsa_agent_get_info(agent, HSA_AMD_AGENT_INFO_DRIVER_UID, &device.kfd_gpu_id);
    hsa_agent_get_info(agent, HSA_AMD_AGENT_INFO_UUID, uuid);
    if (has_prefix(uuid, "GPU-") && strcmp(uuid, "GPU-XX") != 0)
        SET_TEXT(device.uuid, uuid + strlen("GPU-"));
    add_device(sighting, &device);
    return status;
}

static bool list_rocr(void *library, struct sighting *sighting)
{
    unsigned (*hsa_init)(void);
    unsigned (*hsa_iterate_agents)(typeof(add_agent) *callback, void *data);
    if (!FIND(hsa_init) || !FIND(hsa_iterate_agents) || !FIND(hsa_agent_get_info))
        return false;
    return CALL(hsa_init) ? CALL(hsa_iterate_agents, add_agent, sighting) : did_not_start(sighting);
}

/* CUDA */

enum { CUDA_UUID_SIZE = 16 };

static void format_uuid(const uint8_t bytes[CUDA_UUID_SIZE], char *text)
{
    for (size_t i = 0; i < CUDA_UUID_SIZE; i++)
        text += sprintf(text, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", bytes[i]);
}

static void parse_address(char *text, struct seen_device *device)
{
    unsigned *parts[] = {&device->domain, &device->bus, &device->slot, &device->function};
    for (size_t i = 0; i < COUNT_OF(parts) && text; i++)
        *parts[i] = (unsigned)strtoul(strsep(&text, ":."), NULL, 16);
}

static bool list_cuda(void *library, struct sighting *sighting)
{
    unsigned (*cuInit)(unsigned flags);
    unsigned (*cuDeviceGetCount)(int *count);
    unsigned (*cuDeviceGet)(int *device, int ordinal);
    unsigned (*cuDeviceGetPCIBusId)(char *text, int size, int device);
    /* Only the second version tells a MIG instance's own UUID. */
    unsigned (*cuDeviceGetUuid)(uint8_t * uuid, int device) = dlsym(library, "cuDeviceGetUuid_v2");
    if (!FIND(cuInit) || !FIND(cuDeviceGetCount) || !FIND(cuDeviceGet) ||
        !FIND(cuDeviceGetPCIBusId) || !(cuDeviceGetUuid || FIND(cuDeviceGetUuid)))
        return false;
    if (!CALL(cuInit, 0))
        return did_not_start(sighting);
    int count = 0;
    if (!CALL(cuDeviceGetCount, &count))
        return false;
    for (int ordinal = 0, handle; ordinal < MIN(count, GPU_MAX); ordinal++) {
        struct seen_device device = {0};
        uint8_t uuid[CUDA_UUID_SIZE];
        char address[32] = "";
        if (!CALL(cuDeviceGet, &handle, ordinal) || !CALL(cuDeviceGetUuid, uuid, handle) ||
            !CALL(cuDeviceGetPCIBusId, address, sizeof(address) - 1, handle))
            return false;
        parse_address(address, &device);
        format_uuid(uuid, device.uuid);
        add_device(sighting, &device);
    }
    return true;
}

/* Level Zero */

#define INTEL_DRIVER "libze_intel_gpu.so.1"

enum {
    ZE_INIT_FLAG_GPU_ONLY = 1,
    ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES = 0x10008,
    DRIVERS_MAX = 16
};

struct ze_pci_ext_properties {
    uint32_t type;
    void *next;
    uint32_t domain, bus, device, function;
    int32_t generation, width;
    int64_t bandwidth;
};

static bool list_driver(void *library, void *driver, struct sighting *sighting)
{
    unsigned (*zeDeviceGet)(void *driver, uint32_t *count, void **devices);
    unsigned (*zeDevicePciGetPropertiesExt)(void *device, struct ze_pci_ext_properties *pci);
    void *handles[GPU_MAX];
    uint32_t count = 0;
    if (!FIND(zeDeviceGet) || !FIND(zeDevicePciGetPropertiesExt) ||
        !CALL(zeDeviceGet, driver, &count, NULL))
        return false;
    count = MIN(count, COUNT_OF(handles));
    if (count && !CALL(zeDeviceGet, driver, &count, handles))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        struct ze_pci_ext_properties pci = {.type = ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES};
        if (!CALL(zeDevicePciGetPropertiesExt, handles[i], &pci))
            return false;
        struct seen_device device = {
            .domain = pci.domain, .bus = pci.bus, .slot = pci.device, .function = pci.function};
        add_device(sighting, &device);
    }
    return true;
}

static bool list_level_zero(void *library, struct sighting *sighting)
{
    unsigned (*zeInit)(uint32_t flags);
    unsigned (*zeDriverGet)(uint32_t * count, void **drivers);
    if (!FIND(zeInit) || !FIND(zeDriverGet))
        return false;
    if (!CALL(zeInit, ZE_INIT_FLAG_GPU_ONLY)) {
        if (dlopen(INTEL_DRIVER, RTLD_LAZY))
            return did_not_start(sighting);
        /* Other packages bring the loader along, and alone it is no runtime. */
        sighting->kind = SIGHTING_ABSENT;
        SET_TEXT(sighting->trouble, dlerror());
        return false;
    }
    void *drivers[DRIVERS_MAX];
    uint32_t count = 0;
    if (!CALL(zeDriverGet, &count, NULL))
        return false;
    count = MIN(count, COUNT_OF(drivers));
    bool is_well = count == 0 || CALL(zeDriverGet, &count, drivers);
    for (uint32_t i = 0; is_well && i < count; i++)
        is_well = list_driver(library, drivers[i], sighting);
    return is_well;
}

/* ROCm's programs find their libraries in /opt/rocm also where the loader's cache does not. */
const struct vendor_runtime vendor_runtimes[VENDOR_COUNT] = {
    [VENDOR_AMD] = {"ROCr",
                    "ROCR_VISIBLE_DEVICES",
                    {"libhsa-runtime64.so.1", "/opt/rocm/lib/libhsa-runtime64.so.1"},
                    list_rocr},
    [VENDOR_NVIDIA] = {"CUDA", "CUDA_VISIBLE_DEVICES", {"libcuda.so.1"}, list_cuda},
    [VENDOR_INTEL] = {"Level Zero", "ZE_AFFINITY_MASK", {"libze_loader.so.1"}, list_level_zero},
};

void runtime_list_devices(enum vendor vendor, struct sighting *sighting)
{
    const struct vendor_runtime *runtime = &vendor_runtimes[vendor];
    void *library = dlopen(runtime->libraries[0], RTLD_LAZY);
    if (!library)
        SET_TEXT(sighting->trouble, dlerror());
    if (!library && runtime->libraries[1])
        library = dlopen(runtime->libraries[1], RTLD_LAZY);
    if (!library) {
        sighting->kind = SIGHTING_ABSENT;
        return;
    }
    *sighting->trouble = '\0';
    struct link_map *map;
    if (dlinfo(library, RTLD_DI_LINKMAP, &map) != 0 || !realpath(map->l_name, sighting->library))
        *sighting->library = '\0';
    if (runtime->list(library, sighting))
        sighting->kind = SIGHTING_LISTED;
}

const char *runtime_hint(const char *trouble)
{
    static const char *const hints[][2] = {
        {"hsa_init failed with 0x1008",
         "0x1008 usually means that you cannot open /dev/kfd or a render node, that ROCr does not\n"
         "know a GPU's target, or that HSA_OVERRIDE_GFX_VERSION has a wrong value."},
        {"cuInit failed with 100", "100 means that CUDA finds no device that it may use."},
        {"cuInit failed with 802", "802 usually means that nvidia-fabricmanager is not running."},
        {"cuInit failed with 803", "803 means that libcuda does not match the kernel's driver."},
        {"cuInit failed with 999", "999 often means that /dev/nvidia-uvm is missing or broken."},
    };
    for (size_t i = 0; i < COUNT_OF(hints); i++)
        if (strcmp(trouble, hints[i][0]) == 0)
            return hints[i][1];
    return NULL;
}
