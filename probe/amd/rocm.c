/* Where ROCm is installed, and which GPUs it can drive. */
#include "amd.h"
#include "probe/libraries/libraries.h"

#include <errno.h>

#define HIP_LIBRARY "libamdhip64.so"

enum { TARGET_GFX803 = 80003, FIJI_FIRST_ID = 0x7300, FIJI_LAST_ID = 0x730f };

/* /opt/rocm is the release that the admin chose. The last resort is the newest beside it. */
static bool find_hip(struct shortage *shortage, char path[LIBRARY_PATH_SIZE])
{
    if (library_find_in(shortage, "/opt/rocm/lib", HIP_LIBRARY, path) ||
        library_find(shortage, HIP_LIBRARY, path))
        return true;
    AUTO_LISTING struct listing names = sysfs_list(shortage, "/opt");
    for (size_t i = names.count; i-- > 0;) {
        const char *name = names.entries[i]->d_name;
        if (has_prefix(name, "rocm-") &&
            library_find_in(shortage, PATH("/opt/%s/lib", name), HIP_LIBRARY, path))
            return true;
    }
    return false;
}

void amd_find_library(struct shortage *shortage, struct installed_runtimes *installed)
{
    char *library = installed->libraries[VENDOR_AMD][RUNTIME_ROCM];
    if (!find_hip(shortage, library))
        return;
    /* AMD's packages record the version beside lib/, as "6.4.1-83". Distributions' do not. */
    const char *path = PATH("%.*s../.info/version", (int)(basename(library) - library), library);
    char *version = installed->rocm_version;
    if (sysfs_has_type(NULL, path, S_IFREG))
        sysfs_read_line(shortage, path, version, sizeof(installed->rocm_version));
    version[strspn(version, DIGITS ".")] = '\0';
}

void amd_check_support(const struct device *device, struct gpu_runtimes *runtimes)
{
    runtimes->amd = rocm_target_find(amd_target_of_device(device));
    runtimes->support[RUNTIME_ROCM] = runtimes->amd.support;
    /* Two families share this target. */
    unsigned chip =
        runtimes->amd.number == TARGET_GFX803 ? pci_read_id(NULL, device->pci, "device") : 0;
    if (chip)
        runtimes->amd.family = chip >= FIJI_FIRST_ID && chip <= FIJI_LAST_ID ? "Fiji" : "Polaris";
}

bool amd_is_unusable(const struct pci_function *pci, const struct render_node *node)
{
    if (strcmp(pci->driver, "amdgpu") != 0)
        return true;
    /* Not if it is withheld on purpose: a container lacks the node, or its device cgroup denies the
     * node, which hides the GPU in KFD. */
    return node && (access(RENDER_NODE_PATH(node->minor), R_OK | W_OK) == 0 || errno != EPERM);
}
