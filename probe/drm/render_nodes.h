/* The DRM render nodes in /dev, and the PCI functions behind them. */
#pragma once

#include "probe/sysfs/pci.h"

#define DRM_NODE_IN_SYSFS "/sys/dev/char/226:%u" /* by its minor */

struct render_node {
    unsigned minor;
    pci_address address;
};

/* The render nodes of PCI functions, in PCI order. */
struct render_nodes {
    size_t count;
    struct render_node *nodes; /* the caller frees it */
};

struct render_nodes render_nodes_list(struct shortage *shortage);

/* NULL if that function has none. */
const struct render_node *render_nodes_find(const struct render_nodes *list, pci_address address);

/* Parses "renderD128"; 0, which no render node has, for any other name. */
unsigned render_minor_parse(const char *name);

#define RENDER_NODE_PATH(minor) PATH("/dev/dri/renderD%u", minor)

/* The name of the node's device in sysfs, such as its PCI address; empty if there is none. The
 * result lies in `buffer`. This also works for a node that /dev lacks. */
const char *render_node_device(struct shortage *shortage, unsigned minor,
                               char buffer[SYSFS_PATH_SIZE]);

/* PCI_NO_ADDRESS if that device is no PCI function. */
pci_address render_node_address(struct shortage *shortage, unsigned minor);
