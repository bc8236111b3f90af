/* What can run on a GPU, and what of that is installed. Nothing here loads a library, opens a
 * device node or wakes a GPU. */
#pragma once

#include "inventory.h"

enum runtime { RUNTIME_ROCM, RUNTIME_CUDA, RUNTIME_OPENCL, RUNTIME_LEVEL_ZERO, RUNTIME_COUNT };

enum support {
    SUPPORT_NO,
    SUPPORT_UNKNOWN,
    SUPPORT_LEGACY,   /* only in releases that have been superseded */
    SUPPORT_OVERRIDE, /* when the GPU is presented as another target */
    SUPPORT_YES,
};

/* One of AMD's gfx targets. The strings are static; NULL is a fact that is not known. */
struct rocm_target {
    uint32_t number; /* major x 10000 + minor x 100 + stepping, as KFD counts */
    enum support support;
    const char *family;
    const char *releases; /* those that AMD lists it for, as "6.0 to 7.13", or "none" */
    const char *override; /* the target to present in its place, as "10.3.0", or "none" */
};

/* The newest ROCm release that `releases` takes into account. */
extern const char rocm_checked_release[];

struct gpu_runtimes {
    enum support support[RUNTIME_COUNT];
    struct rocm_target amd; /* all zero for another vendor */
};

struct gpu_runtimes runtimes_of_device(const struct device *device);

enum { LIBRARY_PATH_SIZE = 256 };

/* The paths may hold any bytes: escape them. An empty string is one that was not found. */
struct installed_runtimes {
    /* For each vendor's GPUs, the library that drives them. Only OpenCL's differs by vendor. */
    char libraries[VENDOR_COUNT][RUNTIME_COUNT][LIBRARY_PATH_SIZE];
    char rocm_version[24]; /* printable ASCII */
};

/* Reads a few small folders, and runs `ldconfig -p` if the loader's cache is new to it. For one
 * thread at a time. Returns 0, or -ENOMEM, -EMFILE or -ENFILE if it could not search. */
int runtimes_find_installed(struct installed_runtimes *installed);

/* An AMD or NVIDIA GPU on the PCI bus that no runtime of its vendor can reach. */
struct unusable_card {
    char pci[PCI_ADDRESS_SIZE];
    enum vendor vendor;
    char driver[32]; /* printable ASCII; empty if none is bound */
};

/* Lists them, except those that are withheld from this process on purpose, as in a
 * container. Returns their number, or an error as above. */
int runtimes_find_unusable(const struct inventory *inventory, struct unusable_card cards[GPU_MAX]);
