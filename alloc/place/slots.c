/* Dividing slots among GPUs. An offer's `least` makes some sums impossible: two offers of 3 to 4
 * slots cannot give 5. So every policy looks ahead to what the remaining offers can add up to. */
#include "score.h"

enum {
    UNREACHABLE = -1,
    /* Above this, `pack` first takes the emptiest GPUs and fits only the rest tightly. */
    TIGHT_FIT_MAX = 2048,
};

struct division {
    const struct slot_offer *offers;
    unsigned *taken;
    unsigned left;          /* slots still to be taken */
    unsigned usable;        /* how many offers can take part */
    uint8_t order[GPU_MAX]; /* their GPUs, emptiest first; a "place" is an index into this */
    int16_t last_place[GPU_MAX * SLOTS_MAX + 1]; /* by sum: the last for which can_give() holds */
};

static void take(struct division *division, unsigned gpu, unsigned slots)
{
    division->taken[gpu] += slots;
    division->left -= slots;
}

/* Whether the offers from `place` on can give exactly `sum`. */
static bool can_give(const struct division *division, unsigned place, unsigned sum)
{
    return division->last_place[sum] >= (int)place;
}

/* Fills last_place by adding the offers one by one from the end. */
static void find_possible_sums(struct division *division)
{
    int16_t *last_place = division->last_place;
    last_place[0] = (int16_t)division->usable;
    for (unsigned sum = 1; sum <= division->left; sum++)
        last_place[sum] = UNREACHABLE;
    unsigned low = 1, high = 0; /* all sums below `low` are possible, and none above `high` */
    for (unsigned place = division->usable; place--;) {
        struct slot_offer offer = division->offers[division->order[place]];
        unsigned later = 0; /* the most that later offers can give and leave `least` to this one */
        high = MIN(high + offer.room, division->left);
        for (unsigned sum = MAX(low, offer.least); sum <= high; sum++) {
            if (can_give(division, place + 1, sum - offer.least))
                later = sum - offer.least;
            if (last_place[sum] == UNREACHABLE && sum - later <= offer.room)
                last_place[sum] = (int16_t)place;
        }
        while (low <= high && last_place[low] != UNREACHABLE)
            low++;
    }
}

/* The most, up to `limit`, after which the offers behind `place` can give exactly the rest. It is 0
 * if that would be less than the `least` of the offer at `place`. */
static unsigned most_to_take(const struct division *division, unsigned place, unsigned limit)
{
    unsigned least = division->offers[division->order[place]].least;
    for (unsigned slots = MIN(limit, division->left); slots >= least; slots--)
        if (can_give(division, place + 1, division->left - slots))
            return slots;
    return 0;
}

/* Takes all it can from each offer until at most `rest` is left. Returns the next place. */
static unsigned fill(struct division *division, unsigned rest)
{
    unsigned place = 0;
    for (; division->left > rest; place++) {
        unsigned gpu = division->order[place];
        take(division, gpu, most_to_take(division, place, division->offers[gpu].room));
    }
    return place;
}

/* Takes `least` from every GPU that leaves a way to finish, then one more slot from each of those
 * that gave fewest, round after round. */
static void spread(struct division *division)
{
    unsigned spare = 0; /* what the GPUs that take part have beyond their `least` */
    for (unsigned place = 0; place < division->usable; place++) {
        struct slot_offer offer = division->offers[division->order[place]];
        if (most_to_take(division, place, spare + offer.room) > 0) {
            take(division, division->order[place], offer.least);
            spare += offer.room - offer.least;
        }
    }
    for (unsigned level = 1; division->left > 0; level++) {
        for (unsigned place = 0; place < division->usable && division->left > 0; place++) {
            unsigned gpu = division->order[place];
            if (division->taken[gpu] == level && level < division->offers[gpu].room)
                take(division, gpu, 1);
        }
    }
}

/* GPUs that can give some sum between them. */
struct fit {
    unsigned gpus; /* above GPU_MAX if none can */
    unsigned room;
    struct gpu_set members;
};

static bool fit_tighter(const struct fit *a, const struct fit *b)
{
    if (a->gpus != b->gpus)
        return a->gpus < b->gpus;
    return a->room != b->room ? a->room < b->room : has_lower_numbers(&a->members, &b->members);
}

/* One step of a knapsack: fits[sum] is the tightest fit for `sum`, and one more GPU may improve it
 * by joining the tightest of fits[sum - room] to fits[sum - least]. That is a sliding window
 * minimum: `queue` holds the sums in the window that may yet be the tightest, tightest first. */
static void improve_fits(struct fit *fits, unsigned wanted, unsigned gpu, struct slot_offer offer)
{
    uint16_t queue[TIGHT_FIT_MAX] = {0};
    unsigned front = 0, back = 0, lowest = wanted;
    for (unsigned sum = wanted; sum >= offer.least; sum--) {
        while (lowest > sum - MIN(sum, offer.room)) {
            lowest--;
            while (back > front && !fit_tighter(&fits[queue[back - 1]], &fits[lowest]))
                back--;
            queue[back++] = (uint16_t)lowest;
        }
        while (queue[front] > sum - offer.least)
            front++;
        struct fit fit = fits[queue[front]];
        fit.gpus++;
        fit.room += offer.room;
        gpu_set_add(&fit.members, gpu);
        if (fit_tighter(&fit, &fits[sum]))
            fits[sum] = fit;
    }
}

/* Takes `least` from each GPU of the tightest fit, then uses them up, fullest first. */
static void pack(struct division *division)
{
    const struct slot_offer *offers = division->offers;
    unsigned place = fill(division, TIGHT_FIT_MAX);
    struct fit fits[TIGHT_FIT_MAX + 1];
    for (unsigned sum = 0; sum <= division->left; sum++)
        fits[sum] = (struct fit){.gpus = sum ? GPU_MAX + 1 : 0};
    for (; place < division->usable; place++)
        improve_fits(fits, division->left, division->order[place], offers[division->order[place]]);

    struct gpu_set members = fits[division->left].members;
    FOR_EACH_GPU(gpu, members)
        take(division, gpu, offers[gpu].least);
    for (unsigned room = 1; division->left > 0; room++)
        FOR_EACH_GPU(gpu, members)
            if (offers[gpu].room == room)
                take(division, gpu, MIN(room - offers[gpu].least, division->left));
}

static int emptiest_first(const void *left, const void *right, void *division)
{
    const struct slot_offer *offers = ((struct division *)division)->offers;
    uint8_t a = *(const uint8_t *)left, b = *(const uint8_t *)right;
    return offers[a].room != offers[b].room ? (int)offers[b].room - (int)offers[a].room : a - b;
}

bool place_slots(const struct slot_offer *offers, size_t count, unsigned wanted,
                 enum slot_policy policy, unsigned *taken)
{
    struct division division; /* too large to clear on every request */
    division.offers = offers;
    division.taken = taken;
    division.left = wanted;
    division.usable = 0;
    unsigned room = 0;
    for (unsigned gpu = 0; gpu < count; gpu++) {
        taken[gpu] = 0;
        if (offers[gpu].least <= MIN(offers[gpu].room, wanted)) {
            division.order[division.usable++] = (uint8_t)gpu;
            room += offers[gpu].room;
        }
    }
    if (room < wanted)
        return false;
    qsort_r(division.order, division.usable, sizeof(division.order[0]), emptiest_first, &division);
    find_possible_sums(&division);
    if (!can_give(&division, 0, wanted))
        return false;

    if (policy == POLICY_PACK)
        pack(&division);
    else if (policy == POLICY_SPREAD)
        spread(&division);
    else
        fill(&division, 0);
    return true;
}
