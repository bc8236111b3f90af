/* The clients of a card's DRM nodes, and what the driver counts for each. */
#pragma once

#include "fdinfo.h"
#include "probe/proc/descriptors.h"

struct drm_client {
    size_t device; /* its index in `devices` */
    pid_t pid;     /* one of the processes that share it */
    struct drm_usage usage;
};

struct drm_clients {
    size_t count;
    struct drm_client *items; /* the caller frees it */
};

typedef bool descriptor_filter(const struct device *device, const struct descriptor *descriptor);

/* `devices` are those of one card. `is_ignored` may be NULL. This can hang with the card, and under
 * xe it wakes the card. */
struct drm_clients drm_clients_read(struct shortage *shortage, const struct device *devices,
                                    size_t count, enum scan_depth depth,
                                    descriptor_filter *is_ignored);

/* Whether the last search of /proc found one of the device's nodes open. Never slow. */
bool drm_clients_may_exist(const struct device *device);

/* The bytes that the client has on its device, or UNKNOWN_MEMORY. System memory counts if the
 * device has no other, or `borrows_memory`. */
uint64_t drm_client_memory(const struct drm_client *client, bool borrows_memory);

/* Adds the processes whose clients have done more than open the node. */
void drm_clients_add_processes(struct shortage *shortage, const struct drm_clients *clients,
                               bool borrows_memory, struct process_list *lists);
