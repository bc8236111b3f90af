/* What NVML tells discovery about a card. */
#pragma once

#include "nvml_library.h"
#include "pci.h"

enum { NVLINKS_MAX = 36, MIG_INSTANCES_MAX = 8, NVIDIA_UUID_SIZE = 48 };

/* Where a card's active links end. */
struct nvlinks {
    bool reach_switch;
    unsigned peer_count;
    pci_address peers[NVLINKS_MAX];
};

/* A compute instance. */
struct mig_instance {
    unsigned index; /* as nvidia-smi lists it */
    unsigned gpu_instance, compute_instance;
    struct nvml_attributes attributes;
    char uuid[NVIDIA_UUID_SIZE];
    char name[NVML_TEXT_SIZE];
};

/* Zero or empty where it is not known. */
struct nvml_facts {
    char uuid[NVIDIA_UUID_SIZE];
    char name[NVML_TEXT_SIZE];
    char arch[24];
    uint64_t memory;
    struct nvlinks nvlinks;
    bool is_in_mig_mode;
    unsigned slices; /* that the card can be cut into */
    size_t instance_count;
    struct mig_instance instances[MIG_INSTANCES_MAX];
};

/* Wakes the card. Returns false, and leaves `facts` alone, if NVML cannot tell how it is split. */
bool nvml_facts_query(const char *pci, struct nvml_facts *facts);

/* The instance with that UUID, or NULL. */
nvml_handle nvml_find_instance(const struct nvml *nvml, const char *uuid);
