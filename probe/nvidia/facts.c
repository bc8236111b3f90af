/* What discovery asks NVML about a card. */
#include "nvidia.h"

static void query_uuid(nvml_handle device, const char *prefix, char uuid[NVIDIA_UUID_SIZE])
{
    char text[NVML_TEXT_SIZE + 1] = "";
    bool valid = NVML_SUCCEEDS(nvmlDeviceGetUUID, device, text, NVML_TEXT_SIZE) &&
                 nvidia_is_uuid(text, prefix);
    copy_first_line(uuid, NVIDIA_UUID_SIZE, valid ? text : "");
}

static void query_name(nvml_handle device, char name[NVML_TEXT_SIZE])
{
    char text[NVML_TEXT_SIZE + 1] = "";
    if (NVML_SUCCEEDS(nvmlDeviceGetName, device, text, NVML_TEXT_SIZE))
        copy_first_line(name, NVML_TEXT_SIZE, text);
}

uint64_t system_memory(const char *key)
{
    char text[SYSFS_FILE_SIZE];
    sysfs_read(NULL, "/proc/meminfo", text, sizeof(text));
    return field_number(text, key, 0) * 1024;
}

/* Those of Xavier, Orin, Thor and GB10. */
static bool is_system_on_chip(const struct nvml_facts *facts)
{
    static const char *const architectures[] = {"sm_72", "sm_87", "sm_101", "sm_110", "sm_121"};
    for (size_t i = 0; i < COUNT_OF(architectures); i++)
        if (strcmp(facts->arch, architectures[i]) == 0)
            return true;
    return strstr(facts->name, "GB10") != NULL;
}

/* Returns NVML's result for the memory, which tells whether the card still answers. */
static int query_chip(nvml_handle card, struct nvml_facts *facts)
{
    query_uuid(card, "GPU-", facts->uuid);
    query_name(card, facts->name);
    int major = 0, minor = 0;
    if (NVML_SUCCEEDS(nvmlDeviceGetCudaComputeCapability, card, &major, &minor))
        (void)snprintf(facts->arch, sizeof(facts->arch), "sm_%d%d", major, minor);
    struct nvml_memory memory = {0};
    int result = NVML_CALL(nvmlDeviceGetMemoryInfo, card, &memory);
    facts->is_integrated = result == NVML_NOT_SUPPORTED && is_system_on_chip(facts);
    if (result == NVML_OK || facts->is_integrated)
        facts->memory = facts->is_integrated ? system_memory("MemTotal:") : memory.total;
    return result;
}

static void query_link(nvml_handle card, unsigned link, struct nvml_facts *facts)
{
    unsigned is_active = 0, type = 0;
    struct nvml_pci pci = {0};
    if (!NVML_SUCCEEDS(nvmlDeviceGetNvLinkState, card, link, &is_active) || !is_active)
        return;
    if (NVML_SUCCEEDS(nvmlDeviceGetNvLinkRemoteDeviceType, card, link, &type) &&
        type == NVML_REMOTE_SWITCH)
        facts->reaches_nvswitch = true;
    else if (NVML_SUCCEEDS(nvmlDeviceGetNvLinkRemotePciInfo_v2, card, link, &pci))
        facts->peers[facts->peer_count++] = pci_address_of(pci.domain, pci.bus, pci.device, 0);
}

static bool query_instance(nvml_handle mig, struct mig_instance *instance)
{
    query_uuid(mig, "MIG-", instance->uuid);
    query_name(mig, instance->name);
    return NVML_SUCCEEDS(nvmlDeviceGetGpuInstanceId, mig, &instance->gpu_instance) &&
           NVML_SUCCEEDS(nvmlDeviceGetComputeInstanceId, mig, &instance->compute_instance) &&
           NVML_SUCCEEDS(nvmlDeviceGetAttributes_v2, mig, &instance->attributes);
}

static bool query_instances(nvml_handle card, struct nvml_facts *facts)
{
    if (!NVML_SUCCEEDS(nvmlDeviceGetMaxMigDeviceCount, card, &facts->slices))
        return false;
    for (unsigned index = 0; index < MIN(facts->slices, (unsigned)MIG_INSTANCES_MAX); index++) {
        nvml_handle mig = NULL;
        int result = NVML_CALL(nvmlDeviceGetMigDeviceHandleByIndex, card, index, &mig);
        if (result == NVML_NOT_FOUND)
            continue;
        struct mig_instance *instance = &facts->instances[facts->instance_count++];
        instance->index = index;
        if (result != NVML_OK || !query_instance(mig, instance))
            return false;
    }
    return true;
}

static bool query_mig(nvml_handle card, struct nvml_facts *facts)
{
    unsigned mode = 0, pending_mode;
    int result = NVML_CALL(nvmlDeviceGetMigMode, card, &mode, &pending_mode);
    if (result != NVML_OK)
        return result == NVML_NOT_SUPPORTED || result == NVML_NO_FUNCTION;
    facts->is_in_mig_mode = mode;
    return !mode || query_instances(card, facts);
}

bool nvml_facts_query(const char *pci, struct nvml_facts *facts, struct health *health)
{
    nvml_handle card = nvml_open(pci, health);
    /* NVML knows only the cards that were there at its initialisation. */
    if (!card && nvml_let_go())
        card = nvml_open(pci, health);
    if (!card)
        return false;
    struct nvml_facts fresh = {0};
    nvml_judge_call(query_chip(card, &fresh), health);
    for (unsigned link = 0; link < NVLINKS_MAX; link++)
        query_link(card, link, &fresh);
    bool answered = health->state != HEALTH_FAILED && query_mig(card, &fresh);
    nvml_close();
    if (answered)
        *facts = fresh;
    return answered;
}

nvml_handle nvml_find_device(nvml_handle card, const struct device *device)
{
    if (device->partition < 0)
        return card;
    for (unsigned index = 0; index < MIG_INSTANCES_MAX; index++) {
        nvml_handle mig = NULL;
        char found[NVIDIA_UUID_SIZE];
        if (!NVML_SUCCEEDS(nvmlDeviceGetMigDeviceHandleByIndex, card, index, &mig))
            continue;
        query_uuid(mig, "MIG-", found);
        if (strcmp(found, device->uuid) == 0)
            return mig;
    }
    return NULL;
}
