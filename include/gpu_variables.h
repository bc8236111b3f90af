/* Every environment variable that gpufs gives a job, in the order of a session's `env`.
 *
 * The daemon prints them from this table, and keeps the configuration from setting them. gpufs-run
 * takes from it which inherited ones to clear and how to join those of a rank's GPUs, and the Slurm
 * hook gets the selectors from gpufs-run. docs/reference/environment.md describes them. */
#pragma once

#include "basics.h"
#include "inventory.h"

enum { ANY_VENDOR = -1 };

enum variable_condition {
    SET_ALWAYS,
    SET_WITHOUT_NVIDIA, /* on a host that has no GPU of NVIDIA's */
    SET_IF_CONTAINED,
    /* The rest are hints, which not every session has, and which the configuration may replace. */
    SET_FOR_SHARES,
    SET_FOR_CUT_LEASE,  /* which the session did not ask for, and which ends at a reservation */
    SET_AGAINST_VULKAN, /* where that would offer the job a card that it was not granted */
};

enum variable_value {
    VALUE_CONSTANT,
    VALUE_SESSION,
    VALUE_GPU_NUMBERS,
    VALUE_GPU_COUNT,
    VALUE_LEAST_MEMORY,
    VALUE_LEASE_END,
    VALUE_SHARE_FRACTION,
    /* The text and that fraction, as one of a list of options with commas. gpufs-run keeps the
     * caller's others. */
    VALUE_SHARE_AS_OPTION,
    VALUE_PERCENT_OUTSIDE_SHARE,
    VALUE_COMPUTE_MASK,
    /* The target that ROCm is to assume. The variable NAME_N says it for KFD's node N alone. */
    VALUE_GFX_VERSION,
    /* The rest are selectors, which list the vendor's granted GPUs. One that goes by UUID falls
     * back to indices if a GPU has none. */
    SELECT_BY_INDEX,
    SELECT_BY_UUID,
    SELECT_AS_CONFIGURED, /* by UUID, or with `nvidia_indices` by index */
    SELECT_FROM_ZERO,     /* 0 to n-1, for a runtime that filters what another has left */
    SELECT_FOR_HOST_TOOL, /* by UUID, for a program that sees every GPU whatever the job sees */
};

static const struct gpu_variable {
    const char *name;
    /* Only a host that has a GPU of this vendor sets it, but there every job gets it: one that was
     * granted none of those GPUs must not see them. */
    int vendor;
    enum variable_condition condition;
    enum variable_value value;
    const char *text; /* the constant, or the selector's value for no GPU */
} gpu_variables[] = {
    {"GPUFS_SESSION", ANY_VENDOR, SET_ALWAYS, VALUE_SESSION, NULL},
    {"GPUFS_GPUS", ANY_VENDOR, SET_ALWAYS, VALUE_GPU_NUMBERS, NULL},
    {"GPUFS_GPU_COUNT", ANY_VENDOR, SET_ALWAYS, VALUE_GPU_COUNT, NULL},
    {"GPUFS_MEMORY_MIB", ANY_VENDOR, SET_ALWAYS, VALUE_LEAST_MEMORY, NULL},
    {"GPUFS_CONTAINED", ANY_VENDOR, SET_IF_CONTAINED, VALUE_CONSTANT, "1"},
    {"GPUFS_LEASE_END", ANY_VENDOR, SET_FOR_CUT_LEASE, VALUE_LEASE_END, NULL},

    {"ROCR_VISIBLE_DEVICES", VENDOR_AMD, SET_ALWAYS, SELECT_BY_UUID, "-1"},
    {"HIP_VISIBLE_DEVICES", VENDOR_AMD, SET_ALWAYS, SELECT_FROM_ZERO, "-1"},
    {"GPU_DEVICE_ORDINAL", VENDOR_AMD, SET_ALWAYS, SELECT_FROM_ZERO, "-1"},
    {"HSA_OVERRIDE_GFX_VERSION", VENDOR_AMD, SET_ALWAYS, VALUE_GFX_VERSION, NULL},
    {"CUDA_VISIBLE_DEVICES", VENDOR_AMD, SET_WITHOUT_NVIDIA, SELECT_FROM_ZERO, "-1"},

    {"CUDA_VISIBLE_DEVICES", VENDOR_NVIDIA, SET_ALWAYS, SELECT_AS_CONFIGURED, "-1"},
    {"CUDA_DEVICE_ORDER", VENDOR_NVIDIA, SET_ALWAYS, VALUE_CONSTANT, "PCI_BUS_ID"},
    {"NVIDIA_VISIBLE_DEVICES", VENDOR_NVIDIA, SET_ALWAYS, SELECT_FOR_HOST_TOOL, "void"},

    /* An empty mask would mean every device; one that is out of range leaves none. */
    {"ZE_AFFINITY_MASK", VENDOR_INTEL, SET_ALWAYS, SELECT_BY_INDEX, "9999"},
    {"ZE_ENABLE_PCI_ID_DEVICE_ORDER", VENDOR_INTEL, SET_ALWAYS, VALUE_CONSTANT, "1"},
    {"ZE_FLAT_DEVICE_HIERARCHY", VENDOR_INTEL, SET_ALWAYS, VALUE_CONSTANT, "COMPOSITE"},

    /* Vulkan obeys none of the selectors, and the order of its devices cannot be foretold. An empty
     * list leaves ggml no device, whereas one that is out of range makes it throw. */
    {"OLLAMA_VULKAN", ANY_VENDOR, SET_AGAINST_VULKAN, VALUE_CONSTANT, "0"},
    {"GGML_VK_VISIBLE_DEVICES", ANY_VENDOR, SET_AGAINST_VULKAN, VALUE_CONSTANT, ""},

    /* Left alone, each of these frameworks takes most of a GPU's memory at its start. */
    {"XLA_PYTHON_CLIENT_MEM_FRACTION", ANY_VENDOR, SET_FOR_SHARES, VALUE_SHARE_FRACTION, NULL},
    /* JAX refuses to start if this newer name has a value too. */
    {"XLA_CLIENT_MEM_FRACTION", ANY_VENDOR, SET_FOR_SHARES, VALUE_CONSTANT, ""},
    {"TF_FORCE_GPU_ALLOW_GROWTH", ANY_VENDOR, SET_FOR_SHARES, VALUE_CONSTANT, "true"},
    {"MXNET_GPU_MEM_POOL_RESERVE", ANY_VENDOR, SET_FOR_SHARES, VALUE_PERCENT_OUTSIDE_SHARE, NULL},
    /* Never its older name, PYTORCH_CUDA_ALLOC_CONF: the releases that read only that one refuse to
     * start with an option that they do not know. */
    {"PYTORCH_ALLOC_CONF", ANY_VENDOR, SET_FOR_SHARES, VALUE_SHARE_AS_OPTION,
     "per_process_memory_fraction:"},

    {"HSA_CU_MASK", VENDOR_AMD, SET_FOR_SHARES, VALUE_COMPUTE_MASK, NULL},
};

static inline bool gpu_variable_selects(const struct gpu_variable *variable)
{
    return variable->value >= SELECT_BY_INDEX;
}

/* A contained job must not inherit these, since they count the GPUs of the whole host. */
static inline bool gpu_variable_selects_in_job(const struct gpu_variable *variable)
{
    return gpu_variable_selects(variable) && variable->value != SELECT_FOR_HOST_TOOL;
}

static inline bool gpu_variable_is_hint(const struct gpu_variable *variable)
{
    return variable->condition >= SET_FOR_SHARES;
}

/* Returns the row for `NAME=value`, or NULL. */
static inline const struct gpu_variable *gpu_variable_find(const char *assignment)
{
    for (size_t i = 0; i < COUNT_OF(gpu_variables); i++) {
        const struct gpu_variable *row = &gpu_variables[i];
        size_t length = strlen(row->name);
        if (strncmp(assignment, row->name, length) == 0 &&
            (assignment[length] == '=' || row->value == VALUE_GFX_VERSION))
            return row;
    }
    return NULL;
}

/* Whether the configuration may not set a variable of this name. */
static inline bool gpu_variable_is_reserved(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(gpu_variables); i++)
        if (!gpu_variable_is_hint(&gpu_variables[i]) && has_prefix(name, gpu_variables[i].name))
            return true;
    return has_prefix(name, "GPUFS_");
}
