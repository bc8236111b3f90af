/* When a waiter will fit, as the holders in its way end one after the other. */
#include "ahead.h"

#include "alloc/model/model.h"
#include "array.h"

struct ending {
    int64_t at;
    const struct session *holder;
};

static int64_t end_of(const struct host *host, const struct session *holder, enum basis basis,
                      struct moment now)
{
    int64_t lease_until = holder->terms.lease_until;
    if (session_is_filler(holder))
        return now.boot;
    if (holder->stop_reason && holder->kill_at > now.boot)
        return MIN(holder->kill_at, now.boot + host->config->grace);
    if (basis == BY_GUESSES)
        return holder_expected_end(holder, session_guess(holder, now), now);
    return lease_until > now.boot ? lease_until : NEVER;
}

static int earliest_first(const void *a, const void *b)
{
    return COMPARE(((const struct ending *)a)->at, ((const struct ending *)b)->at);
}

/* Leaves out what it can do without: first what is free now, so that others may use that. */
static struct gpu_set fewest_gpus(const struct host *host, const struct demand *demand,
                                  struct gpu_set gpus, struct gpu_set open,
                                  const struct slot_map *free)
{
    const struct gpu_set rounds[] = {gpu_set_and(gpus, open), gpu_set_minus(gpus, open)};
    for (size_t round = 0; round < COUNT_OF(rounds); round++) {
        FOR_EACH_GPU(number, rounds[round]) {
            struct gpu_set rest = gpu_set_minus(gpus, gpu_set_of(number));
            if (fit_is_possible(host, demand, rest, free, NO_QUOTA))
                gpus = rest;
        }
    }
    return gpus;
}

int outlook_of(const struct host *host, const struct cohort *cohort, struct gpu_set gpus,
               enum basis basis, struct moment now, struct outlook *outlook)
{
    const struct session *outer = cohort->tier == TIER_INSIDE ? cohort->scope : NULL;
    AUTO_FREE struct ending *endings = NULL;
    size_t count = 0;
    FOR_EACH_HOLDER_IN(holder, host, outer) {
        if (!APPEND(endings, count))
            return -ENOMEM;
        endings[count - 1] = (struct ending){end_of(host, holder, basis, now), holder};
    }
    if (count > 1)
        qsort(endings, count, sizeof(*endings), earliest_first);

    struct slot_map free = free_slots_inside(host, outer);
    struct gpu_set open = slot_map_gpus(&free, gpus), usable;
    gpus = gpu_set_minus(gpus, host->busy);
    *outlook = (struct outlook){.start = now.boot};
    for (size_t next = 0;
         gpu_set_empty(usable = fit_usable(host, &cohort->demand, gpus, &free, NO_QUOTA));) {
        if (next == count) {
            outlook->start = NEVER;
            return 0;
        }
        /* What a holder uses beyond its share goes with it. */
        free.last_serial = 0;
        for (outlook->start = endings[next].at; next < count && endings[next].at == outlook->start;
             next++)
            slot_map_add(&free, endings[next].holder, 1);
    }
    outlook->gpus =
        outlook->start == NEVER ? usable : fewest_gpus(host, &cohort->demand, usable, open, &free);
    outlook->spare = gpu_set_minus(gpu_set_and(usable, open), outlook->gpus);
    return 0;
}
