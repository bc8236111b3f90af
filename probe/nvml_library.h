/* NVIDIA's management library, loaded where it is installed. Any thread may use it. */
#pragma once

#include "nvml_api.h"

#include <stdbool.h>

#define NVIDIA_GPUS "/proc/driver/nvidia/gpus"

/* A function that an older driver lacks is NULL. */
struct nvml_library {
#define AS_MEMBER(name, ...) int (*name)(__VA_ARGS__);
    NVML_FUNCTIONS(AS_MEMBER)
#undef AS_MEMBER
};

/* An open connection to one card. Its handles are valid until it is closed. */
struct nvml {
    const struct nvml_library *library;
    nvml_handle card;
    bool may_linger;
};

#define NVML_CALL(nvml, name, ...)                                                                 \
    ((nvml)->library->name ? (nvml)->library->name(__VA_ARGS__) : NVML_NO_FUNCTION)

/* Tries to load the library unless that is done, and returns whether it is. */
bool nvml_load(void);

/* Wakes that card and no other. Returns false, with nothing to close, if the library is not loaded
 * or cannot reach the card. */
bool nvml_open(const char *pci, struct nvml *nvml);
void nvml_close(struct nvml *nvml);

/* Makes the next connection start afresh. Returns false if it would have anyway. */
bool nvml_stop_lingering(void);
