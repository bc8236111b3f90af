/* Which runtimes can drive a GPU. */
#include "amd_target.h"
#include "pci.h"
#include "rocm_targets.h"

enum { TARGET_GFX803 = 80003, FIJI_FIRST_ID = 0x7300, FIJI_LAST_ID = 0x730f };

/* 0 if unknown. */
static unsigned chip_id(const struct device *device)
{
    char folder[PCI_FOLDER_SIZE];
    pci_folder(device->pci, folder);
    return (unsigned)sysfs_read_number(&(struct sysfs){0}, folder, "device", 16, 0);
}

static struct gpu_runtimes amd_runtimes(const struct device *device)
{
    struct gpu_runtimes runtimes = {.amd = rocm_target_find(amd_target_of_device(device))};
    /* Two families share this target. */
    unsigned chip = runtimes.amd.number == TARGET_GFX803 ? chip_id(device) : 0;
    if (chip)
        runtimes.amd.family = chip >= FIJI_FIRST_ID && chip <= FIJI_LAST_ID ? "Fiji" : "Polaris";
    /* AMD's OpenCL is part of ROCm, and is supported on the same GPUs. */
    runtimes.support[RUNTIME_ROCM] = runtimes.support[RUNTIME_OPENCL] = runtimes.amd.support;
    return runtimes;
}

/* i915 also drives chips from before Skylake, which Intel's runtime serves in part or not at all.
 */
static enum support intel_support(const struct device *device)
{
    static const struct {
        uint16_t first, last;
    } old_chips[] = {
        {0x0000, 0x0a2f}, {0x0c00, 0x16ff}, {0x2200, 0x2fff}, {0x3500, 0x35ff}, {0xa001, 0xa012},
    };
    unsigned chip = chip_id(device);
    for (size_t i = 0; i < COUNT_OF(old_chips); i++)
        if (chip >= old_chips[i].first && chip <= old_chips[i].last)
            return SUPPORT_UNKNOWN;
    return SUPPORT_YES;
}

struct gpu_runtimes runtimes_of_device(const struct device *device)
{
    struct gpu_runtimes runtimes = {0};
    if (device->vendor == VENDOR_AMD)
        runtimes = amd_runtimes(device);
    else if (device->vendor == VENDOR_NVIDIA)
        runtimes.support[RUNTIME_CUDA] = runtimes.support[RUNTIME_OPENCL] = SUPPORT_YES;
    else
        runtimes.support[RUNTIME_LEVEL_ZERO] = runtimes.support[RUNTIME_OPENCL] =
            intel_support(device);
    return runtimes;
}
