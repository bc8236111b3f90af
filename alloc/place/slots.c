/* Dividing slots among GPUs. An offer's `least` makes some sums impossible, so every policy looks
 * ahead to what the remaining offers can still add up to. */
#include "score.h"

enum {
    UNREACHABLE = -1,
    /* Above this, `pack` first takes the emptiest GPUs and fits only the rest tightly. */
    TIGHT_FIT_MAX = 2048,
};

struct division {
    const struct slot_offer *offers;
    unsigned *taken;
    unsigned left; /* slots still to be taken */
    unsigned usable;
    uint8_t order[GPU_MAX]; /* the usable offers, emptiest first, then lowest first */
    /* For each sum, the last place in `order` from which on the offers can give exactly that. */
    int16_t reach[GPU_MAX * SLOTS_MAX + 1];
};

static const struct slot_offer *offer_at(const struct division *division, unsigned place)
{
    return &division->offers[division->order[place]];
}

static void take(struct division *division, unsigned gpu, unsigned slots)
{
    division->taken[gpu] += slots;
    division->left -= slots;
}

/* Returns the room of all usable offers. */
static unsigned line_up(struct division *division, size_t count)
{
    unsigned room = 0;
    division->usable = 0;
    for (unsigned gpu = 0; gpu < count; gpu++) {
        const struct slot_offer *offer = &division->offers[gpu];
        if (offer->least > MIN(offer->room, division->left))
            continue;
        unsigned place = division->usable++;
        for (; place > 0 && offer_at(division, place - 1)->room < offer->room; place--)
            division->order[place] = division->order[place - 1];
        division->order[place] = (uint8_t)gpu;
        room += offer->room;
    }
    return room;
}

static bool can_give(const struct division *division, unsigned from_place, unsigned sum)
{
    return division->reach[sum] >= (int)from_place;
}

static void find_reach(struct division *division)
{
    int16_t *reach = division->reach;
    reach[0] = (int16_t)division->usable;
    for (unsigned sum = 1; sum <= division->left; sum++)
        reach[sum] = UNREACHABLE;
    unsigned first_gap = 1;
    unsigned most = 0;
    for (unsigned place = division->usable; place--;) {
        const struct slot_offer *offer = offer_at(division, place);
        unsigned base = 0; /* the most that later offers can give and leave `least` to this one */
        most = MIN(most + offer->room, division->left);
        for (unsigned sum = MAX(first_gap, offer->least); sum <= most; sum++) {
            if (can_give(division, place + 1, sum - offer->least))
                base = sum - offer->least;
            if (reach[sum] == UNREACHABLE && sum - base <= offer->room)
                reach[sum] = (int16_t)place;
        }
        while (first_gap <= most && reach[first_gap] != UNREACHABLE)
            first_gap++;
    }
}

/* Takes all it can from each offer until at most `rest` is left. Returns the next place. */
static unsigned fill(struct division *division, unsigned rest)
{
    unsigned place = 0;
    for (; division->left > rest; place++) {
        const struct slot_offer *offer = offer_at(division, place);
        unsigned slots = MIN(offer->room, division->left);
        while (slots >= offer->least && !can_give(division, place + 1, division->left - slots))
            slots--;
        if (slots >= offer->least)
            take(division, division->order[place], slots);
    }
    return place;
}

static bool can_give_between(const struct division *division, unsigned from_place, unsigned low,
                             unsigned high)
{
    for (unsigned sum = low; sum <= high; sum++)
        if (can_give(division, from_place, sum))
            return true;
    return false;
}

static void spread(struct division *division)
{
    unsigned spare = 0; /* what the GPUs that take part have beyond their `least` */
    for (unsigned place = 0; place < division->usable; place++) {
        const struct slot_offer *offer = offer_at(division, place);
        if (offer->least > division->left)
            continue;
        unsigned rest = division->left - offer->least;
        unsigned more_spare = spare + offer->room - offer->least;
        if (can_give_between(division, place + 1, rest - MIN(rest, more_spare), rest)) {
            take(division, division->order[place], offer->least);
            spare = more_spare;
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

/* Lets one more GPU improve fits[1..wanted]. It extends the tightest fit in the window of sums
 * from sum - room to sum - least; `window` holds those that may yet be it, tightest first. */
static void improve_fits(struct fit *fits, unsigned wanted, unsigned gpu,
                         const struct slot_offer *offer)
{
    uint16_t window[TIGHT_FIT_MAX];
    unsigned front = 0;
    unsigned back = 0;
    unsigned lowest = wanted;
    for (unsigned sum = wanted; sum >= offer->least; sum--) {
        while (lowest > sum - MIN(sum, offer->room)) {
            lowest--;
            while (back > front && !fit_tighter(&fits[window[back - 1]], &fits[lowest]))
                back--;
            window[back++] = (uint16_t)lowest;
        }
        while (front < back && window[front] > sum - offer->least)
            front++;
        if (front == back)
            continue;
        struct fit fit = fits[window[front]];
        fit.gpus++;
        fit.room += offer->room;
        gpu_set_add(&fit.members, gpu);
        if (fit_tighter(&fit, &fits[sum]))
            fits[sum] = fit;
    }
}

static struct gpu_set tightest_fit(const struct division *division, unsigned from_place)
{
    struct fit fits[TIGHT_FIT_MAX + 1];
    fits[0] = (struct fit){0};
    for (unsigned sum = 1; sum <= division->left; sum++)
        fits[sum] = (struct fit){.gpus = GPU_MAX + 1};
    for (unsigned place = from_place; place < division->usable; place++)
        improve_fits(fits, division->left, division->order[place], offer_at(division, place));
    return fits[division->left].members;
}

static unsigned fullest(const struct slot_offer *offers, struct gpu_set among)
{
    unsigned found = gpu_set_next(among, 0);
    FOR_EACH_GPU(gpu, among)
        if (offers[gpu].room < offers[found].room)
            found = gpu;
    return found;
}

static void pack(struct division *division)
{
    const struct slot_offer *offers = division->offers;
    struct gpu_set members = tightest_fit(division, fill(division, TIGHT_FIT_MAX));
    FOR_EACH_GPU(gpu, members)
        take(division, gpu, offers[gpu].least);
    while (division->left > 0) {
        unsigned gpu = fullest(offers, members);
        take(division, gpu, MIN(offers[gpu].room - offers[gpu].least, division->left));
        gpu_set_remove(&members, gpu);
    }
}

bool place_slots(const struct slot_offer *offers, size_t count, unsigned wanted,
                 enum slot_policy policy, unsigned *taken)
{
    struct division division; /* too large to clear on every request */
    division.offers = offers;
    division.taken = taken;
    division.left = wanted;
    for (size_t gpu = 0; gpu < count; gpu++)
        taken[gpu] = 0;
    if (line_up(&division, count) < wanted)
        return false;
    find_reach(&division);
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
