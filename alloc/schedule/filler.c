/* Making room by stopping filler: as few as will do, and of those the youngest. */
#include "alloc/model/model.h"
#include "array.h"
#include "pass.h"

struct victims {
    size_t count;
    struct session **sessions;
    struct slot_map free; /* once they are gone */
};

static int oldest_first(const void *left, const void *right)
{
    const struct session *a = *(struct session *const *)left, *b = *(struct session *const *)right;
    int order = COMPARE(session_held_since(a), session_held_since(b));
    return order ? order : COMPARE(a->key, b->key);
}

static int smallest_first(const void *left, const void *right)
{
    const struct session *a = *(struct session *const *)left, *b = *(struct session *const *)right;
    return a->claim_count != b->claim_count ? COMPARE(a->claim_count, b->claim_count)
                                            : oldest_first(left, right);
}

/* Spares each in turn that the bid can do without. */
static int spare(struct pass *pass, const struct bid *bid, struct victims *victims,
                 int (*order)(const void *, const void *))
{
    size_t kept = 0;
    struct offer unused;
    if (victims->count > 1)
        qsort(victims->sessions, victims->count, sizeof(void *), order);
    for (size_t i = 0; i < victims->count; i++) {
        slot_map_add(&victims->free, victims->sessions[i], -1);
        int fits = find_offer(pass, bid, &victims->free, &unused);
        if (fits < 0)
            return fits;
        if (!fits) {
            slot_map_add(&victims->free, victims->sessions[i], 1);
            victims->sessions[kept++] = victims->sessions[i];
        }
    }
    victims->count = kept;
    return 0;
}

/* One that outlasts SIGKILL is not waited for. */
static int start_counting(struct pass *pass)
{
    if (!(pass->coming_free = malloc(sizeof(*pass->coming_free))))
        return -ENOMEM;
    *pass->coming_free = pass->free;
    FOR_EACH_HOLDER_IN(holder, pass->host, NULL) {
        if (!session_is_filler(holder))
            continue;
        /* The memory that filler uses beyond its share goes with it. */
        const struct claim *first = holder->claims;
        pass->coming_free->last_serial = MIN(
            pass->coming_free->last_serial, pass->host->gpus[first->gpu]->serials[first->slot] - 1);
        if (session_is_going(holder) && holder->kill_at > pass->now.boot - SECOND &&
            !pass->is_arrival)
            slot_map_add(pass->coming_free, holder, 1);
    }
    return 0;
}

/* The slots that it will get are from now on no other request's, free or not. */
static int count_on(struct pass *pass, const struct bid *bid, const struct victims *victims)
{
    struct offer offer;
    int error = find_offer(pass, bid, &victims->free, &offer);
    if (error <= 0)
        return error;
    for (size_t i = 0; i < victims->count; i++)
        if (pass_stop(pass, victims->sessions[i], END_PREEMPTED) < 0)
            return -ENOMEM;
    *pass->coming_free = victims->free;
    FOR_EACH_GPU(number, slot_map_gpus(&offer.chosen, pass->host->offered)) {
        pass->coming_free->slots[number] -= offer.chosen.slots[number];
        pass->free.slots[number] -= MIN(pass->free.slots[number], offer.chosen.slots[number]);
        gpu_set_add(&pass->calendar->clearing, number);
    }
    pass->open = slot_map_gpus(&pass->free, pass->open);
    pass->calendar->queue_due =
        MIN(pass->calendar->queue_due, pass->now.boot + pass->host->config->grace + 2 * SECOND);
    return 1;
}

int make_room(struct pass *pass, const struct bid *bid, bool at_once)
{
    const struct host *host = pass->host;
    if (host->filler_count == 0 || session_tier(bid->session) > TIER_NORMAL)
        return 0;
    AUTO_FREE struct session **lists = malloc(2 * host->filler_count * sizeof(void *));
    if (!lists || (!pass->coming_free && start_counting(pass) < 0))
        return -ENOMEM;
    struct victims youngest = {0, lists, *pass->coming_free};
    FOR_EACH_HOLDER_IN(holder, host, NULL) {
        bool takes_time = session_takes_time_to_stop(holder);
        if (session_is_filler(holder) && !session_is_going(holder) && !(at_once && takes_time) &&
            !pass_has_changed(pass, holder)) {
            youngest.sessions[youngest.count++] = holder;
            slot_map_add(&youngest.free, holder, 1);
        }
    }
    struct offer unused;
    int result = find_offer(pass, bid, &youngest.free, &unused);
    if (result <= 0)
        return result;
    struct victims fewest = {youngest.count, lists + host->filler_count, youngest.free};
    memcpy(fewest.sessions, youngest.sessions, youngest.count * sizeof(void *));
    if (spare(pass, bid, &youngest, oldest_first) < 0 ||
        spare(pass, bid, &fewest, smallest_first) < 0)
        return -ENOMEM;
    return count_on(pass, bid, fewest.count < youngest.count ? &fewest : &youngest);
}
