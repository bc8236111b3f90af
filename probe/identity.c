#include "identity.h"

static void name_card_by_address(struct device *device)
{
    memcpy(device->card, device->pci, sizeof(device->pci));
}

static bool has_twin_card(const struct scan *scan, const struct candidate *gpu)
{
    for (size_t i = 0; i < scan->count; i++)
        if (scan->candidates[i].pci.address != gpu->pci.address &&
            strcmp(scan->candidates[i].device.card, gpu->device.card) == 0)
            return true;
    return false;
}

static void drop_card_id(struct scan *scan, const struct device *twin)
{
    char card[GPU_ID_SIZE];
    SET_TEXT(card, twin->card);
    scan_warn(scan, "Several cards have the unique id %s, so they go by their PCI addresses.",
              card);
    for (size_t i = 0; i < scan->count; i++) {
        struct device *device = &scan->candidates[i].device;
        if (strcmp(device->card, card) == 0) {
            name_card_by_address(device);
            device->uuid[0] = '\0';
        }
    }
}

/* A runtime selects nothing by a UUID that several devices have. */
static void drop_uuid_if_shared(struct scan *scan, size_t first)
{
    char *uuid = scan->candidates[first].device.uuid;
    bool shared = false;
    for (size_t i = first + 1; *uuid && i < scan->count; i++) {
        if (strcmp(scan->candidates[i].device.uuid, uuid) == 0) {
            scan->candidates[i].device.uuid[0] = '\0';
            shared = true;
        }
    }
    if (shared)
        uuid[0] = '\0';
}

static void compose_id(struct candidate *gpu)
{
    char id[GPU_ID_SIZE];
    if (gpu->device.partition < 0 || gpu->split_names_partition)
        (void)snprintf(id, sizeof(id), "%s%s", gpu->device.card, gpu->split);
    else
        (void)snprintf(id, sizeof(id), "%s%s-p%d", gpu->device.card, gpu->split,
                       gpu->device.partition);
    SET_TEXT(gpu->device.id, id);
}

static void leave_out_if_repeated(struct scan *scan, size_t position)
{
    struct candidate *gpu = &scan->candidates[position];
    for (size_t i = 0; i < position && !gpu->left_out; i++) {
        if (!scan->candidates[i].left_out &&
            strcmp(scan->candidates[i].device.id, gpu->device.id) == 0) {
            gpu->left_out = true;
            scan_warn(scan, "A second device with the id %s is left out.", gpu->device.id);
        }
    }
}

void identity_assign(struct scan *scan)
{
    for (size_t i = 0; i < scan->count; i++)
        drop_uuid_if_shared(scan, i);
    for (size_t i = 0; i < scan->count; i++) {
        struct candidate *gpu = &scan->candidates[i];
        if (!*gpu->device.card)
            name_card_by_address(&gpu->device);
        else if (has_twin_card(scan, gpu))
            drop_card_id(scan, &gpu->device);
        compose_id(gpu);
        leave_out_if_repeated(scan, i);
    }
}
