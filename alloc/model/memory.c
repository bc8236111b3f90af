/* How much of a GPU's memory is really free. Each slot stands for an equal part of it. A holder's
 * part is never free, filled or not, and whatever is used beyond those parts is lost to the free
 * slots. Without a reading nothing is lost. */
#include "model.h"

/* Drivers and desktops use some on an idle card, and a request for all its memory must succeed. */
#define TOLERATED_BYTES (512 * MIB)
enum { TOLERATED_PART = 32 };

/* So that cards do not differ by the few megabytes that a display server has on each. */
#define CLUTTER_STEP (64 * MIB)

struct tally {
    uint64_t listed;     /* of all processes */
    uint64_t outside;    /* of those in no session */
    uint64_t overfilled; /* beyond their holders' parts */
    uint64_t unseen;     /* the parts of holders whose use is not known */
};

static uint64_t minus(uint64_t a, uint64_t b)
{
    return a - MIN(a, b);
}

static unsigned first_slot_of(const struct gpu *gpu, const struct session *holder)
{
    unsigned slot = 0;
    while (gpu->holders[slot] != holder)
        slot++;
    return slot;
}

static struct tally tally_of(const struct gpu *gpu)
{
    struct tally tally = {0};
    uint64_t used[SLOTS_MAX] = {0}, part[SLOTS_MAX] = {0}; /* by a holder's first slot */
    for (size_t i = 0; i < gpu->seen.count; i++) {
        const struct gpu_process *process = &gpu->seen.processes[i];
        const struct session *holder = gpu_process_session(gpu, process);
        if (process->memory == UNKNOWN_MEMORY)
            continue;
        tally.listed += process->memory;
        *(holder ? &used[first_slot_of(gpu, holder)] : &tally.outside) += process->memory;
    }
    for (unsigned slot = 0; slot < gpu->slot_count; slot++)
        if (gpu->holders[slot])
            part[first_slot_of(gpu, gpu->holders[slot])] += gpu->device.memory / gpu->slot_count;
    for (unsigned slot = 0; slot < gpu->slot_count; slot++) {
        tally.overfilled += minus(used[slot], part[slot]);
        tally.unseen += used[slot] ? 0 : part[slot];
    }
    return tally;
}

void gpu_account_memory(struct gpu *gpu)
{
    uint64_t tolerated = MAX(TOLERATED_BYTES, gpu->device.memory / TOLERATED_PART);
    uint64_t used = gpu->condition.memory_used;
    bool is_read = used != UNKNOWN_MEMORY && gpu->device.memory > 0;
    if (gpu->seen.count == 0 && (!is_read || used <= tolerated)) {
        gpu->lost_memory = gpu->clutter = 0;
        gpu->ownerless_memory = is_read ? 0 : gpu->ownerless_memory;
        return;
    }
    struct tally tally = tally_of(gpu);
    uint64_t lost = 0;
    if (is_read) {
        /* What no listed process has is put down to the holders that have none listed, unless it
         * was there before them. */
        uint64_t unlisted = minus(used, tally.listed);
        gpu->ownerless_memory = gpu->used ? MIN(gpu->ownerless_memory, unlisted) : unlisted;
        lost = tally.outside + tally.overfilled +
               MAX(gpu->ownerless_memory, minus(unlisted, tally.unseen));
        /* A buffer that processes share is listed for each. */
        lost = MIN(lost, used);
    }
    gpu->lost_memory = lost > tolerated ? lost : 0;
    gpu->clutter = MAX(gpu->lost_memory, tally.outside) / CLUTTER_STEP * CLUTTER_STEP;
}

uint64_t gpu_free_memory(const struct gpu *gpu, unsigned room)
{
    return minus(gpu->device.memory * room / gpu->slot_count, gpu->lost_memory);
}
