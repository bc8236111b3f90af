/* Cards that are split into MIG instances. */
#include "hash.h"
#include "nvidia.h"

#include <inttypes.h>

#define CAPABILITIES "/proc/driver/nvidia/capabilities"
#define CAPABILITY_MINORS "/proc/driver/nvidia-caps/mig-minors"

/* `capability` is a key such as "gpu0/gi1/access". The file has thousands of lines. */
static bool add_capability_node(struct shortage *shortage, const char *capability,
                                struct node_list *nodes)
{
    AUTO_FCLOSE FILE *file = sysfs_open(shortage, CAPABILITY_MINORS);
    for (char line[64]; file && fgets(line, sizeof(line), file);) {
        uint64_t minor = field_number(line, capability, UINT64_MAX);
        if (minor == UINT64_MAX)
            continue;
        node_list_add(nodes, PATH("/dev/nvidia-caps/nvidia-cap%" PRIu64, minor));
        return true;
    }
    return false;
}

static bool add_capability_nodes(struct shortage *shortage, int minor,
                                 const struct mig_instance *instance, struct node_list *nodes)
{
    unsigned gi = instance->gpu_instance, ci = instance->compute_instance;
    return add_capability_node(shortage, PATH("gpu%d/gi%u/access", minor, gi), nodes) &&
           add_capability_node(shortage, PATH("gpu%d/gi%u/ci%u/access", minor, gi, ci), nodes);
}

/* An instance's index changes when a neighbour is destroyed, so its id leaves the index out. */
static void name_instance(struct candidate *gpu, const struct mig_instance *instance)
{
    const struct nvml_attributes *size = &instance->attributes;
    char part[16] = "";
    if (size->compute_slices != size->gpu_slices)
        (void)snprintf(part, sizeof(part), "%uc.", size->compute_slices);
    (void)snprintf(gpu->split, sizeof(gpu->split), "-mig-%s%ug-gi%u-ci%u", part, size->gpu_slices,
                   instance->gpu_instance, instance->compute_instance);
    gpu->split_names_partition = true;
    SET_TEXT(gpu->device.uuid, instance->uuid);
    if (*instance->name)
        SET_TEXT(gpu->device.model, instance->name);
}

static void add_instance(struct discovery *discovery, const struct candidate *whole,
                         const struct nvidia_card *card, const struct mig_instance *instance)
{
    struct node_list nodes = {0};
    node_list_add(&nodes, whole->device.nodes.paths[0]);
    if (!*instance->uuid ||
        !add_capability_nodes(&discovery->shortage, card->information.minor, instance, &nodes)) {
        discovery_warn(discovery, "MIG device %u of GPU %s is left out: %s.", instance->index,
                       whole->device.pci,
                       *instance->uuid ? CAPABILITY_MINORS " does not list it"
                                       : "the driver gives it no UUID of its own");
        return;
    }
    struct candidate *gpu = discovery_add(discovery, VENDOR_NVIDIA, &whole->pci);
    if (!gpu)
        return;
    struct device *device = &gpu->device;
    *device = whole->device;
    device->nodes = nodes;
    device->partition = (int)instance->index;
    device->memory = instance->attributes.memory_mib * MIB;
    device->compute_units = instance->attributes.multiprocessors;
    device->card_parts = MAX(instance->attributes.compute_slices, 1);
    device->card_whole = MAX(card->facts.slices, device->card_parts);
    name_instance(gpu, instance);
}

static bool shows_instances(struct shortage *shortage, int minor)
{
    const char *folder = PATH(CAPABILITIES "/gpu%d/mig", minor);
    AUTO_LISTING struct listing instances = sysfs_list(shortage, folder);
    return instances.count > 0;
}

void nvidia_mig_split(struct discovery *discovery, size_t position, const struct nvidia_card *card)
{
    const struct candidate whole = discovery->candidates[position];
    bool is_split = card->has_facts ? card->facts.is_in_mig_mode
                                    : nvml_load() && shows_instances(&discovery->shortage,
                                                                     card->information.minor);
    if (whole.left_out || !is_split)
        return;
    discovery->candidates[position].left_out = true;
    discovery->lacks_instances |= !card->has_facts;
    if (card->facts.instance_count == 0 && *card->health.cause && !card->has_facts)
        discovery_warn(discovery, "GPU %s is left out, since its MIG instances are unknown: %s.",
                       whole.device.pci, card->health.cause);
    else if (card->facts.instance_count == 0)
        discovery_warn(discovery, "GPU %s is left out: it is in MIG mode, and %s.",
                       whole.device.pci,
                       card->has_facts ? "has no instance" : "sleeps or does not answer NVML");
    for (size_t i = 0; i < card->facts.instance_count; i++)
        add_instance(discovery, &whole, card, &card->facts.instances[i]);
}

/* The driver keeps a folder gpuN/mig/giN/ciN for each instance. */
static uint64_t hash_folder(uint64_t hash, const char *folder, unsigned depth)
{
    AUTO_LISTING struct listing names = sysfs_list(NULL, folder);
    for (size_t i = 0; i < names.count; i++) {
        const char *path = PATH("%s/%s", folder, names.entries[i]->d_name);
        hash = text_hash_more(hash, path, strlen(path) + 1);
        if (depth > 1 && names.entries[i]->d_type != DT_REG)
            hash = hash_folder(hash, path, depth - 1);
    }
    return hash;
}

/* Changes when an instance is made or destroyed. */
uint64_t nvidia_mig_generation(void)
{
    return hash_folder(0, CAPABILITIES, 4);
}
