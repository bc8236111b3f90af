#include "drains.h"

#include "probe.h"

/* Of a card's GPUs that are there, or of all if none is: they are drained, and no job is on them.
 */
static bool may_be_worked_on(const struct monitor *monitor, const char *pci)
{
    struct gpu_set card = {0};
    FOR_EACH_GPU(number, host_listed_gpus(monitor->host))
        if (strcmp(monitor->host->gpus[number]->device.pci, pci) == 0)
            gpu_set_add(&card, number);
    if (gpu_sets_meet(card, monitor->present))
        card = gpu_set_and(card, monitor->present);
    FOR_EACH_GPU(number, card) {
        const struct gpu *gpu = monitor->host->gpus[number];
        bool has_no_job = gpu->used == 0 || !gpu_is_present(gpu) ||
                          gpu_set_has(monitor->left_alone, number) ||
                          (gpu->seen.is_known && gpu->seen.count == 0);
        if (!gpu->drained || !has_no_job)
            return false;
    }
    return true;
}

struct gpu_set drains_follow(struct monitor *monitor)
{
    const struct host *host = monitor->host;
    struct gpu_set left_alone = {0};
    FOR_EACH_GPU(number, host->known) {
        const struct device *device = &host->gpus[number]->device;
        if (device->vendor == VENDOR_NVIDIA && host->gpus[number]->drained &&
            may_be_worked_on(monitor, device->pci))
            gpu_set_add(&left_alone, number);
    }
    struct gpu_set fresh = gpu_set_minus(left_alone, monitor->left_alone);
    monitor->left_alone = left_alone;
    const char *cards[GPU_MAX];
    size_t count = 0;
    FOR_EACH_GPU(number, left_alone)
        cards[count++] = host->gpus[number]->device.pci;
    probe_leave_alone(cards, count);
    return fresh;
}
