/* What the driver prints under /proc, and the numbers of its device nodes. */
#include "gpu_nodes.h"
#include "nvidia.h"

#include <sys/sysmacros.h>
#include <systemd/sd-id128.h>

enum { UUID_LENGTH = 36 }; /* with its dashes */

bool nvidia_is_uuid(const char *text, const char *prefix)
{
    return has_prefix(text, prefix) && strlen(text) == strlen(prefix) + UUID_LENGTH &&
           sd_id128_from_string(text + strlen(prefix), &(sd_id128_t){0}) == 0;
}

static bool says_yes(const char *value)
{
    return value && has_prefix(value, "Yes");
}

struct nvidia_information nvidia_information_parse(const char *text)
{
    uint64_t minor = field_number(text, "Device Minor:", UINT64_MAX);
    struct nvidia_information gpu = {
        .minor = minor <= NVIDIA_LAST_GPU_MINOR ? (int)minor : -1,
        .excluded = says_yes(field_find(text, "GPU Excluded:")) ||
                    says_yes(field_find(text, "Blacklisted:")), /* its name in older drivers */
    };
    copy_first_line(gpu.model, sizeof(gpu.model), field_find(text, "Model:"));
    if (strcmp(gpu.model, "Unknown") == 0)
        gpu.model[0] = '\0';
    copy_first_line(gpu.uuid, sizeof(gpu.uuid), field_find(text, "GPU UUID:"));
    if (!nvidia_is_uuid(gpu.uuid, "GPU-"))
        gpu.uuid[0] = '\0';
    return gpu;
}

/* Some distributions set power/control to `auto` on every card. The driver prints "?" for one that
 * it has not started, and older drivers have no such file. */
bool nvidia_may_sleep(const char *pci)
{
    if (!pci_may_sleep(NULL, pci))
        return false;
    if (pci_is_asleep(NULL, pci))
        return true;
    char text[SYSFS_FILE_SIZE];
    sysfs_read(NULL, PATH(NVIDIA_GPUS "/%s/power", pci), text, sizeof(text));
    const char *status = field_find(text, "Runtime D3 status:");
    return !status || !(has_prefix(status, "Disabled") || has_prefix(status, "Not supported"));
}

static dev_t capability_node_number(unsigned minor)
{
    char drivers[8192];
    sysfs_read(NULL, "/proc/devices", drivers, sizeof(drivers));
    for (char *rest = drivers, *line; (line = strsep(&rest, "\n"));) {
        const char *cursor = line;
        uint64_t major;
        if (cursor_take_number(&cursor, 10, &major) && strcmp(cursor, " nvidia-caps") == 0)
            return makedev((unsigned)major, minor);
    }
    return 0;
}

/* nvidia-modprobe creates these on first use, for any user and without an event. */
dev_t nvidia_future_node_number(const char *path)
{
    int minor = numbered_name_parse(path, "/dev/nvidia-caps/nvidia-cap");
    if (minor >= 0)
        return capability_node_number((unsigned)minor);
    minor = numbered_name_parse(path, "/dev/nvidia");
    return minor >= 0 && minor <= NVIDIA_LAST_GPU_MINOR ? makedev(NVIDIA_MAJOR, (unsigned)minor)
                                                        : 0;
}
