#include "health.h"

#include <stdarg.h>

struct health health_because(enum health_state state, const char *format, ...)
{
    struct health health = {.state = state};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(health.cause, sizeof(health.cause), format, arguments);
    va_end(arguments);
    return health;
}

struct health health_on_bus(const struct device *device, enum scan_depth depth)
{
    char text[SYSFS_PATH_SIZE];
    struct shortage shortage = {0};
    int length = (int)strcspn(device->driver, " ");
    const char *driver =
        basename(sysfs_read_link(&shortage, PCI_FILE(device->pci, "driver"), text));
    bool is_bound = strcmp(driver, PATH("%.*s", length, device->driver)) == 0;
    if (!is_bound && !shortage.error && pci_exists(device->pci))
        return health_because(HEALTH_FAILED, "it is no longer bound to the driver %.*s", length,
                              device->driver);
    /* A card that is gone will be missing after the next discovery; only a grant cannot wait. */
    if (!is_bound && !shortage.error && depth == SCAN_QUICK)
        return health_because(HEALTH_FAILED, "it has left the PCI bus");
    /* From then on the kernel refuses to resume it, and so to open it. */
    sysfs_read_line(NULL, PCI_FILE(device->pci, "power/runtime_status"), text, sizeof(text));
    if (strcmp(text, "error") == 0)
        return health_because(HEALTH_FAILED, "the kernel could not suspend or wake it");
    return (struct health){0};
}
