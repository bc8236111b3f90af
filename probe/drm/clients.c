#include "clients.h"

#include "probe/proc/process_list.h"
#include "probe/sysfs/pci.h"

/* Merely opening a node allocates page tables and buffers of about 2 MiB. */
#define OPENING_MEMORY (4 * MIB)

/* Display servers use the card node, which is in no device's list. */
static bool is_card_node(const struct device *device, const char *path)
{
    return device->partition <= 0 && has_prefix(path, "/dev/dri/card") &&
           access(PATH(PCI_DEVICES "/%s/drm/%s", device->pci, basename(path)), F_OK) == 0;
}

/* The index of the device that has this node, or `count`. */
static size_t device_of_node(const struct device *devices, size_t count, const char *path)
{
    size_t i = 0;
    while (i < count && strcmp(devices[i].nodes.paths[0], path) != 0 &&
           !is_card_node(&devices[i], path))
        i++;
    return i;
}

static bool read_usage(struct shortage *shortage, const struct descriptor *descriptor,
                       struct drm_usage *usage)
{
    char text[SYSFS_FILE_SIZE];
    const char *path = PATH("/proc/%d/fdinfo/%d", descriptor->pid, descriptor->fd);
    return descriptor_is_still_open(descriptor) &&
           sysfs_read(shortage, path, text, sizeof(text)) >= 0 && fdinfo_parse(text, usage);
}

/* These open a node for a display server, and keep a descriptor of it. */
static bool is_broker(struct shortage *shortage, pid_t pid)
{
    char name[16];
    process_read_name(shortage, pid, name, sizeof(name));
    return strcmp(name, "systemd") == 0 || strcmp(name, "systemd-logind") == 0 ||
           strcmp(name, "seatd") == 0;
}

/* A shared client goes to the lowest pid, which is usually the parent that opened it. */
static void add_client(struct shortage *shortage, struct drm_clients *clients,
                       const struct drm_client *client)
{
    for (size_t i = 0; i < clients->count; i++) {
        struct drm_client *known = &clients->items[i];
        if (known->device != client->device || known->usage.client != client->usage.client)
            continue;
        if (known->pid != client->pid && is_broker(shortage, known->pid))
            known->pid = client->pid;
        return;
    }
    APPEND_VALUE(shortage, clients->items, clients->count, *client);
}

struct drm_clients drm_clients_read(struct shortage *shortage, const struct device *devices,
                                    size_t count, enum scan_depth depth,
                                    descriptor_filter *is_ignored)
{
    struct drm_clients clients = {0};
    struct descriptors descriptors = descriptors_get(shortage, depth);
    for (size_t i = 0; i < descriptors.count; i++) {
        const struct descriptor *descriptor = &descriptors.items[i];
        struct drm_client client;
        client.pid = descriptor->pid;
        client.device = device_of_node(devices, count, descriptor->path);
        if (client.device == count || (is_ignored && is_ignored(devices, descriptor)) ||
            !read_usage(shortage, descriptor, &client.usage))
            continue;
        /* A container may have given another card's node this name. */
        if (!*client.usage.pci || strcmp(client.usage.pci, devices->pci) == 0)
            add_client(shortage, &clients, &client);
    }
    free(descriptors.items);
    return clients;
}

bool drm_clients_may_exist(const struct device *device)
{
    struct shortage shortage = {0};
    struct descriptors descriptors = descriptors_get(&shortage, SCAN_QUICK);
    bool found = shortage.error != 0;
    for (size_t i = 0; i < descriptors.count && !found; i++)
        found = device_of_node(device, 1, descriptors.items[i].path) == 0;
    free(descriptors.items);
    return found;
}

/* A term that is unknown is left out. */
static uint64_t add_known(uint64_t a, uint64_t b)
{
    return a == UNKNOWN_MEMORY || b == UNKNOWN_MEMORY ? MIN(a, b) : a + b;
}

uint64_t drm_client_memory(const struct drm_client *client, bool borrows_memory)
{
    const struct drm_usage *usage = &client->usage;
    if (borrows_memory || usage->local_memory == UNKNOWN_MEMORY)
        return add_known(usage->local_memory, usage->system_memory);
    return usage->local_memory;
}

static bool is_in_use(const struct drm_client *client, uint64_t memory)
{
    for (size_t i = 0; i < client->usage.engine_count; i++)
        if (client->usage.engines[i].busy > 0)
            return true;
    return memory != UNKNOWN_MEMORY && memory > OPENING_MEMORY;
}

/* The sum over all the clients that the client's process has on the same device. */
static uint64_t process_memory(const struct drm_clients *clients, const struct drm_client *client,
                               bool borrows_memory)
{
    uint64_t total = UNKNOWN_MEMORY;
    for (size_t i = 0; i < clients->count; i++)
        if (clients->items[i].pid == client->pid && clients->items[i].device == client->device)
            total = add_known(total, drm_client_memory(&clients->items[i], borrows_memory));
    return total;
}

void drm_clients_add_processes(struct shortage *shortage, const struct drm_clients *clients,
                               bool borrows_memory, struct process_list *lists)
{
    for (size_t i = 0; i < clients->count; i++) {
        const struct drm_client *client = &clients->items[i];
        uint64_t memory = process_memory(clients, client, borrows_memory);
        if (is_in_use(client, memory))
            process_list_add(shortage, &lists[client->device], client->pid, memory);
    }
}
