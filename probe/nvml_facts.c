#include "nvml_facts.h"

#include "nvidia.h"
#include "text.h"

static void query_uuid(const struct nvml *nvml, nvml_handle device, const char *prefix,
                       char uuid[NVIDIA_UUID_SIZE])
{
    char text[NVML_TEXT_SIZE + 1] = "";
    bool valid = NVML_CALL(nvml, nvmlDeviceGetUUID, device, text, NVML_TEXT_SIZE) == NVML_OK &&
                 nvidia_is_uuid(text, prefix);
    text_copy_line(uuid, NVIDIA_UUID_SIZE, valid ? text : "");
}

static void query_name(const struct nvml *nvml, nvml_handle device, char name[NVML_TEXT_SIZE])
{
    char text[NVML_TEXT_SIZE + 1] = "";
    if (NVML_CALL(nvml, nvmlDeviceGetName, device, text, NVML_TEXT_SIZE) == NVML_OK)
        text_copy_line(name, NVML_TEXT_SIZE, text);
}

static void query_chip(const struct nvml *nvml, struct nvml_facts *facts)
{
    query_uuid(nvml, nvml->card, "GPU-", facts->uuid);
    query_name(nvml, nvml->card, facts->name);
    int major = 0, minor = 0;
    if (NVML_CALL(nvml, nvmlDeviceGetCudaComputeCapability, nvml->card, &major, &minor) == NVML_OK)
        (void)snprintf(facts->arch, sizeof(facts->arch), "sm_%d%d", major, minor);
    struct nvml_memory memory = {0};
    if (NVML_CALL(nvml, nvmlDeviceGetMemoryInfo, nvml->card, &memory) == NVML_OK)
        facts->memory = memory.total;
}

static void follow_link(const struct nvml *nvml, unsigned link, struct nvlinks *links)
{
    unsigned type = 0;
    struct nvml_pci pci = {0};
    if (NVML_CALL(nvml, nvmlDeviceGetNvLinkRemoteDeviceType, nvml->card, link, &type) == NVML_OK &&
        type == NVML_REMOTE_SWITCH)
        links->reach_switch = true;
    else if (NVML_CALL(nvml, nvmlDeviceGetNvLinkRemotePciInfo_v2, nvml->card, link, &pci) ==
             NVML_OK)
        links->peers[links->peer_count++] =
            pci_address_in_domain(pci.domain, (uint16_t)(pci.bus << 8 | pci.device << 3));
}

static void query_links(const struct nvml *nvml, struct nvlinks *links)
{
    for (unsigned link = 0; link < NVLINKS_MAX; link++) {
        unsigned is_active = 0;
        if (NVML_CALL(nvml, nvmlDeviceGetNvLinkState, nvml->card, link, &is_active) == NVML_OK &&
            is_active)
            follow_link(nvml, link, links);
    }
}

static bool query_instance(const struct nvml *nvml, nvml_handle mig, struct mig_instance *instance)
{
    query_uuid(nvml, mig, "MIG-", instance->uuid);
    query_name(nvml, mig, instance->name);
    return NVML_CALL(nvml, nvmlDeviceGetGpuInstanceId, mig, &instance->gpu_instance) == NVML_OK &&
           NVML_CALL(nvml, nvmlDeviceGetComputeInstanceId, mig, &instance->compute_instance) ==
               NVML_OK &&
           NVML_CALL(nvml, nvmlDeviceGetAttributes_v2, mig, &instance->attributes) == NVML_OK;
}

static bool query_instances(const struct nvml *nvml, struct nvml_facts *facts)
{
    if (NVML_CALL(nvml, nvmlDeviceGetMaxMigDeviceCount, nvml->card, &facts->slices) != NVML_OK)
        return false;
    for (unsigned index = 0; index < MIN(facts->slices, (unsigned)MIG_INSTANCES_MAX); index++) {
        nvml_handle mig = NULL;
        int result = NVML_CALL(nvml, nvmlDeviceGetMigDeviceHandleByIndex, nvml->card, index, &mig);
        if (result == NVML_NOT_FOUND)
            continue;
        struct mig_instance *instance = &facts->instances[facts->instance_count++];
        instance->index = index;
        if (result != NVML_OK || !query_instance(nvml, mig, instance))
            return false;
    }
    return true;
}

static bool query_mig(const struct nvml *nvml, struct nvml_facts *facts)
{
    unsigned mode = 0, pending_mode;
    int result = NVML_CALL(nvml, nvmlDeviceGetMigMode, nvml->card, &mode, &pending_mode);
    if (result != NVML_OK)
        return result == NVML_NOT_SUPPORTED || result == NVML_NO_FUNCTION;
    facts->is_in_mig_mode = mode;
    return !mode || query_instances(nvml, facts);
}

bool nvml_facts_query(const char *pci, struct nvml_facts *facts)
{
    struct nvml nvml;
    /* NVML knows only the cards that were there at its initialisation. */
    if (!nvml_open(pci, &nvml) && !(nvml_stop_lingering() && nvml_open(pci, &nvml)))
        return false;
    struct nvml_facts fresh = {0};
    query_chip(&nvml, &fresh);
    query_links(&nvml, &fresh.nvlinks);
    bool answered = query_mig(&nvml, &fresh);
    nvml_close(&nvml);
    if (answered)
        *facts = fresh;
    return answered;
}

nvml_handle nvml_find_instance(const struct nvml *nvml, const char *uuid)
{
    for (unsigned index = 0; index < MIG_INSTANCES_MAX; index++) {
        nvml_handle mig = NULL;
        char found[NVIDIA_UUID_SIZE];
        if (NVML_CALL(nvml, nvmlDeviceGetMigDeviceHandleByIndex, nvml->card, index, &mig) !=
            NVML_OK)
            continue;
        query_uuid(nvml, mig, "MIG-", found);
        if (strcmp(found, uuid) == 0)
            return mig;
    }
    return NULL;
}
