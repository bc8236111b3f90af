/* PCI addresses, and what sysfs tells of a PCI function without waking it. */
#pragma once

#include "inventory.h"
#include "sysfs.h"

#define PCI_DEVICES "/sys/bus/pci/devices"

enum { PCI_AMD = 0x1002, PCI_NVIDIA = 0x10de, PCI_INTEL = 0x8086 };
enum { PCI_BRIDGES_MAX = 16, PCI_FOLDER_SIZE = 48 };

/* The domain above bit 16, then 8 bits of bus, 5 of device and 3 of function, so that addresses
 * compare in PCI order. */
typedef uint64_t pci_address;

#define PCI_NO_ADDRESS UINT64_MAX
#define PCI_FUNCTION_BITS UINT64_C(7)

static inline pci_address pci_address_in_domain(uint32_t domain, uint16_t location)
{
    return (uint64_t)domain << 16 | location;
}

/* Parses "0000:43:00.0" up to the end of the text or a slash; else gives PCI_NO_ADDRESS. */
pci_address pci_address_parse(const char *text);

/* Returns `text`. */
const char *pci_address_format(pci_address address, char text[PCI_ADDRESS_SIZE]);

/* The bridges above a function, from its root port down. */
struct pci_route {
    unsigned count;
    pci_address bridges[PCI_BRIDGES_MAX];
};

/* `path` leads to the function's folder under /sys/devices. */
struct pci_route pci_route_parse(const char *path);

/* The folder in sysfs of the function with that formatted address. Returns `folder`. */
const char *pci_folder(const char *address, char folder[PCI_FOLDER_SIZE]);

/* Whether the function with that formatted address is suspended, or about to be. */
bool pci_is_asleep(struct sysfs *sysfs, const char *address);

/* Whether the kernel may suspend it while it is idle. */
bool pci_may_sleep(struct sysfs *sysfs, const char *address);

struct pci_function {
    pci_address address;
    char folder[PCI_FOLDER_SIZE];
    unsigned vendor, device; /* 0 if unknown */
    int revision, numa;      /* -1 if unknown */
    char driver[32];
    struct pci_route route;
    bool has_own_switch; /* the route's last two bridges are on its card */
};

struct pci_function pci_function_read(struct sysfs *sysfs, pci_address address);
