#include "discovery.h"

#include "cpu_list.h"

#include <assert.h>
#include <stdarg.h>

/* Drivers that are part of the kernel have no version of their own. */
static void describe_driver(struct shortage *shortage, const char *name, struct device *device)
{
    char version[48];
    sysfs_read_line(shortage, PATH("/sys/module/%s/version", name), version, sizeof(version));
    (void)snprintf(device->driver, sizeof(device->driver), "%s%s%s", name, *version ? " " : "",
                   version);
}

static void find_cpus(struct shortage *shortage, struct device *device)
{
    char list[SYSFS_FILE_SIZE];
    sysfs_read(shortage, PCI_FILE(device->pci, "local_cpulist"), list, sizeof(list));
    if (!cpu_list_add(list, &device->cpus))
        CPU_ZERO(&device->cpus);
}

struct candidate *discovery_add(struct discovery *discovery, enum vendor vendor,
                                const struct pci_function *pci)
{
    struct candidate *gpu = APPEND(discovery->candidates, discovery->count);
    if (!shortage_if_null(&discovery->shortage, gpu))
        return NULL;
    char link[SYSFS_PATH_SIZE];
    gpu->pci = *pci;
    gpu->peer_key = pci->address;
    gpu->device = (struct device){
        .vendor = vendor,
        .numa = pci->numa,
        .partition = -1,
        .card_parts = 1,
        .card_whole = 1,
        .runtime_index = -1,
    };
    gpu->device.was_bound =
        *sysfs_read_link(&discovery->shortage, PCI_FILE(pci->name, "driver"), link);
    SET_TEXT(gpu->device.pci, pci->name);
    describe_driver(&discovery->shortage, pci->driver, &gpu->device);
    find_cpus(&discovery->shortage, &gpu->device);
    return gpu;
}

void node_list_add(struct node_list *list, const char *path)
{
    assert(list->count < DEVICE_NODES_MAX);
    SET_TEXT(list->paths[list->count], path);
    list->count++;
}

void discovery_warn(struct discovery *discovery, const char *format, ...)
{
    if (discovery->shortage.error) /* the hardware may be fine, and discovery fails anyway */
        return;
    char sentence[400];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(sentence, sizeof(sentence), format, arguments);
    va_end(arguments);
    discovery->warn(sentence);
}

static bool is_candidate(const struct discovery *discovery, pci_address address)
{
    for (size_t i = 0; i < discovery->count; i++)
        if (discovery->candidates[i].pci.address == address)
            return true;
    return false;
}

void discovery_warn_of_others(struct discovery *discovery, unsigned pci_vendor, const char *reason)
{
    for (size_t i = 0; i < discovery->render_nodes.count; i++) {
        pci_address address = discovery->render_nodes.nodes[i].address;
        if (is_candidate(discovery, address))
            continue;
        struct pci_function pci = pci_function_read(&discovery->shortage, address);
        if (pci.vendor == pci_vendor)
            discovery_warn(discovery, "GPU %s (driver %s) is left out: %s.", pci.name,
                           *pci.driver ? pci.driver : "unknown", reason);
    }
}
