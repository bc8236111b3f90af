#include "scan.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>

/* Drivers that are part of the kernel have no version of their own. */
static void describe_driver(struct scan *scan, const char *name, struct device *device)
{
    if (!*name)
        return;
    char folder[SYSFS_PATH_SIZE], version[48];
    (void)snprintf(folder, sizeof(folder), "/sys/module/%s", name);
    sysfs_read_line(&scan->sysfs, folder, "version", version, sizeof(version));
    (void)snprintf(device->driver, sizeof(device->driver), "%s%s%s", name, *version ? " " : "",
                   version);
}

struct candidate *scan_add(struct scan *scan, enum vendor vendor, const struct pci_function *pci)
{
    struct candidate *all = reallocarray(scan->candidates, scan->count + 1, sizeof(*all));
    if (!all) {
        sysfs_note_error(&scan->sysfs, -ENOMEM);
        return NULL;
    }
    scan->candidates = all;
    struct candidate *candidate = &all[scan->count++];
    *candidate = (struct candidate){.pci = *pci};
    candidate->device = (struct device){
        .vendor = vendor,
        .numa = pci->numa,
        .partition = -1,
        .card_parts = 1,
        .card_whole = 1,
        .runtime_index = -1,
    };
    pci_address_format(pci->address, candidate->device.pci);
    describe_driver(scan, pci->driver, &candidate->device);
    return candidate;
}

void scan_warn(struct scan *scan, const char *format, ...)
{
    if (scan->sysfs.shortage) /* the hardware may not be at fault, and the scan fails anyway */
        return;
    char sentence[400];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(sentence, sizeof(sentence), format, arguments);
    va_end(arguments);
    scan->warn(sentence);
}

static bool is_candidate(const struct scan *scan, pci_address address)
{
    for (size_t i = 0; i < scan->count; i++)
        if (scan->candidates[i].pci.address == address)
            return true;
    return false;
}

void scan_warn_of_others(struct scan *scan, unsigned pci_vendor, const char *reason)
{
    for (size_t i = 0; i < scan->render_nodes.count; i++) {
        pci_address address = scan->render_nodes.nodes[i].address;
        if (is_candidate(scan, address))
            continue;
        struct pci_function pci = pci_function_read(&scan->sysfs, address);
        char name[PCI_ADDRESS_SIZE];
        if (pci.vendor == pci_vendor)
            scan_warn(scan, "GPU %s (driver %s) is left out: %s.",
                      pci_address_format(address, name), *pci.driver ? pci.driver : "unknown",
                      reason);
    }
}

void scan_done(struct scan *scan)
{
    free(scan->candidates);
    free(scan->render_nodes.nodes);
    kfd_topology_done(&scan->kfd);
}

void node_list_add(struct node_list *list, const char *path)
{
    assert(list->count < DEVICE_NODES_MAX);
    SET_TEXT(list->paths[list->count], path);
    list->count++;
}
