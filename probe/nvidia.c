/* NVIDIA: the GPUs that its own driver lists under /proc. */
#include "nvidia.h"

#include "backend.h"
#include "nvidia_mig.h"
#include "nvidia_readings.h"
#include "text.h"

#include <ctype.h>
#include <errno.h>

bool nvidia_is_uuid(const char *text, const char *prefix)
{
    static const char shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    if (strncmp(text, prefix, strlen(prefix)) != 0)
        return false;
    text += strlen(prefix);
    for (size_t i = 0; i < sizeof(shape); i++)
        if (shape[i] == 'x' ? !isxdigit((unsigned char)text[i]) : text[i] != shape[i])
            return false;
    return true;
}

static bool says_yes(const char *value)
{
    return value && strncmp(value, "Yes", strlen("Yes")) == 0;
}

struct nvidia_information nvidia_information_parse(const char *text)
{
    uint64_t minor = text_field_number(text, "Device Minor:", UINT64_MAX);
    struct nvidia_information gpu = {
        .minor = minor <= NVIDIA_LAST_MINOR ? (int)minor : -1,
        .excluded = says_yes(text_field(text, "GPU Excluded:")) ||
                    says_yes(text_field(text, "Blacklisted:")), /* its name in older drivers */
    };
    text_copy_line(gpu.model, sizeof(gpu.model), text_field(text, "Model:"));
    if (strcmp(gpu.model, "Unknown") == 0)
        gpu.model[0] = '\0';
    text_copy_line(gpu.uuid, sizeof(gpu.uuid), text_field(text, "GPU UUID:"));
    if (!nvidia_is_uuid(gpu.uuid, "GPU-"))
        gpu.uuid[0] = '\0';
    return gpu;
}

static void add_nodes(struct scan *scan, struct candidate *candidate, int minor)
{
    char path[NODE_PATH_SIZE];
    (void)snprintf(path, sizeof(path), "/dev/nvidia%d", minor);
    node_list_add(&candidate->device.nodes, path);
    const struct render_node *node = render_nodes_find(&scan->render_nodes, candidate->pci.address);
    if (node)
        node_list_add(&candidate->device.nodes, render_node_path(node->minor, path));
}

static void describe_card(struct candidate *candidate, const struct nvidia_card *card)
{
    const struct nvidia_information *told = &card->information;
    struct device *device = &candidate->device;
    SET_TEXT(device->model, *told->model ? told->model : card->facts.name);
    SET_TEXT(device->uuid, *told->uuid ? told->uuid : card->facts.uuid);
    memcpy(device->card, device->uuid, sizeof(device->uuid));
    SET_TEXT(device->arch, card->facts.arch);
    device->memory = card->facts.memory;
    candidate->nvlinks = card->facts.nvlinks;
}

/* Adds a candidate unless memory ran out, and fills in `card`. */
static void add_gpu(struct scan *scan, pci_address address, const char *name,
                    struct nvidia_card *card)
{
    struct pci_function pci = pci_function_read(&scan->sysfs, address);
    SET_TEXT(pci.driver, "nvidia");
    *card = nvidia_card_learn(&scan->sysfs, &pci, name);
    struct candidate *candidate = scan_add(scan, VENDOR_NVIDIA, &pci);
    if (!candidate)
        return;

    describe_card(candidate, card);
    const struct nvidia_information gpu = card->information;
    /* CUDA counts a GPU that only we cannot read. number_gpus() gives the real index. */
    candidate->device.runtime_index = gpu.excluded ? -1 : 0;
    candidate->left_out = gpu.excluded || gpu.minor < 0;
    if (gpu.excluded)
        scan_warn(scan, "GPU %s is left out: NVIDIA's driver excludes it.", name);
    else if (gpu.minor < 0)
        scan_warn(scan, "GPU %s is left out: " NVIDIA_GPUS "/%s/information: %s.", name, name,
                  card->error < 0 ? strerror(-card->error) : "no device minor");
    else
        add_nodes(scan, candidate, gpu.minor);
}

static bool has_node(struct scan *scan, const struct candidate *gpu)
{
    return !gpu->left_out && sysfs_is_device_node(&scan->sysfs, gpu->device.nodes.paths[0]);
}

/* The nodes are all made at the driver's first use. With only some there, this is a container that
 * was given only those GPUs. */
static void leave_out_absent(struct scan *scan, size_t first)
{
    bool any_present = false;
    for (size_t i = first; i < scan->count; i++)
        any_present |= has_node(scan, &scan->candidates[i]);
    for (size_t i = first; any_present && i < scan->count; i++) {
        struct candidate *gpu = &scan->candidates[i];
        if (gpu->left_out || has_node(scan, gpu))
            continue;
        gpu->left_out = true;
        gpu->device.runtime_index = -1;
        scan_warn(scan, "GPU %s is left out: there is no %s.", gpu->device.pci,
                  gpu->device.nodes.paths[0]);
    }
}

static void number_gpus(struct candidate *gpus, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (gpus[i].device.runtime_index < 0)
            continue;
        for (size_t j = 0; j < count; j++)
            if (gpus[j].device.runtime_index >= 0 && gpus[j].pci.address < gpus[i].pci.address)
                gpus[i].device.runtime_index++;
    }
}

static void add_shared_nodes(struct scan *scan)
{
    static const char *const optional[] = {"/dev/nvidia-uvm-tools", "/dev/nvidia-modeset"};
    struct node_list *nodes = &scan->shared_nodes[VENDOR_NVIDIA];
    node_list_add(nodes, "/dev/nvidiactl");
    node_list_add(nodes, "/dev/nvidia-uvm");
    for (size_t i = 0; i < COUNT_OF(optional); i++)
        if (sysfs_is_device_node(&scan->sysfs, optional[i]))
            node_list_add(nodes, optional[i]);
}

static void nvidia_discover(struct scan *scan)
{
    size_t first = scan->count;
    AUTO_LISTING struct listing names = sysfs_list(&scan->sysfs, NVIDIA_GPUS);
    AUTO_FREE struct nvidia_card *cards = calloc(names.count + 1, sizeof(*cards));
    if (!cards) {
        sysfs_note_error(&scan->sysfs, -ENOMEM);
        return;
    }
    for (size_t i = 0; i < names.count; i++) {
        pci_address address = pci_address_parse(names.entries[i]->d_name);
        if (address != PCI_NO_ADDRESS)
            add_gpu(scan, address, names.entries[i]->d_name, &cards[scan->count - first]);
    }
    size_t count = scan->count - first;
    if (count > 0) {
        leave_out_absent(scan, first);
        number_gpus(&scan->candidates[first], count);
        add_shared_nodes(scan);
    }
    for (size_t i = 0; i < count; i++)
        nvidia_mig_split(scan, first + i, &cards[i]);
    scan_warn_of_others(scan, PCI_NVIDIA, "CUDA needs NVIDIA's own driver, which does not list it");
}

static bool has_peer(const struct candidate *gpu, const struct candidate *peer)
{
    for (unsigned i = 0; i < gpu->nvlinks.peer_count; i++)
        if (gpu->nvlinks.peers[i] == peer->pci.address)
            return true;
    return false;
}

/* The NVSwitches of one host form one fabric. */
static struct reported_link nvidia_link(const struct candidate *a, const struct candidate *b)
{
    bool switched = a->nvlinks.reach_switch && b->nvlinks.reach_switch;
    return (struct reported_link){.fabric = switched || has_peer(a, b) || has_peer(b, a)};
}

const struct backend nvidia_backend = {
    .brand = "NVIDIA",
    .discover = nvidia_discover,
    .link = nvidia_link,
    .generation = nvidia_mig_generation,
    .read = nvidia_read,
    .find_users = nvidia_find_users,
};
