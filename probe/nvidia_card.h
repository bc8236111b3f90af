/* What is known of an NVIDIA card: from /proc, from NVML, and from before it fell asleep. */
#pragma once

#include "nvidia.h"
#include "nvml_facts.h"

struct nvidia_card {
    unsigned pci_device;
    int error; /* negative errno, if its `information` cannot be read */
    struct nvidia_information information;
    bool has_facts;
    struct nvml_facts facts; /* all unknown without `has_facts` */
};

/* `name` is its folder's in /proc. What NVML cannot be asked now stays as it last answered. */
struct nvidia_card nvidia_card_learn(struct sysfs *sysfs, const struct pci_function *pci,
                                     const char *name);
