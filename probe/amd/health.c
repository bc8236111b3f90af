/* Whether amdgpu is resetting a card. It then refuses its power-management files: with EPERM, and
 * from Linux 6.17 on with EBUSY. A reset that fails leaves no sign in sysfs. */
#include "amd.h"
#include "probe/backend/card_cache.h"

#include <math.h>

static struct card_cache refused_sensor = {.value_size = sizeof(bool)};

/* Newer kernels give the same errors for a card that is not fully awake. */
static bool shows_reset(const char *pci, int error)
{
    char status[16];
    if (error != -EPERM && error != -EBUSY)
        return false;
    sysfs_read_line(NULL, PCI_FILE(pci, "power/runtime_status"), status, sizeof(status));
    return !has_prefix(status, "suspend") && strcmp(status, "resuming") != 0;
}

double amd_read_utilization(const char *pci)
{
    char text[32];
    int result = sysfs_read(NULL, PCI_FILE(pci, "gpu_busy_percent"), text, sizeof(text));
    card_cache_put(NULL, &refused_sensor, pci, &(bool){shows_reset(pci, result)});
    uint64_t percent;
    bool is_valid = cursor_take_number(&(const char *){text}, 10, &percent) && percent <= 100;
    return is_valid ? (double)percent : NAN;
}

static bool never_sleeps(const char *pci)
{
    char control[16];
    sysfs_read_line(NULL, PCI_FILE(pci, "power/control"), control, sizeof(control));
    return strcmp(control, "on") == 0;
}

static bool has_refused_sensor(const char *pci)
{
    bool has_refused = false;
    card_cache_get(&refused_sensor, pci, &has_refused);
    return has_refused;
}

/* unique_id wakes nothing, but not every chip and kernel has it tell. The sensor always does, but
 * asks the card's firmware, and restarts the idle timer of a card that may sleep. */
struct health amd_health(const char *pci, bool may_be_slow)
{
    char text[32];
    if (may_be_slow && pci_is_asleep(NULL, pci))
        card_cache_put(NULL, &refused_sensor, pci, &(bool){false});
    else if (may_be_slow && (has_refused_sensor(pci) || never_sleeps(pci)))
        amd_read_utilization(pci);
    if (has_refused_sensor(pci) ||
        shows_reset(pci, sysfs_read(NULL, PCI_FILE(pci, "unique_id"), text, sizeof(text))))
        return health_because(HEALTH_FAILED, "amdgpu is resetting it");
    return HEALTHY;
}
