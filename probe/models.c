/* Model names, from the system's pci.ids. */
#include "internal.h"

#include <errno.h>
#include <pci/pci.h>
#include <setjmp.h>

void model_from_pci_name(char *model, size_t size, const char *brand, const char *name)
{
    const char *bracket = strchr(name, '[');
    const char *product = bracket ? bracket + 1 : name;
    char text[256];
    (void)snprintf(text, sizeof(text), "%s %.*s", brand, (int)strcspn(product, "]"), product);
    copy_first_line(model, size, text);
}

/* libpci exits on an error unless its handler does not return. */
static _Thread_local jmp_buf libpci_failure;

__attribute__((noreturn)) static void leave_libpci(char *format, ...)
{
    (void)format;
    longjmp(libpci_failure, 1);
}

static void ignore_libpci_message(char *format, ...)
{
    (void)format;
}

static void look_up_all(struct discovery *discovery, struct pci_access *database)
{
    /* Where udev has no database, libpci leaks memory at each attempt to use it. */
    const int flags = PCI_LOOKUP_DEVICE | PCI_LOOKUP_NO_NUMBERS | PCI_LOOKUP_NO_HWDB;
    for (size_t i = 0; i < discovery->count; i++) {
        struct candidate *gpu = &discovery->candidates[i];
        if (*gpu->device.model)
            continue;
        char buffer[256];
        const char *name = pci_lookup_name(database, buffer, sizeof(buffer), flags, gpu->pci.vendor,
                                           gpu->pci.device);
        if (name)
            model_from_pci_name(gpu->device.model, sizeof(gpu->device.model),
                                backends[gpu->device.vendor]->brand, name);
    }
}

/* libpci reads the file at the first lookup. That needs no pci_init(), which accesses the bus. */
static void name_from_pci_ids(struct discovery *discovery)
{
    struct pci_access *database = pci_alloc();
    database->error = leave_libpci;
    database->warning = database->debug = ignore_libpci_message;
    database->id_lookup_mode = 0; /* no network, and no cache in the home folder */
    errno = 0;
    if (setjmp(libpci_failure) == 0)
        look_up_all(discovery, database);
    else if (errno == ENOMEM)
        shortage_record(&discovery->shortage, -ENOMEM);
    else
        discovery_warn(discovery, "Some models have no name: the system's pci.ids is damaged.");
    pci_cleanup(database);
}

/* For chips newer than the databases. Server cards carry their name in an EEPROM. */
static void name_from_card(struct discovery *discovery, struct candidate *gpu)
{
    struct device *device = &gpu->device;
    sysfs_read_line(&discovery->shortage, PCI_FILE(gpu->pci.name, "product_name"), device->model,
                    sizeof(device->model));
    if (!*device->model && backends[device->vendor]->name_new_chip)
        backends[device->vendor]->name_new_chip(&discovery->shortage, gpu);
    if (*device->model || !gpu->pci.device)
        return;
    const char *chip =
        gpu->family ? PATH(" (%s, %s)", gpu->family, device->arch) : PATH(" (%s)", device->arch);
    (void)snprintf(device->model, sizeof(device->model), "%s device %04x%.60s",
                   backends[device->vendor]->brand, gpu->pci.device, *device->arch ? chip : "");
}

void models_assign(struct discovery *discovery)
{
    if (!discovery->shortage.error)
        name_from_pci_ids(discovery);
    for (size_t i = 0; i < discovery->count; i++)
        if (!*discovery->candidates[i].device.model)
            name_from_card(discovery, &discovery->candidates[i]);
}
