#include "probe.h"

#include "basics.h"
#include "text.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

enum { NVIDIA_MAJOR = 195, NVIDIA_LAST_MINOR = 247 };

dev_t probe_node_number(const char *path)
{
    static const char nvidia[] = "/dev/nvidia";
    struct stat status;
    if (stat(path, &status) == 0)
        return S_ISCHR(status.st_mode) ? status.st_rdev : 0;
    /* nvidia-modprobe creates these on first use, for any user and without an event. */
    if (strncmp(path, nvidia, strlen(nvidia)) != 0)
        return 0;
    const char *rest = path + strlen(nvidia);
    uint64_t number;
    bool is_gpu = text_take_digits(&rest, 10, &number) && !*rest && number <= NVIDIA_LAST_MINOR;
    return is_gpu ? makedev(NVIDIA_MAJOR, (unsigned)number) : 0;
}
