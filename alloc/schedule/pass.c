#include "pass.h"

#include "alloc/model/model.h"
#include "array.h"

/* Either takes about a millisecond. */
enum { CHANGES_PER_PASS = 32, REVIEWS_PER_PASS = 256 };

void pass_start(struct pass *pass, const struct host_view *view, struct moment now,
                struct decisions *decisions)
{
    const struct host *host = view->host;
    *pass = (struct pass){
        .host = host,
        .cannot_write = view->cannot_write,
        .now = now,
        .decisions = decisions,
        .calendar = decisions->calendar,
        .free = free_slots(host),
        .last_serial = host->last_serial,
    };
    FOR_EACH_GPU(number, gpu_set_minus(host->offered, host->busy))
        if (pass->free.slots[number] > 0)
            gpu_set_add(&pass->open, number);
}

bool pass_is_full(const struct pass *pass)
{
    return pass->decisions->change_count >= CHANGES_PER_PASS || pass->reviews >= REVIEWS_PER_PASS;
}

int pass_decide(struct pass *pass, struct change change)
{
    struct change *added = APPEND(pass->decisions->changes, pass->decisions->change_count);
    if (added)
        *added = change;
    else
        free(change.claims_to_free);
    return added ? 0 : -ENOMEM;
}

static struct spending *spending_of(const struct pass *pass, const struct account *account)
{
    for (size_t i = 0; i < pass->spender_count; i++)
        if (pass->spenders[i].account == account)
            return &pass->spenders[i];
    return NULL;
}

uint64_t pass_budget(const struct pass *pass, const struct account *account)
{
    const struct spending *spent = spending_of(pass, account);
    return rules_budget(pass->host->config, account->uid,
                        account->used + (spent ? spent->cost : 0));
}

bool pass_fits(const struct pass *pass, const struct demand *demand, struct gpu_set gpus,
               uint64_t budget, struct slot_map *chosen)
{
    gpus = gpu_set_minus(gpu_set_and(gpus, pass->open), pass->calendar->booked);
    return !gpu_set_empty(gpus) &&
           fit_choose(pass->host, demand, gpus, &pass->free, budget, chosen);
}

/* Takes the lowest slots of the GPU that are free and that this pass has not given away. */
static void claim_slots(struct pass *pass, const struct gpu *gpu, unsigned count,
                        struct session *next)
{
    unsigned given_away = gpu->slot_count - gpu->used - pass->free.slots[gpu->number];
    for (unsigned slot = 0, free_seen = 0; free_seen < given_away + count; slot++)
        if (!gpu->holders[slot] && free_seen++ >= given_away)
            next->claims[next->claim_count++] = gpu_make_claim(gpu, slot, pass->now);
    pass->last_serial += count;
    pass->free.slots[gpu->number] -= count;
    if (pass->free.slots[gpu->number] == 0)
        gpu_set_remove(&pass->open, gpu->number);
    gpu_set_add(&pass->decisions->gpus_to_scan, gpu->number);
}

int pass_grant(struct pass *pass, struct session *session, const struct slot_map *chosen)
{
    struct spending *spent = spending_of(pass, session->account);
    struct change change = change_of(session, CHANGE_GRANTED);
    size_t count = 0;
    FOR_EACH_GPU(number, pass->open)
        count += chosen->slots[number];
    if ((!spent && !(spent = APPEND(pass->spenders, pass->spender_count))) ||
        change_copy_claims(&change, count) < 0)
        return -ENOMEM;
    FOR_EACH_GPU(number, pass->open)
        if (chosen->slots[number] > 0)
            claim_slots(pass, pass->host->gpus[number], chosen->slots[number], &change.next);
    spent->account = session->account;
    for (size_t i = 0; i < count; i++)
        spent->cost += change.next.claims[i].weight;
    change_grant(&change, pass->host->config, pass->now);
    return pass_decide(pass, change);
}
