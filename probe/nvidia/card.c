/* What is known of a card: from /proc, from NVML, and from before it fell asleep. */
#include "nvidia.h"
#include "probe/backend/card_cache.h"

static void read_information(struct shortage *shortage, const char *pci, struct nvidia_card *card)
{
    char text[SYSFS_FILE_SIZE];
    int length = sysfs_read(shortage, PATH(NVIDIA_GPUS "/%s/information", pci), text, sizeof(text));
    card->error = MIN(length, 0);
    card->information = nvidia_information_parse(text);
}

/* Whether the cached facts are those of another card that had this address. */
static bool was_replaced(const struct nvidia_card *card, const struct pci_function *pci)
{
    const char *now = card->information.uuid, *before = card->facts.uuid;
    return card->pci_device != pci->device || (*now && *before && strcmp(now, before) != 0);
}

struct nvidia_card nvidia_card_read(struct shortage *shortage, const struct pci_function *pci)
{
    static struct card_cache cache = {.value_size = sizeof(struct nvidia_card)};
    struct nvidia_card card = {0};
    bool was_seen = card_cache_get(&cache, pci->name, &card);
    bool asleep = pci_is_asleep(shortage, pci->name);
    /* The driver may wake the card to print it, but nothing else tells the minor. */
    if (!asleep || !was_seen || card.error || card.pci_device != pci->device)
        read_information(shortage, pci->name, &card);
    if (shortage->error)
        return card;
    if (was_replaced(&card, pci))
        card = (struct nvidia_card){
            .pci_device = pci->device, .error = card.error, .information = card.information};

    bool can_ask = !card.information.excluded && card.information.minor >= 0 && nvml_load();
    if (card_is_left_alone(pci->name))
        nvml_let_go();
    else if (can_ask && (!asleep || card.health.state == HEALTH_FAILED))
        card.has_facts |= nvml_facts_query(pci->name, &card.facts, &card.health);
    card_await_waking(pci->name, can_ask && asleep && !card.has_facts);
    card_cache_put(shortage, &cache, pci->name, &card);
    return card;
}
