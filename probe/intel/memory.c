/* What i915 and xe are asked: a card's memory, and whether it works. */
#include "intel.h"

#include <xf86drm.h>

#include <i915_drm.h>

/* i915's memory query, which libdrm's header lacks before 2.4.114. */
enum { I915_QUERY_REGIONS = 4, I915_SYSTEM_MEMORY = 0, I915_LOCAL_MEMORY = 1 };

struct i915_region {
    uint16_t memory_class, instance;
    uint32_t padding;
    uint64_t total, unallocated;
    uint64_t reserved[8];
};

struct i915_regions {
    uint32_t count, padding[3];
    struct i915_region regions[];
};

/* xe's interface, whose header few distributions ship yet. */
enum { XE_QUERY_MEMORY_REGIONS = 1, XE_SYSTEM_MEMORY = 0, XE_LOCAL_MEMORY = 1 };

struct xe_query {
    uint64_t extensions;
    uint32_t kind, size;
    uint64_t answer;
    uint64_t reserved[2];
};

struct xe_region {
    uint16_t memory_class, instance;
    uint32_t page_size;
    uint64_t total, used, visible_total, visible_used;
    uint64_t reserved[6];
};

struct xe_regions {
    uint32_t count, padding;
    struct xe_region regions[];
};

#define XE_IOCTL_QUERY DRM_IOWR(DRM_COMMAND_BASE, struct xe_query)

struct totals {
    uint64_t system, local, local_used;
};

static void query_i915(int fd, struct totals *totals)
{
    struct drm_i915_query_item item = {.query_id = I915_QUERY_REGIONS};
    struct drm_i915_query query = {.num_items = 1, .items_ptr = (uintptr_t)&item};
    AUTO_FREE struct i915_regions *answer = NULL;
    /* The first call gives the size. An item's error is a negative length. */
    if (drmIoctl(fd, DRM_IOCTL_I915_QUERY, &query) < 0 || item.length < (int)sizeof(*answer))
        return;
    size_t room = ((size_t)item.length - sizeof(*answer)) / sizeof(*answer->regions);
    answer = calloc(1, (size_t)item.length);
    item.data_ptr = (uintptr_t)answer;
    if (!answer || drmIoctl(fd, DRM_IOCTL_I915_QUERY, &query) < 0 || item.length < 0)
        return;
    for (size_t i = 0; i < MIN(answer->count, room); i++) {
        const struct i915_region *region = &answer->regions[i];
        if (region->memory_class == I915_SYSTEM_MEMORY) {
            totals->system += region->total;
        } else if (region->memory_class == I915_LOCAL_MEMORY) {
            totals->local += region->total;
            totals->local_used += region->total - MIN(region->unallocated, region->total);
        }
    }
}

static void query_xe(int fd, struct totals *totals)
{
    struct xe_query query = {.kind = XE_QUERY_MEMORY_REGIONS};
    AUTO_FREE struct xe_regions *answer = NULL;
    if (drmIoctl(fd, XE_IOCTL_QUERY, &query) < 0 || query.size < sizeof(*answer))
        return;
    size_t room = (query.size - sizeof(*answer)) / sizeof(*answer->regions);
    answer = calloc(1, query.size);
    query.answer = (uintptr_t)answer;
    if (!answer || drmIoctl(fd, XE_IOCTL_QUERY, &query) < 0)
        return;
    for (size_t i = 0; i < MIN(answer->count, room); i++) {
        const struct xe_region *region = &answer->regions[i];
        if (region->memory_class == XE_SYSTEM_MEMORY) {
            totals->system += region->total;
        } else if (region->memory_class == XE_LOCAL_MEMORY) {
            totals->local += region->total;
            totals->local_used += region->used;
        }
    }
}

struct intel_memory intel_memory_query(const struct device *device)
{
    struct totals totals = {0};
    AUTO_CLOSE int fd = open(device->nodes.paths[0], O_RDWR | O_CLOEXEC);
    if (fd >= 0 && has_prefix(device->driver, "xe"))
        query_xe(fd, &totals);
    else if (fd >= 0)
        query_i915(fd, &totals);
    /* Both drivers tell a caller without privileges that none is used. */
    return (struct intel_memory){
        .total = totals.local ? totals.local : totals.system,
        .used = totals.local_used ? totals.local_used : UNKNOWN_MEMORY,
    };
}

/* A driver that cannot reset its GPU declares it wedged. xe then cancels every call, and i915 fails
 * the one that waits for the caller's own work, of which there is none. */
struct health intel_health_query(const struct device *device)
{
    AUTO_CLOSE int fd = open(device->nodes.paths[0], O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return (struct health){0};
    bool is_xe = has_prefix(device->driver, "xe");
    struct xe_query query = {.kind = XE_QUERY_MEMORY_REGIONS};
    if (drmIoctl(fd, is_xe ? XE_IOCTL_QUERY : DRM_IOCTL_I915_GEM_THROTTLE, &query) == 0)
        return HEALTHY;
    if (errno != (is_xe ? ECANCELED : EIO))
        return (struct health){0};
    return health_because(HEALTH_FAILED, "%s has declared it wedged; rebind it or reboot",
                          is_xe ? "xe" : "i915");
}
