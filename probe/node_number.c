#include "probe.h"

#include "basics.h"
#include "file.h"
#include "nvidia.h"
#include "text.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

/* Whether `path` is `start` and a number. */
static bool is_numbered(const char *path, const char *start, uint64_t *number)
{
    if (strncmp(path, start, strlen(start)) != 0)
        return false;
    path += strlen(start);
    return text_take_digits(&path, 10, number) && !*path;
}

static dev_t capability_number(unsigned minor)
{
    char drivers[8192];
    if (file_read("/proc/devices", drivers, sizeof(drivers)) < 0)
        return 0;
    for (char *rest = drivers, *line; (line = strsep(&rest, "\n"));) {
        const char *cursor = line + strspn(line, " ");
        uint64_t major;
        if (text_take_digits(&cursor, 10, &major) && strcmp(cursor, " nvidia-caps") == 0)
            return makedev((unsigned)major, minor);
    }
    return 0;
}

dev_t probe_node_number(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return S_ISCHR(status.st_mode) ? status.st_rdev : 0;
    /* nvidia-modprobe creates these on first use, for any user and without an event. */
    uint64_t number;
    if (is_numbered(path, "/dev/nvidia-caps/nvidia-cap", &number))
        return capability_number((unsigned)number);
    bool is_gpu = is_numbered(path, "/dev/nvidia", &number) && number <= NVIDIA_LAST_MINOR;
    return is_gpu ? makedev(NVIDIA_MAJOR, (unsigned)number) : 0;
}
