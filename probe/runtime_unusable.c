/* GPUs that are on the PCI bus but not in the inventory, for want of the right driver. */
#include "render_nodes.h"
#include "runtimes.h"

#include <errno.h>

enum { CLASS_DISPLAY = 0x03, CLASS_ACCELERATOR = 0x12 };

static bool is_listed(const struct inventory *inventory, pci_address address)
{
    for (size_t i = 0; i < inventory->count; i++)
        if (pci_address_parse(inventory->devices[i].pci) == address)
            return true;
    return false;
}

/* A container lacks the node, or its device cgroup denies it and so hides the GPU in KFD. */
static bool is_withheld(const struct render_node *node)
{
    char path[NODE_PATH_SIZE];
    return !node ||
           (access(render_node_path(node->minor, path), R_OK | W_OK) < 0 && errno == EPERM);
}

static bool is_unusable(struct sysfs *sysfs, const struct pci_function *pci,
                        const struct render_node *node)
{
    if ((pci->vendor != PCI_AMD && pci->vendor != PCI_NVIDIA) ||
        strcmp(pci->driver, "nvidia") == 0 || strcmp(pci->driver, "vfio-pci") == 0)
        return false;
    if (strcmp(pci->driver, "amdgpu") == 0)
        return !is_withheld(node);
    uint64_t class = sysfs_read_number(sysfs, pci->folder, "class", 16, 0) >> 16;
    return node || class == CLASS_DISPLAY || class == CLASS_ACCELERATOR;
}

int runtimes_find_unusable(const struct inventory *inventory, struct unusable_card cards[GPU_MAX])
{
    struct sysfs sysfs = {0};
    struct render_nodes nodes = render_nodes_list(&sysfs);
    AUTO_LISTING struct listing names = sysfs_list(&sysfs, PCI_DEVICES);
    int count = 0;
    for (size_t i = 0; i < names.count && count < GPU_MAX; i++) {
        pci_address address = pci_address_parse(names.entries[i]->d_name);
        if (address == PCI_NO_ADDRESS || is_listed(inventory, address))
            continue;
        struct pci_function pci = pci_function_read(&sysfs, address);
        if (!is_unusable(&sysfs, &pci, render_nodes_find(&nodes, address)))
            continue;
        struct unusable_card *card = &cards[count++];
        card->vendor = pci.vendor == PCI_AMD ? VENDOR_AMD : VENDOR_NVIDIA;
        pci_address_format(address, card->pci);
        SET_TEXT(card->driver, pci.driver);
    }
    free(nodes.nodes);
    return sysfs.shortage ? sysfs.shortage : count;
}
