/* The calls of runtimes.h, each of which asks the back ends. */
#include "internal.h"
#include "probe/libraries/libraries.h"

enum { PCI_CLASS_DISPLAY = 0x03, PCI_CLASS_ACCELERATOR = 0x12 };

struct gpu_runtimes runtimes_of_device(const struct device *device)
{
    const struct backend *backend = backends[device->vendor];
    struct gpu_runtimes runtimes = {0};
    runtimes.support[backend->runtime] = SUPPORT_YES;
    if (backend->check_support)
        backend->check_support(device, &runtimes);
    /* Each vendor's OpenCL is part of its own runtime, and is supported on the same GPUs. */
    runtimes.support[RUNTIME_OPENCL] = runtimes.support[backend->runtime];
    return runtimes;
}

int runtimes_find_installed(struct installed_runtimes *installed)
{
    *installed = (struct installed_runtimes){0};
    struct shortage shortage = {0};
    for (size_t vendor = 0; vendor < VENDOR_COUNT; vendor++) {
        const struct backend *backend = backends[vendor];
        char *found = installed->libraries[vendor][backend->runtime];
        if (backend->find_library)
            backend->find_library(&shortage, installed);
        else
            library_find(&shortage, backend->library, found);
        for (size_t other = 0; other < VENDOR_COUNT; other++)
            memmove(installed->libraries[other][backend->runtime], found, LIBRARY_PATH_SIZE);
        library_find_opencl(&shortage, backend->opencl_driver,
                            installed->libraries[vendor][RUNTIME_OPENCL]);
    }
    return shortage.error;
}

static bool is_listed(const struct inventory *inventory, pci_address address)
{
    for (size_t i = 0; i < inventory->count; i++)
        if (pci_address_parse(inventory->devices[i].pci) == address)
            return true;
    return false;
}

static bool is_unusable(struct shortage *shortage, const struct backend *backend,
                        const struct pci_function *pci, const struct render_node *node)
{
    /* A card under vfio-pci is meant for a virtual machine. */
    if (pci->vendor != backend->pci_vendor || !backend->is_unusable ||
        strcmp(pci->driver, "vfio-pci") == 0)
        return false;
    uint64_t class = sysfs_read_number(shortage, PCI_FILE(pci->name, "class"), 16, 0) >> 16;
    bool is_gpu = node || class == PCI_CLASS_DISPLAY || class == PCI_CLASS_ACCELERATOR;
    return is_gpu && backend->is_unusable(pci, node);
}

int runtimes_find_unusable(const struct inventory *inventory, struct unusable_card cards[GPU_MAX])
{
    struct shortage shortage = {0};
    struct render_nodes nodes = render_nodes_list(&shortage);
    AUTO_LISTING struct listing names = sysfs_list(&shortage, PCI_DEVICES);
    int count = 0;
    for (size_t i = 0; i < names.count && count < GPU_MAX; i++) {
        pci_address address = pci_address_parse(names.entries[i]->d_name);
        if (address == PCI_NO_ADDRESS || is_listed(inventory, address))
            continue;
        struct pci_function pci = pci_function_read(&shortage, address);
        for (enum vendor vendor = 0; vendor < VENDOR_COUNT; vendor++) {
            if (!is_unusable(&shortage, backends[vendor], &pci, render_nodes_find(&nodes, address)))
                continue;
            struct unusable_card *card = &cards[count++];
            card->vendor = vendor;
            SET_TEXT(card->pci, pci.name);
            SET_TEXT(card->driver, pci.driver);
        }
    }
    free(nodes.nodes);
    return shortage.error ? shortage.error : count;
}
