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

struct health health_on_bus(const struct device *device, enum scan_depth depth, bool driver_says_ok)
{
    char text[SYSFS_PATH_SIZE];
    struct shortage shortage = {0};
    int length = (int)strcspn(device->driver, " ");
    const char *driver =
        basename(sysfs_read_link(&shortage, PCI_FILE(device->pci, "driver"), text));
    bool is_bound = strcmp(driver, PATH("%.*s", length, device->driver)) == 0;
    if (!is_bound && !shortage.error && (device->was_bound || !driver_says_ok) &&
        pci_exists(device->pci))
        return health_because(HEALTH_FAILED, CAUSE_UNBOUND " %.*s", length, device->driver);
    /* A card that is gone will be missing after the next discovery; only a grant cannot wait. */
    if (!is_bound && !shortage.error && device->was_bound && depth == SCAN_QUICK)
        return health_because(HEALTH_FAILED, "it has left the PCI bus");
    /* From then on the kernel refuses to resume it, and so to open it. */
    sysfs_read_line(NULL, PCI_FILE(device->pci, "power/runtime_status"), text, sizeof(text));
    if (!driver_says_ok && strcmp(text, "error") == 0)
        return health_because(HEALTH_FAILED, "the kernel could not suspend or wake it");
    return (struct health){0};
}

bool backoff_begin(struct backoff *backoff, int64_t longest)
{
    int64_t now = clock_microseconds(CLOCK_BOOTTIME);
    if (now < backoff->retry_at)
        return false;
    backoff->pause = MIN(MAX(2 * backoff->pause, 2 * SECOND), longest);
    backoff->retry_at = now + backoff->pause;
    return true;
}

bool verdict_is_worth_waking(struct verdict *verdict)
{
    if (verdict->health.state == HEALTH_FAILED)
        return backoff_begin(&verdict->backoff, 10 * MINUTE);
    verdict->backoff = (struct backoff){0};
    return false;
}
