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

struct health health_on_bus(const struct device *device, enum scan_depth depth, bool answers)
{
    char text[SYSFS_PATH_SIZE];
    struct shortage shortage = {0};
    int length = (int)strcspn(device->driver, " ");
    const char *driver =
        basename(sysfs_read_link(&shortage, PCI_FILE(device->pci, "driver"), text));
    bool is_bound = strcmp(driver, PATH("%.*s", length, device->driver)) == 0;
    if (!is_bound && !shortage.error && (device->was_bound || !answers) && pci_exists(device->pci))
        return health_because(HEALTH_FAILED, CAUSE_UNBOUND " %.*s", length, device->driver);
    /* A card that is gone will be missing after the next discovery; only a grant cannot wait. */
    if (!is_bound && !shortage.error && device->was_bound && depth == SCAN_QUICK)
        return health_because(HEALTH_FAILED, "it has left the PCI bus");
    /* From then on the kernel refuses to resume it, and so to open it. */
    sysfs_read_line(NULL, PCI_FILE(device->pci, "power/runtime_status"), text, sizeof(text));
    if (!answers && strcmp(text, "error") == 0)
        return health_because(HEALTH_FAILED, "the kernel could not suspend or wake it");
    return (struct health){0};
}

bool verdict_is_worth_waking(struct verdict *verdict)
{
    int64_t now = clock_microseconds(CLOCK_BOOTTIME);
    if (verdict->health.state != HEALTH_FAILED) {
        verdict->pause = verdict->retry_at = 0;
        return false;
    }
    if (now < verdict->retry_at)
        return false;
    verdict->pause = MIN(MAX(2 * verdict->pause, 2 * SECOND), 10 * MINUTE);
    verdict->retry_at = now + verdict->pause;
    return true;
}
