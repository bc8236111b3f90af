/* What a vendor's folder provides. A function marked "optional" may be NULL. */
#pragma once

#include "discovery.h"
#include "health.h"
#include "runtimes.h"

struct backend {
    const char *brand; /* as model names start */
    unsigned pci_vendor;

    /* Adds the vendor's candidates, with their runtime indices and peers, and its shared nodes. */
    void (*discover)(struct discovery *discovery);
    bool weighs_links; /* whether its driver gives peers a weight */
    /* Optional: tries to name a GPU that nothing else names. It comes last, so that installing
     * the vendor's packages changes no name that scripts rely on. */
    void (*name_new_chip)(struct shortage *shortage, struct candidate *gpu);
    /* Optional: its part of probe_generation(). */
    uint64_t (*generation)(void);
    /* Optional: probe_node_number() for a node that does not exist yet. */
    dev_t (*future_node_number)(const char *path);

    /* Gets the devices of one card, and readings that are all unknown except for `asleep`. */
    void (*read)(const struct device *devices, size_t count, struct readings *readings);
    /* Gets the devices of one card, empty lists and unknown conditions. In the lists it sets
     * `is_known`, and each pid and memory. */
    void (*scan)(struct shortage *shortage, const struct device *devices, size_t count,
                 enum scan_depth depth, struct process_list *lists, struct condition *conditions);
    bool health_outweighs_bus; /* whether a scan finds a card well only if the card says so */
    /* Optional: probe_is_plainly_unused(). */
    bool (*is_plainly_unused)(const struct device *device, struct condition *condition);

    enum runtime runtime;      /* its own, beside OpenCL */
    const char *opencl_driver; /* part of the name of its OpenCL library */
    /* Either the name of the runtime's library, for library_find(), or a search of its own. */
    const char *library;
    void (*find_library)(struct shortage *shortage, struct installed_runtimes *installed);
    /* Optional: lowers the support by `runtime` from "yes", and adds details. */
    void (*check_support)(const struct device *device, struct gpu_runtimes *runtimes);
    /* Optional: whether to report a GPU that is not in the inventory. `node` may be NULL. */
    bool (*is_unusable)(const struct pci_function *pci, const struct render_node *node);
};
