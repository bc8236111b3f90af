#include "pci.h"

#include "text.h"

#include <inttypes.h>
#include <limits.h>

/* AMD's other vendor id, which the bridges in some of its GPUs carry. */
enum { PCI_AMD_BRIDGE = 0x1022 };

static bool take_part(const char **cursor, char after, uint64_t most, uint64_t *part)
{
    return text_take_digits(cursor, 16, part) && *part <= most && *(*cursor)++ == after;
}

pci_address pci_address_parse(const char *text)
{
    uint64_t domain, bus, device, function;
    if (!take_part(&text, ':', UINT32_MAX, &domain) || !take_part(&text, ':', 0xff, &bus) ||
        !take_part(&text, '.', 0x1f, &device) || !text_take_digits(&text, 16, &function) ||
        function > PCI_FUNCTION_BITS || (*text != '\0' && *text != '/'))
        return PCI_NO_ADDRESS;
    return pci_address_in_domain((uint32_t)domain, (uint16_t)(bus << 8 | device << 3 | function));
}

const char *pci_address_format(pci_address address, char text[PCI_ADDRESS_SIZE])
{
    (void)snprintf(text, PCI_ADDRESS_SIZE, "%04" PRIx32 ":%02x:%02x.%x", (uint32_t)(address >> 16),
                   (unsigned)(address >> 8 & 0xff), (unsigned)(address >> 3 & 0x1f),
                   (unsigned)(address & PCI_FUNCTION_BITS));
    return text;
}

struct pci_route pci_route_parse(const char *path)
{
    struct pci_route route = {0};
    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
        pci_address bridge = pci_address_parse(path);
        if (bridge == PCI_NO_ADDRESS)
            route.count = 0; /* a host bridge, which may itself sit behind a PCI function */
        else if (route.count < PCI_BRIDGES_MAX)
            route.bridges[route.count++] = bridge;
    }
    return route;
}

const char *pci_folder(const char *address, char folder[PCI_FOLDER_SIZE])
{
    (void)snprintf(folder, PCI_FOLDER_SIZE, PCI_DEVICES "/%s", address);
    return folder;
}

bool pci_is_asleep(struct sysfs *sysfs, const char *address)
{
    char folder[PCI_FOLDER_SIZE], status[16];
    sysfs_read_line(sysfs, pci_folder(address, folder), "power/runtime_status", status,
                    sizeof(status));
    return strcmp(status, "suspended") == 0 || strcmp(status, "suspending") == 0;
}

bool pci_may_sleep(struct sysfs *sysfs, const char *address)
{
    char folder[PCI_FOLDER_SIZE], control[16];
    sysfs_read_line(sysfs, pci_folder(address, folder), "power/control", control, sizeof(control));
    return strcmp(control, "auto") == 0;
}

static unsigned read_id(struct sysfs *sysfs, const char *folder, const char *name)
{
    uint64_t id = sysfs_read_number(sysfs, folder, name, 16, 0);
    return id <= UINT16_MAX ? (unsigned)id : 0;
}

static int read_int(struct sysfs *sysfs, const char *folder, const char *name, unsigned base)
{
    uint64_t number = sysfs_read_number(sysfs, folder, name, base, UINT64_MAX);
    return number <= INT_MAX ? (int)number : -1;
}

/* AMD's and Intel's cards carry a switch of the same make in front of the GPU. */
static bool has_own_switch(struct sysfs *sysfs, const struct pci_function *function)
{
    if (function->route.count < 3)
        return false;
    char folder[SYSFS_PATH_SIZE];
    (void)snprintf(folder, sizeof(folder), "%s/..", function->folder);
    unsigned vendor = read_id(sysfs, folder, "vendor");
    return vendor == function->vendor || (vendor == PCI_AMD_BRIDGE && function->vendor == PCI_AMD);
}

struct pci_function pci_function_read(struct sysfs *sysfs, pci_address address)
{
    struct pci_function function = {.address = address};
    char name[PCI_ADDRESS_SIZE], target[SYSFS_PATH_SIZE];
    pci_folder(pci_address_format(address, name), function.folder);

    function.vendor = read_id(sysfs, function.folder, "vendor");
    function.device = read_id(sysfs, function.folder, "device");
    function.revision = read_int(sysfs, function.folder, "revision", 16);
    function.numa = read_int(sysfs, function.folder, "numa_node", 10);
    sysfs_read_link(sysfs, function.folder, "driver", target);
    text_copy_line(function.driver, sizeof(function.driver), basename(target));
    sysfs_read_link(sysfs, PCI_DEVICES, name, target);
    function.route = pci_route_parse(target);
    function.has_own_switch = has_own_switch(sysfs, &function);
    return function;
}
