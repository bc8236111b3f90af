/* Whether this process could open a session's device nodes. None is opened, since that would wake
 * its GPU; access() also asks the cgroup's device rules. */
#include "run.h"

#define NVIDIA_PCI_VENDOR "0x10de"

bool nodes_next(const char **cursor, char path[PATH_MAX])
{
    const char *line = *cursor + strspn(*cursor, "\n");
    size_t length = strcspn(line, "\n");
    (void)snprintf(path, PATH_MAX, "%.*s", (int)length, line);
    *cursor = line + length;
    return length > 0;
}

/* NVIDIA's libraries make the nodes that the host lacks, at their first use. */
static bool is_yet_to_be_made(const char *path, const char *session)
{
    AUTO_FREE char *devices = NULL;
    return session && has_prefix(path, "/dev/nvidia") &&
           client_read_session(session, "devices", &devices) == -ENODEV;
}

/* CUDA opens neither of these, so its users are seldom in the render node's group. */
static bool is_for_nvidias_graphics(const char *path)
{
    char file[PATH_MAX];
    AUTO_FREE char *vendor = NULL;
    (void)snprintf(file, sizeof(file), "/sys/class/drm/%s/device/vendor", basename(path));
    return strcmp(path, "/dev/nvidia-modeset") == 0 ||
           (client_read(file, &vendor) == 0 && has_prefix(vendor, NVIDIA_PCI_VENDOR));
}

int nodes_check(const char *nodes, const char *session)
{
    for (char path[PATH_MAX]; nodes_next(&nodes, path);) {
        /* The driver makes MIG's capability nodes read-only. */
        int mode = has_prefix(path, "/dev/nvidia-caps/") ? R_OK : R_OK | W_OK;
        int error = access(path, mode) < 0 ? errno : 0;
        if (!error || is_for_nvidias_graphics(path) ||
            (error == ENOENT && is_yet_to_be_made(path, session)))
            continue;
        if (error == ENOENT)
            return FAIL(ENODEV,
                        "%s was granted, but does not exist here; inside --isolate, a container or "
                        "a service with PrivateDevices=, no other GPU can be reached",
                        path);
        return FAIL(
            error, "%s was granted, but cannot be opened here: %s", path,
            error == EACCES
                ? "ask an admin to add you to its group, as gpufs --check tells, then log in again"
            : error == EPERM ? "the device rules of this container, service or job forbid it"
                             : strerror(error));
    }
    return 0;
}
