#include "models.h"

#include "backend.h"
#include "text.h"

#include <errno.h>
#include <pci/pci.h>
#include <setjmp.h>

#ifndef AMDGPU_IDS
#define AMDGPU_IDS "/usr/share/libdrm/amdgpu.ids"
#endif

static bool take_column(const char **cursor, uint64_t wanted)
{
    uint64_t number;
    if (!text_take_digits(cursor, 16, &number) || number != wanted || **cursor != ',')
        return false;
    *cursor += 1 + strspn(*cursor + 1, " \t");
    return true;
}

const char *amdgpu_ids_match(const char *line, unsigned device, int revision)
{
    bool matches =
        revision >= 0 && take_column(&line, device) && take_column(&line, (unsigned)revision);
    return matches ? line : NULL;
}

/* This tells apart the products that share a device id. */
static void name_from_amdgpu_ids(struct scan *scan)
{
    AUTO_FCLOSE FILE *ids = fopen(AMDGPU_IDS, "re");
    if (!ids) {
        sysfs_note_error(&scan->sysfs, -errno);
        return;
    }
    for (char line[256]; fgets(line, sizeof(line), ids);) {
        for (size_t i = 0; i < scan->count; i++) {
            struct candidate *gpu = &scan->candidates[i];
            if (gpu->device.vendor == VENDOR_AMD && !*gpu->device.model)
                text_copy_line(gpu->device.model, sizeof(gpu->device.model),
                               amdgpu_ids_match(line, gpu->pci.device, gpu->pci.revision));
        }
    }
}

void model_from_pci_name(char *model, size_t size, const char *brand, const char *name)
{
    const char *bracket = strchr(name, '[');
    const char *product = bracket ? bracket + 1 : name;
    char text[256];
    (void)snprintf(text, sizeof(text), "%s %.*s", brand, (int)strcspn(product, "]"), product);
    text_copy_line(model, size, text);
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

static void look_up_all(struct scan *scan, struct pci_access *database)
{
    /* Where udev has no database, libpci leaks memory at each attempt to use it. */
    const int flags = PCI_LOOKUP_DEVICE | PCI_LOOKUP_NO_NUMBERS | PCI_LOOKUP_NO_HWDB;
    for (size_t i = 0; i < scan->count; i++) {
        struct candidate *gpu = &scan->candidates[i];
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

static void look_up_guarded(struct scan *scan, struct pci_access *database)
{
    errno = 0;
    if (setjmp(libpci_failure) == 0)
        look_up_all(scan, database);
    else if (errno == ENOMEM)
        sysfs_note_error(&scan->sysfs, -ENOMEM);
    else
        scan_warn(scan, "Some models have no name: the system's pci.ids is damaged.");
}

/* Looking up names needs no pci_init(), which would reach for the bus. */
static void name_from_pci_ids(struct scan *scan)
{
    struct pci_access *database = pci_alloc();
    database->error = leave_libpci;
    database->warning = database->debug = ignore_libpci_message;
    database->id_lookup_mode = 0; /* no network, and no cache in the home folder */
    look_up_guarded(scan, database);
    pci_cleanup(database);
}

/* For chips newer than the databases. Server cards carry their name in an EEPROM. */
static void name_from_card(struct scan *scan, struct candidate *gpu)
{
    struct device *device = &gpu->device;
    sysfs_read_line(&scan->sysfs, gpu->pci.folder, "product_name", device->model,
                    sizeof(device->model));
    if (!*device->model && gpu->pci.device)
        (void)snprintf(device->model, sizeof(device->model), "%s device %04x",
                       backends[device->vendor]->brand, gpu->pci.device);
}

static bool any_unnamed(const struct scan *scan)
{
    for (size_t i = 0; i < scan->count; i++)
        if (!*scan->candidates[i].device.model)
            return true;
    return false;
}

void models_assign(struct scan *scan)
{
    if (any_unnamed(scan))
        name_from_amdgpu_ids(scan);
    if (any_unnamed(scan) && !scan->sysfs.shortage)
        name_from_pci_ids(scan);
    for (size_t i = 0; i < scan->count; i++)
        if (!*scan->candidates[i].device.model)
            name_from_card(scan, &scan->candidates[i]);
}
