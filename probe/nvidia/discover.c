/* NVIDIA's GPUs are those that its own driver lists under /proc. */
#include "nvidia.h"

#include <stdatomic.h>

/* NVML failed for a card in MIG mode, so none of its instances is in the inventory and no scan
 * would notice a recovery. Discovery is then repeated every minute. */
static atomic_bool must_try_again;

static void add_nodes(struct discovery *discovery, struct candidate *gpu, int minor)
{
    node_list_add(&gpu->device.nodes, PATH("/dev/nvidia%d", minor));
    const struct render_node *node = render_nodes_find(&discovery->render_nodes, gpu->pci.address);
    if (node)
        node_list_add(&gpu->device.nodes, RENDER_NODE_PATH(node->minor));
}

static bool has_failed(const struct nvidia_card *card)
{
    return card->health.state == HEALTH_FAILED;
}

static void describe_card(struct shortage *shortage, struct candidate *gpu,
                          const struct nvidia_card *card)
{
    const struct nvidia_information *information = &card->information;
    const struct nvml_facts *facts = &card->facts;
    struct device *device = &gpu->device;
    SET_TEXT(device->model, *information->model ? information->model : facts->name);
    SET_TEXT(device->uuid, *information->uuid ? information->uuid : facts->uuid);
    memcpy(device->card, device->uuid, sizeof(device->uuid));
    SET_TEXT(device->arch, facts->arch);
    device->memory = facts->memory;
    device->at_discovery = card->health;
    device->integrated = facts->is_integrated;
    gpu->fabric = facts->reaches_nvswitch; /* the NVSwitches of one host form one fabric */
    for (unsigned i = 0; i < facts->peer_count; i++)
        APPEND_VALUE(shortage, gpu->peers, gpu->peer_count,
                     ((struct peer){.key = facts->peers[i], .is_fabric = true}));
}

/* Fills in `card`, and adds a candidate unless memory ran out. */
static void add_gpu(struct discovery *discovery, pci_address address, struct nvidia_card *card)
{
    struct pci_function pci = pci_function_read(&discovery->shortage, address);
    SET_TEXT(pci.driver, "nvidia");
    *card = nvidia_card_read(&discovery->shortage, &pci);
    struct candidate *gpu = discovery_add(discovery, VENDOR_NVIDIA, &pci);
    if (!gpu)
        return;

    describe_card(&discovery->shortage, gpu, card);
    bool excluded = card->information.excluded;
    int minor = card->information.minor;
    /* CUDA still counts a GPU whose information we cannot read. number_gpus() gives the index. */
    bool never_started = has_failed(card) && !*gpu->device.uuid;
    gpu->device.runtime_index = excluded || never_started ? -1 : 0;
    gpu->left_out = excluded || minor < 0;
    if (excluded)
        discovery_warn(discovery, "GPU %s is left out: NVIDIA's driver excludes it.", pci.name);
    else if (minor < 0)
        discovery_warn(discovery, "GPU %s is left out: " NVIDIA_GPUS "/%s/information: %s.",
                       pci.name, pci.name,
                       card->error ? strerror(-card->error) : "no device minor");
    else
        add_nodes(discovery, gpu, minor);
}

static bool has_node(struct discovery *discovery, const struct candidate *gpu)
{
    return !gpu->left_out &&
           sysfs_has_type(&discovery->shortage, gpu->device.nodes.paths[0], S_IFCHR);
}

/* The nodes are all made at the driver's first use. With only some there, this is a container that
 * was given only those GPUs. */
static void leave_out_absent(struct discovery *discovery, size_t first)
{
    bool any_present = false;
    for (size_t i = first; i < discovery->count; i++)
        any_present |= has_node(discovery, &discovery->candidates[i]);
    for (size_t i = first; any_present && i < discovery->count; i++) {
        struct candidate *gpu = &discovery->candidates[i];
        if (gpu->left_out || has_node(discovery, gpu))
            continue;
        gpu->left_out = true;
        gpu->device.runtime_index = -1;
        discovery_warn(discovery, "GPU %s is left out: there is no %s.", gpu->device.pci,
                       gpu->device.nodes.paths[0]);
    }
}

/* In PCI order, among those whose runtime index is 0 so far. */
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

/* A card that cannot be asked is taken to be like its twin, so that requests can wait for it. */
static void describe_failed(struct candidate *gpus, const struct nvidia_card *cards, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t twin = 0; has_failed(&cards[i]) && !cards[i].has_facts && twin < count;
             twin++) {
            if (!cards[twin].has_facts || gpus[twin].pci.device != gpus[i].pci.device)
                continue;
            struct device *device = &gpus[i].device, known = gpus[twin].device;
            if (*device->model && strcmp(device->model, known.model) != 0)
                continue;
            SET_TEXT(device->model, known.model);
            SET_TEXT(device->arch, known.arch);
            device->memory = known.memory;
        }
    }
}

/* CUDA counts the cards that it can start, and a card without a UUID may never have been started.
 * Beside a card in MIG mode, which is left out by now, what it counts depends on its version. */
static void doubt_indices(struct candidate *gpus, const struct nvidia_card *cards, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        bool is_ignored_by_cuda = gpus[i].left_out && gpus[i].device.runtime_index < 0;
        bool may_not_count = has_failed(&cards[i]) || !*gpus[i].device.uuid;
        for (size_t other = 0; other < count && !is_ignored_by_cuda; other++)
            gpus[other].device.has_doubtful_index |=
                gpus[i].left_out ||
                (may_not_count && gpus[other].pci.address > gpus[i].pci.address);
    }
}

static void add_shared_nodes(struct discovery *discovery)
{
    static const char *const optional[] = {"/dev/nvidia-uvm-tools", "/dev/nvidia-modeset"};
    struct node_list *nodes = &discovery->shared_nodes[VENDOR_NVIDIA];
    node_list_add(nodes, "/dev/nvidiactl");
    node_list_add(nodes, "/dev/nvidia-uvm");
    for (size_t i = 0; i < COUNT_OF(optional); i++)
        if (sysfs_has_type(&discovery->shortage, optional[i], S_IFCHR))
            node_list_add(nodes, optional[i]);
}

static bool offers_any(const struct discovery *discovery, size_t first)
{
    for (size_t i = first; i < discovery->count; i++)
        if (!discovery->candidates[i].left_out)
            return true;
    return false;
}

static void nvidia_discover(struct discovery *discovery)
{
    size_t first = discovery->count;
    AUTO_LISTING struct listing names = sysfs_list(&discovery->shortage, NVIDIA_GPUS);
    AUTO_FREE struct nvidia_card *cards = calloc(names.count + 1, sizeof(*cards));
    if (!shortage_if_null(&discovery->shortage, cards))
        return;
    nvml_allow_retry();
    for (size_t i = 0; i < names.count; i++) {
        pci_address address = pci_address_parse(names.entries[i]->d_name);
        if (address != PCI_NO_ADDRESS)
            add_gpu(discovery, address, &cards[discovery->count - first]);
    }
    size_t count = discovery->count - first;
    if (count > 0) {
        leave_out_absent(discovery, first);
        number_gpus(&discovery->candidates[first], count);
        describe_failed(&discovery->candidates[first], cards, count);
        add_shared_nodes(discovery);
    }
    bool any_is_unanswered = false;
    for (size_t i = 0; i < count; i++) {
        nvidia_mig_split(discovery, first + i, &cards[i]);
        any_is_unanswered |= discovery->candidates[first + i].left_out && *cards[i].health.cause &&
                             discovery->candidates[first + i].device.runtime_index >= 0 &&
                             cards[i].facts.instance_count == 0;
    }
    must_try_again = any_is_unanswered;
    if (count > 0)
        doubt_indices(&discovery->candidates[first], cards, count);
    if (!offers_any(discovery, first)) /* then there is no GPU that an admin could drain */
        nvml_let_go();
    discovery_warn_of_others(discovery, PCI_NVIDIA,
                             "CUDA needs NVIDIA's own driver, which does not list it");
}

static uint64_t nvidia_generation(void)
{
    uint64_t minutes = (uint64_t)(clock_microseconds(CLOCK_BOOTTIME) / MINUTE);
    return nvidia_mig_generation() + (must_try_again ? minutes : 0);
}

static bool nvidia_is_unusable(const struct pci_function *pci, const struct render_node *node)
{
    return strcmp(pci->driver, "nvidia") != 0;
}

const struct backend nvidia_backend = {
    .brand = "NVIDIA",
    .pci_vendor = PCI_NVIDIA,
    .discover = nvidia_discover,
    .generation = nvidia_generation,
    .future_node_number = nvidia_future_node_number,
    .read = nvidia_read,
    .scan = nvidia_scan,
    .health_outweighs_bus = true,
    .runtime = RUNTIME_CUDA,
    .library = "libcuda.so.1", /* with the version, since the toolkit's stub for linking has none */
    .opencl_driver = "libnvidia-opencl",
    .is_unusable = nvidia_is_unusable,
};
