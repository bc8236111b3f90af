#include "pci.h"

#include <inttypes.h>
#include <limits.h>

/* AMD's other vendor id, which the bridges in some of its GPUs carry. */
enum { PCI_AMD_BRIDGE = 0x1022 };

static bool take_part(const char **cursor, char after, uint64_t most, uint64_t *part)
{
    return cursor_take_digits(cursor, 16, part) && *part <= most && *(*cursor)++ == after;
}

pci_address pci_address_parse(const char *text)
{
    uint64_t domain, bus, device, function;
    if (!take_part(&text, ':', UINT32_MAX, &domain) || !take_part(&text, ':', 0xff, &bus) ||
        !take_part(&text, '.', 0x1f, &device) || !cursor_take_digits(&text, 16, &function) ||
        function > PCI_FUNCTION_BITS || (*text != '\0' && *text != '/'))
        return PCI_NO_ADDRESS;
    return pci_address_of(domain, bus, device, function);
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

bool pci_exists(const char *pci)
{
    return access(PCI_FILE(pci, "."), F_OK) == 0 || errno != ENOENT;
}

bool pci_is_asleep(struct shortage *shortage, const char *pci)
{
    char status[16];
    sysfs_read_line(shortage, PCI_FILE(pci, "power/runtime_status"), status, sizeof(status));
    return strcmp(status, "suspended") == 0 || strcmp(status, "suspending") == 0;
}

bool pci_may_sleep(struct shortage *shortage, const char *pci)
{
    char control[16];
    sysfs_read_line(shortage, PCI_FILE(pci, "power/control"), control, sizeof(control));
    return strcmp(control, "auto") == 0;
}

unsigned pci_read_id(struct shortage *shortage, const char *pci, const char *name)
{
    uint64_t id = sysfs_read_number(shortage, PCI_FILE(pci, name), 16, 0);
    return id <= UINT16_MAX ? (unsigned)id : 0;
}

static int read_int(struct shortage *shortage, const char *pci, const char *name, int base)
{
    uint64_t number = sysfs_read_number(shortage, PCI_FILE(pci, name), base, UINT64_MAX);
    return number <= INT_MAX ? (int)number : -1;
}

/* AMD's and Intel's cards carry a switch of the same make in front of the GPU. */
static bool has_own_switch(struct shortage *shortage, const struct pci_function *pci)
{
    if (pci->route.count < 3)
        return false;
    unsigned vendor = pci_read_id(shortage, pci->name, "../vendor");
    return vendor == pci->vendor || (vendor == PCI_AMD_BRIDGE && pci->vendor == PCI_AMD);
}

struct pci_function pci_function_read(struct shortage *shortage, pci_address address)
{
    struct pci_function pci = {.address = address};
    const char *name = pci_address_format(address, pci.name);
    pci.vendor = pci_read_id(shortage, name, "vendor");
    pci.device = pci_read_id(shortage, name, "device");
    pci.revision = read_int(shortage, name, "revision", 16);
    pci.numa = read_int(shortage, name, "numa_node", 10);
    char target[SYSFS_PATH_SIZE];
    sysfs_read_link(shortage, PCI_FILE(name, "driver"), target);
    copy_first_line(pci.driver, sizeof(pci.driver), basename(target));
    pci.route = pci_route_parse(sysfs_read_link(shortage, PATH(PCI_DEVICES "/%s", name), target));
    pci.has_own_switch = has_own_switch(shortage, &pci);
    return pci;
}
