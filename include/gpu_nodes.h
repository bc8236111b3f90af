/* The device numbers that are the same on every Linux host. */
#pragma once

enum {
    DRM_MAJOR = 226, /* of every card and render node */
    NVIDIA_MAJOR = 195,
    NVIDIA_LAST_GPU_MINOR = 247, /* higher ones are control nodes, which all its GPUs share */
    NVIDIA_MODESET_MINOR = 254,
};
