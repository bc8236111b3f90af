#include "nvidia_card.h"

#include "memo.h"

static void read_information(struct sysfs *sysfs, const char *name, struct nvidia_card *card)
{
    char folder[SYSFS_PATH_SIZE], text[SYSFS_FILE_SIZE];
    (void)snprintf(folder, sizeof(folder), NVIDIA_GPUS "/%s", name);
    card->error = sysfs_read(sysfs, folder, "information", text, sizeof(text));
    card->information = nvidia_information_parse(text);
}

static bool is_another_card(const struct nvidia_card *card, const struct pci_function *pci)
{
    const char *told = card->information.uuid, *known = card->facts.uuid;
    return card->pci_device != pci->device || (*told && *known && strcmp(told, known) != 0);
}

struct nvidia_card nvidia_card_learn(struct sysfs *sysfs, const struct pci_function *pci,
                                     const char *name)
{
    struct nvidia_card card = {0};
    bool was_seen = memo_get(MEMO_NVIDIA_CARD, name, &card, sizeof(card));
    bool asleep = pci_is_asleep(sysfs, name);
    /* The driver may wake the card to print it, but nothing else tells the minor. */
    if (!asleep || !was_seen || card.error || card.pci_device != pci->device)
        read_information(sysfs, name, &card);
    if (sysfs->shortage)
        return card;
    if (is_another_card(&card, pci))
        card = (struct nvidia_card){
            .pci_device = pci->device, .error = card.error, .information = card.information};

    bool can_ask = !card.information.excluded && card.information.minor >= 0 && nvml_load();
    if (can_ask && !asleep && nvml_facts_query(name, &card.facts))
        card.has_facts = true;
    memo_await_waking(name, can_ask && asleep && !card.has_facts);
    sysfs_note_error(sysfs, memo_put(MEMO_NVIDIA_CARD, name, &card, sizeof(card)));
    return card;
}
