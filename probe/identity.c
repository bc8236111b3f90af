/* Ids that stay with the hardware when device minors or the order of probing change. */
#include "internal.h"

static bool has_duplicate_card_id(const struct discovery *discovery, const struct candidate *gpu)
{
    for (size_t i = 0; i < discovery->count; i++)
        if (discovery->candidates[i].pci.address != gpu->pci.address &&
            strcmp(discovery->candidates[i].device.card, gpu->device.card) == 0)
            return true;
    return false;
}

static void drop_card_id(struct discovery *discovery, const struct device *duplicate)
{
    char card[GPU_ID_SIZE];
    SET_TEXT(card, duplicate->card);
    discovery_warn(discovery,
                   "Several cards have the unique id %s, so they go by their PCI addresses.", card);
    for (size_t i = 0; i < discovery->count; i++) {
        struct device *device = &discovery->candidates[i].device;
        if (strcmp(device->card, card) == 0) {
            SET_TEXT(device->card, discovery->candidates[i].pci.name);
            device->uuid[0] = '\0';
        }
    }
}

/* A runtime selects nothing by a UUID that several devices have. */
static void drop_uuid_if_shared(struct discovery *discovery, size_t first)
{
    char *uuid = discovery->candidates[first].device.uuid;
    bool shared = false;
    for (size_t i = first + 1; *uuid && i < discovery->count; i++) {
        if (strcmp(discovery->candidates[i].device.uuid, uuid) == 0) {
            discovery->candidates[i].device.uuid[0] = '\0';
            shared = true;
        }
    }
    if (shared)
        uuid[0] = '\0';
}

static void compose_id(struct candidate *gpu)
{
    char number[16] = "", id[GPU_ID_SIZE];
    if (gpu->device.partition >= 0 && !gpu->split_names_partition)
        (void)snprintf(number, sizeof(number), "-p%d", gpu->device.partition);
    (void)snprintf(id, sizeof(id), "%s%s%s", gpu->device.card, gpu->split, number);
    SET_TEXT(gpu->device.id, id);
}

static void leave_out_if_repeated(struct discovery *discovery, size_t position)
{
    struct candidate *gpu = &discovery->candidates[position];
    for (size_t i = 0; i < position && !gpu->left_out; i++) {
        if (!discovery->candidates[i].left_out &&
            strcmp(discovery->candidates[i].device.id, gpu->device.id) == 0) {
            gpu->left_out = true;
            discovery_warn(discovery, "A second device with the id %s is left out.",
                           gpu->device.id);
        }
    }
}

void identity_assign(struct discovery *discovery)
{
    for (size_t i = 0; i < discovery->count; i++)
        drop_uuid_if_shared(discovery, i);
    for (size_t i = 0; i < discovery->count; i++) {
        struct candidate *gpu = &discovery->candidates[i];
        if (!*gpu->device.card)
            SET_TEXT(gpu->device.card, gpu->pci.name);
        else if (has_duplicate_card_id(discovery, gpu))
            drop_card_id(discovery, &gpu->device);
        compose_id(gpu);
        leave_out_if_repeated(discovery, i);
    }
}
