/* NVIDIA: the GPUs that its own driver lists under /proc. */
#include "nvidia.h"

#include "backend.h"
#include "text.h"

#include <ctype.h>

#define GPUS "/proc/driver/nvidia/gpus"

enum { GPU_MINOR_MAX = 247 };

static bool is_uuid(const char *text)
{
    static const char shape[] = "GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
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
        .minor = minor <= GPU_MINOR_MAX ? (int)minor : -1,
        .excluded = says_yes(text_field(text, "GPU Excluded:")) ||
                    says_yes(text_field(text, "Blacklisted:")), /* its name in older drivers */
    };
    text_copy_line(gpu.model, sizeof(gpu.model), text_field(text, "Model:"));
    if (strcmp(gpu.model, "Unknown") == 0)
        gpu.model[0] = '\0';
    text_copy_line(gpu.uuid, sizeof(gpu.uuid), text_field(text, "GPU UUID:"));
    if (!is_uuid(gpu.uuid))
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

static void add_gpu(struct scan *scan, pci_address address, const char *name)
{
    char folder[SYSFS_PATH_SIZE], text[SYSFS_FILE_SIZE];
    (void)snprintf(folder, sizeof(folder), GPUS "/%s", name);
    int error = sysfs_read(&scan->sysfs, folder, "information", text, sizeof(text));
    struct nvidia_information gpu = nvidia_information_parse(text);
    struct pci_function pci = pci_function_read(&scan->sysfs, address);
    SET_TEXT(pci.driver, "nvidia");
    struct candidate *candidate = scan_add(scan, VENDOR_NVIDIA, &pci);
    if (!candidate)
        return;

    SET_TEXT(candidate->device.model, gpu.model);
    SET_TEXT(candidate->device.card, gpu.uuid);
    SET_TEXT(candidate->device.uuid, gpu.uuid);
    /* CUDA counts a GPU that only we cannot read. number_gpus() gives the real index. */
    candidate->device.runtime_index = gpu.excluded ? -1 : 0;
    candidate->left_out = gpu.excluded || gpu.minor < 0;
    if (gpu.excluded)
        scan_warn(scan, "GPU %s is left out: NVIDIA's driver excludes it.", name);
    else if (gpu.minor < 0)
        scan_warn(scan, "GPU %s is left out: %s/information: %s.", name, folder,
                  error < 0 ? strerror(-error) : "no device minor");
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
    AUTO_LISTING struct listing names = sysfs_list(&scan->sysfs, GPUS);
    for (size_t i = 0; i < names.count; i++) {
        pci_address address = pci_address_parse(names.entries[i]->d_name);
        if (address != PCI_NO_ADDRESS)
            add_gpu(scan, address, names.entries[i]->d_name);
    }
    if (scan->count > first) {
        leave_out_absent(scan, first);
        number_gpus(&scan->candidates[first], scan->count - first);
        add_shared_nodes(scan);
    }
    scan_warn_of_others(scan, PCI_NVIDIA, "CUDA needs NVIDIA's own driver, which does not list it");
}

const struct backend nvidia_backend = {.brand = "NVIDIA", .discover = nvidia_discover};
