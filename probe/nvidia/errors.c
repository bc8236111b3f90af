/* What NVML's results say about a card. */
#include "nvidia.h"

static const struct meaning {
    int result;
    bool is_fatal; /* when it comes from a card */
    const char *words;
} meanings[] = {
    {NVML_NO_PERMISSION, false, "no permission"},
    {NVML_NOT_FOUND, true, "the driver could not start it"},
    {NVML_NO_POWER, true, "its power cables are not attached"},
    {NVML_NO_DRIVER, false, "the driver is not loaded"},
    {NVML_TIMEOUT, false, "the card does not answer in time"},
    {NVML_CORRUPTED_INFOROM, false, "its infoROM is corrupted"},
    {NVML_NO_INTERRUPTS, true, "its interrupts do not work"},
    {NVML_GPU_IS_LOST, true, "it is lost, and may have fallen off the bus"},
    {NVML_RESET_REQUIRED, true, "it needs a reset"},
    {NVML_BLOCKED, false, "the system blocks its nodes"},
    {NVML_VERSION_MISMATCH, false, "driver and library version mismatch"},
    {NVML_GPU_NOT_FOUND, true, "the driver could not start it"},
    {NVML_UNKNOWN_ERROR, true, "the driver has an internal error"},
};

static struct meaning meaning_of(int result)
{
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (meanings[i].result == result)
            return meanings[i];
    return (struct meaning){result, false, "no cause is known"};
}

struct health nvml_judge_start(int result)
{
    if (result == NVML_NO_LIBRARY)
        return (struct health){0};
    return health_because(HEALTH_UNKNOWN, "NVML failed to start: %s (error %d)",
                          meaning_of(result).words, result);
}

struct health nvml_judge_card(int result)
{
    struct meaning meaning = meaning_of(result);
    if (result == NVML_OK)
        return HEALTHY;
    if (meaning.is_fatal)
        return health_because(HEALTH_FAILED, "%s (NVML error %d)", meaning.words, result);
    return health_because(HEALTH_UNKNOWN, "NVML failed: %s (error %d)", meaning.words, result);
}

void nvml_judge_call(int result, struct health *health)
{
    /* Not every card and driver has every answer, and some are for root alone. */
    if (result == NVML_OK || result == NVML_NOT_SUPPORTED || result == NVML_NO_FUNCTION ||
        result == NVML_NO_PERMISSION || result == NVML_INVALID_ARGUMENT || result == NVML_TOO_SMALL)
        return;
    if (health->state != HEALTH_FAILED)
        *health = nvml_judge_card(result);
}
