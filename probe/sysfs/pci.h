/* PCI addresses, and what sysfs tells of a PCI function without waking it. */
#pragma once

#include "inventory.h"
#include "sysfs.h"

#define PCI_DEVICES "/sys/bus/pci/devices"

/* The path of a function's file. Here and below, `pci` is an address as text: "0000:43:00.0". */
#define PCI_FILE(pci, name) PATH(PCI_DEVICES "/%s/%s", pci, name)

enum { PCI_AMD = 0x1002, PCI_NVIDIA = 0x10de, PCI_INTEL = 0x8086 };
enum { PCI_BRIDGES_MAX = 16 };

/* The domain above bit 16, then 8 bits of bus, 5 of device and 3 of function, so that addresses
 * compare in PCI order. */
typedef uint64_t pci_address;

#define PCI_NO_ADDRESS UINT64_MAX
#define PCI_FUNCTION_BITS UINT64_C(7)

static inline pci_address pci_address_of(uint32_t domain, unsigned bus, unsigned device,
                                         unsigned function)
{
    return (uint64_t)domain << 16 | (uint16_t)(bus << 8 | device << 3 | function);
}

/* Parses an address up to the end of the text or a slash; else gives PCI_NO_ADDRESS. */
pci_address pci_address_parse(const char *text);

/* Returns `text`. */
const char *pci_address_format(pci_address address, char text[PCI_ADDRESS_SIZE]);

/* The bridges above a function, from its root port down. */
struct pci_route {
    unsigned count;
    pci_address bridges[PCI_BRIDGES_MAX];
};

/* `path` leads to the function's folder under /sys/devices. Public for the tests. */
struct pci_route pci_route_parse(const char *path);

bool pci_exists(const char *pci);

/* Whether the function is suspended, or about to be. */
bool pci_is_asleep(struct shortage *shortage, const char *pci);

/* Whether the kernel may suspend it while it is idle. */
bool pci_may_sleep(struct shortage *shortage, const char *pci);

/* Reads "vendor" or "device"; 0 if unknown. */
unsigned pci_read_id(struct shortage *shortage, const char *pci, const char *name);

struct pci_function {
    pci_address address;
    char name[PCI_ADDRESS_SIZE]; /* the address as text */
    unsigned vendor, device;     /* 0 if unknown */
    int revision, numa;          /* -1 if unknown */
    char driver[32];
    struct pci_route route;
    bool has_own_switch; /* the route's last two bridges are on its card */
};

struct pci_function pci_function_read(struct shortage *shortage, pci_address address);
