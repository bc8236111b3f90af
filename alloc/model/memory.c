/* How much of a GPU's memory is really free. Each slot stands for an equal part of it. A holder's
 * part is never free, filled or not, and whatever is used beyond those parts is lost to the free
 * slots. Without a reading nothing is lost. */
#include "model.h"

/* Drivers use some on an idle card, and a request for all its memory must succeed. Where a rough
 * figure will do, so must one on a card that drives screens, or whose memory is the system's. */
#define TOLERATED_BYTES (512 * MIB)
enum { TOLERATED_PART = 32, ROUGHLY_TOLERATED_PART = 8 };

/* So that cards do not differ by the few megabytes that a display server has on each. */
#define CLUTTER_STEP (64 * MIB)

struct tally {
    uint64_t listed;  /* of all processes */
    uint64_t outside; /* of those in no session, except foreign ones, which make it busy anyway */
    uint64_t ignored; /* the part of that which is in `ignore_processes` */
    uint64_t unseen;  /* the parts of holders whose use is not known */
    unsigned suspect; /* a slot of the last such holder to come, or else of the last of all */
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

/* Also fills in the GPU's `overfill`. */
static struct tally tally_of(const struct host *host, struct gpu *gpu)
{
    struct tally tally = {0};
    uint64_t used[SLOTS_MAX] = {0}, part[SLOTS_MAX] = {0}; /* by a holder's first slot */
    for (size_t i = 0; i < gpu->seen.count; i++) {
        const struct gpu_process *process = &gpu->seen.processes[i];
        const struct session *holder = session_outermost(gpu_process_session(gpu, process));
        if (process->memory == UNKNOWN_MEMORY)
            continue;
        tally.listed += process->memory;
        /* A desktop is no part of the session that its user may have. */
        bool is_ignored = !(holder && process->origin.tag) && host_ignores(host, process);
        tally.ignored += is_ignored ? process->memory : 0;
        if (holder && !is_ignored)
            used[first_slot_of(gpu, holder)] += process->memory;
        else if (!host_is_foreign(host, gpu, process))
            tally.outside += process->memory;
    }
    for (unsigned slot = 0; slot < gpu->slot_count; slot++)
        if (gpu->holders[slot])
            part[first_slot_of(gpu, gpu->holders[slot])] += gpu->device.memory / gpu->slot_count;
    for (unsigned slot = 0; slot < gpu->slot_count; slot++) {
        gpu->overfill[slot] = minus(used[slot], part[slot]);
        tally.unseen += used[slot] ? 0 : part[slot];
        unsigned last = tally.suspect;
        if (part[slot] &&
            (!part[last] ||
             (!used[slot] == !used[last] ? gpu->serials[slot] > gpu->serials[last] : !used[slot])))
            tally.suspect = slot;
    }
    return tally;
}

static uint64_t beyond_tolerance(const struct gpu *gpu, uint64_t bytes, unsigned part)
{
    return bytes > MAX(TOLERATED_BYTES, gpu->device.memory / part) ? bytes : 0;
}

static uint64_t lost_memory(const struct gpu *gpu, uint64_t outside, uint64_t last_serial)
{
    uint64_t lost = outside;
    for (unsigned slot = 0; slot < gpu->slot_count; slot++)
        lost += gpu->serials[slot] <= last_serial ? gpu->overfill[slot] : 0;
    /* A buffer that processes share is listed for each. */
    return beyond_tolerance(gpu, MIN(lost, gpu->condition.memory_used), TOLERATED_PART);
}

void gpu_account_memory(const struct host *host, struct gpu *gpu)
{
    uint64_t used = gpu->condition.memory_used;
    bool is_read = used != UNKNOWN_MEMORY && gpu->device.memory > 0;
    gpu->lost_memory = gpu->clutter = 0;
    if (gpu->seen.count == 0 && (!is_read || !beyond_tolerance(gpu, used, TOLERATED_PART))) {
        gpu->ownerless_memory = is_read ? 0 : gpu->ownerless_memory;
        return;
    }
    struct tally tally = tally_of(host, gpu);
    if (is_read) {
        /* What no listed process has is put down to the holders, first to the parts of those that
         * have none listed, unless it was there before them. */
        uint64_t unlisted = minus(used, tally.listed);
        gpu->ownerless_memory = gpu->used ? MIN(gpu->ownerless_memory, unlisted) : unlisted;
        gpu->overfill[tally.suspect] += minus(unlisted, tally.unseen + gpu->ownerless_memory);
        gpu->outside_memory = tally.outside + gpu->ownerless_memory;
        gpu->stray_memory =
            beyond_tolerance(gpu, gpu->outside_memory - tally.ignored, ROUGHLY_TOLERATED_PART);
        gpu->lost_memory = lost_memory(gpu, gpu->outside_memory, UINT64_MAX);
    }
    gpu->clutter = MAX(gpu->lost_memory, tally.outside) / CLUTTER_STEP * CLUTTER_STEP;
}

uint64_t gpu_free_memory(const struct gpu *gpu, unsigned room, uint64_t last_serial, bool roughly)
{
    uint64_t outside = roughly ? gpu->stray_memory : gpu->outside_memory;
    return minus(gpu->device.memory * room / gpu->slot_count,
                 gpu->lost_memory ? lost_memory(gpu, outside, last_serial) : 0);
}
