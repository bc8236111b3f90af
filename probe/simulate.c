/* Made-up GPUs, for trying gpufs on a host without any. */
#include "internal.h"

#include <assert.h>
#include <errno.h>

enum { GROUP_SIZE = 4, PCI_DOMAIN = 0xffff, FABRIC_WEIGHT = 15 };

static struct device simulated_device(unsigned number)
{
    struct device device = {
        .vendor = VENDOR_AMD,
        .model = "Simulated GPU",
        .driver = "simulated",
        .arch = "simulated",
        .memory = 16 * GIB,
        .numa = (int)(number / GROUP_SIZE),
        .partition = -1,
        .card_parts = 1,
        .card_whole = 1,
        .runtime_index = (int)number,
        .simulated = true,
        .at_discovery = HEALTHY,
    };
    (void)snprintf(device.card, sizeof(device.card), "simulated-%u", number);
    (void)sched_getaffinity(0, sizeof(device.cpus), &device.cpus);
    memcpy(device.id, device.card, sizeof(device.id));
    pci_address_format(pci_address_of(PCI_DOMAIN, number, 0, 0), device.pci);
    /* Well formed, so that ROCm looks for it and finds no GPU. */
    (void)snprintf(device.uuid, sizeof(device.uuid), "GPU-00000000ffff%04x", number);
    return device;
}

static struct link simulated_link(size_t a, size_t b)
{
    if (a == b)
        return (struct link){.type = LINK_CARD};
    if (a / GROUP_SIZE == b / GROUP_SIZE)
        return (struct link){.type = LINK_FABRIC, .weight = FABRIC_WEIGHT};
    return (struct link){.type = LINK_SYSTEM};
}

int probe_simulate(size_t count, struct inventory **inventory)
{
    assert(count <= GPU_MAX);
    struct inventory *made = inventory_new(count);
    if (!made)
        return -ENOMEM;
    for (size_t a = 0; a < count; a++) {
        made->devices[a] = simulated_device((unsigned)a);
        for (size_t b = 0; b < count; b++)
            made->links[a * count + b] = simulated_link(a, b);
    }
    node_list_add(&made->shared_nodes[VENDOR_AMD], "/dev/null");
    made->simulated = true;
    *inventory = made;
    return 0;
}
