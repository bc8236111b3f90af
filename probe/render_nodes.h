/* The DRM render nodes in /dev, and the PCI functions behind them. */
#pragma once

#include "pci.h"

struct render_node {
    unsigned minor;
    pci_address address;
};

/* The render nodes of PCI functions, in PCI order. */
struct render_nodes {
    size_t count;
    struct render_node *nodes; /* the caller frees it */
};

struct render_nodes render_nodes_list(struct sysfs *sysfs);

/* NULL if that function has none. */
const struct render_node *render_nodes_find(const struct render_nodes *list, pci_address address);

/* Parses "renderD128"; 0, which no render node has, for any other name. */
unsigned render_minor_parse(const char *name);

/* Returns `path`. */
const char *render_node_path(unsigned minor, char path[NODE_PATH_SIZE]);

/* These two also work for a node that /dev lacks. PCI_NO_ADDRESS if it is no PCI function's. */
pci_address render_node_address(struct sysfs *sysfs, unsigned minor);
bool render_node_is_amdgpu(struct sysfs *sysfs, unsigned minor);
