#include "runtime_facts.h"

#include "fs/util/text.h"

static const char *const runtime_keys[RUNTIME_COUNT] = {
    [RUNTIME_ROCM] = "rocm",
    [RUNTIME_CUDA] = "cuda",
    [RUNTIME_OPENCL] = "opencl",
    [RUNTIME_LEVEL_ZERO] = "level_zero",
};

static const char *const support_names[] = {
    [SUPPORT_NO] = "no",         [SUPPORT_UNKNOWN] = "unknown",
    [SUPPORT_LEGACY] = "legacy", [SUPPORT_OVERRIDE] = "override",
    [SUPPORT_YES] = "yes",
};

static void print_field(FILE *out, const char *indent, const char *key, const char *value)
{
    (void)fprintf(out, "%s%s %s\n", indent, key, value && *value ? value : "unknown");
}

static void print_runtime(FILE *out, const char *indent, const char *key, enum support support,
                          const char *library)
{
    char safe[4 * LIBRARY_PATH_SIZE];
    print_field(out, indent, key, support_names[support]);
    (void)fprintf(out, "%s%s_installed %s\n", indent, key, *library ? "yes" : "no");
    if (*library)
        (void)fprintf(out, "%s%s_library %s\n", indent, key, ESCAPED(library, safe));
}

void print_runtimes(FILE *out, const char *indent, const struct device *device, bool simulated,
                    const struct installed_runtimes *installed)
{
    struct gpu_runtimes runtimes =
        simulated ? (struct gpu_runtimes){0} : runtimes_of_device(device);
    for (size_t i = 0; i < RUNTIME_COUNT; i++) {
        const char *library = installed->libraries[device->vendor][i];
        print_runtime(out, indent, runtime_keys[i], runtimes.support[i], library);
        if (i == RUNTIME_ROCM && *library)
            print_field(out, indent, "rocm_version", installed->rocm_version);
    }
    if (device->vendor != VENDOR_AMD || simulated)
        return;
    print_field(out, indent, "family", runtimes.amd.family);
    print_field(out, indent, "rocm_releases", runtimes.amd.releases);
    print_field(out, indent, "rocm_releases_checked", rocm_checked_release);
    print_field(out, indent, "hsa_override_needed", runtimes.amd.override);
}
