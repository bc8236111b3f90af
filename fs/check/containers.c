/* Whether containers get the libraries of NVIDIA's driver. Only containers need them, so whatever
 * is wrong here is a note. */
#include "check.h"
#include "fs/grant/toolkit.h"

#include <limits.h>

#define GENERATE "`sudo nvidia-ctk cdi generate --output=%s`"
#define USUAL_FILE "/etc/cdi/nvidia.yaml"

static bool is_in_path(const char *program)
{
    char path[PATH_MAX];
    for (const char *rest = getenv("PATH") ?: "/usr/bin"; *(rest += strspn(rest, ":"));
         rest += strcspn(rest, ":")) {
        (void)snprintf(path, sizeof(path), "%.*s/%s", (int)strcspn(rest, ":"), rest, program);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

static void report_no_file(void)
{
    if (is_in_path("nvidia-container-runtime")) {
        report_line(LINE_NOTE, "NVIDIA's container toolkit has written no usable CDI file, so only "
                               "containers of gpufs-runc get libcuda.");
        report_line(LINE_FIX, "For podman and CDI, run " GENERATE ".", USUAL_FILE);
    } else {
        report_line(LINE_NOTE, "Containers get no libcuda: NVIDIA's container toolkit has neither "
                               "its runtime nor a usable CDI file here.");
        report_line(LINE_FIX, "If you run containers, install it, and run " GENERATE ".",
                    USUAL_FILE);
    }
}

int check_containers(const struct inventory *inventory)
{
    bool has_nvidia = false;
    for (size_t i = 0; i < inventory->count; i++)
        has_nvidia |= inventory->devices[i].vendor == VENDOR_NVIDIA;
    if (!has_nvidia || inventory->simulated)
        return 0;
    struct toolkit toolkit = {0};
    int error = toolkit_refresh(&toolkit);
    if (*toolkit.trouble.sentence)
        report_line(LINE_NOTE, "%s.", toolkit.trouble.sentence);
    if (!toolkit.path && !error)
        report_no_file();
    toolkit_done(&toolkit);
    return error;
}
