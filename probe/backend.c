#include "backend.h"

const struct backend *const backends[VENDOR_COUNT] = {
    [VENDOR_AMD] = &amd_backend,
    [VENDOR_NVIDIA] = &nvidia_backend,
    [VENDOR_INTEL] = &intel_backend,
};
