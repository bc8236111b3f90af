/* Who has opened a card's DRM nodes, and what the driver counts for each. */
#pragma once

#include "descriptors.h"
#include "fdinfo.h"

struct drm_client {
    size_t device; /* among those asked about */
    pid_t pid;     /* one of the processes that share it */
    struct drm_usage usage;
};

struct drm_clients {
    size_t count;
    struct drm_client *items; /* the caller frees it */
};

/* Leaves out those that KFD alone accounts for. It can hang with the card, and under xe it
 * wakes the card. */
struct drm_clients drm_clients_read(struct sysfs *sysfs, const struct device *devices, size_t count,
                                    enum scan_depth depth);

/* Whether the last search found one of its nodes open. This asks no card. */
bool drm_clients_may_exist(const struct device *device);

/* The bytes that the client has on its device, or UNKNOWN_MEMORY. System memory counts if the
 * device has no other, or `borrows_memory`. */
uint64_t drm_client_memory(const struct drm_client *client, bool borrows_memory);

/* Adds the processes whose clients have done more than open the node. */
void drm_clients_add_users(struct sysfs *sysfs, const struct drm_clients *clients,
                           bool borrows_memory, struct process_list *lists);
