/* Cards that are split into several compute devices. */
#include "amd.h"

#include <ctype.h>

enum { MODE_SIZE = 12 };

/* Reads "CPX" as "-cpx". It becomes part of a file name, so any other shape reads as nothing. */
static void read_mode(struct shortage *shortage, const struct candidate *gpu, const char *name,
                      char suffix[MODE_SIZE])
{
    char *mode = suffix + 1;
    sysfs_read_line(shortage, PCI_FILE(gpu->pci.name, name), mode, MODE_SIZE - 1);
    bool valid = *mode && strcasecmp(mode, "unknown") != 0;
    for (char *c = mode; *c; c++) {
        valid = valid && isalnum((unsigned char)*c);
        *c = (char)tolower((unsigned char)*c);
    }
    suffix[0] = valid ? '-' : '\0';
}

static bool has_sibling(const struct candidate *gpu, const struct candidate *gpus, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (&gpus[i] != gpu && gpus[i].pci.address == gpu->pci.address)
            return true;
    return false;
}

static void describe_split(struct shortage *shortage, struct candidate *gpu, bool shares_card)
{
    char compute[MODE_SIZE], memory[MODE_SIZE];
    read_mode(shortage, gpu, "current_compute_partition", compute);
    bool whole_mode = !*compute || strcmp(compute, "-spx") == 0;
    if (whole_mode && !shares_card && gpu->device.partition == 0) {
        gpu->device.partition = -1;
        return;
    }
    read_mode(shortage, gpu, "current_memory_partition", memory);
    (void)snprintf(gpu->split, sizeof(gpu->split), "%s%s", compute, memory);
    /* Most kernels give all partitions one UUID, and a lone partition cannot show otherwise. */
    if (!shares_card)
        gpu->device.uuid[0] = '\0';
}

/* 0 for CPX, where it depends on the chip. */
static unsigned parts_of_mode(const char *split)
{
    static const char *const modes[] = {[2] = "-dpx", [3] = "-tpx", [4] = "-qpx"};
    for (unsigned parts = 0; parts < COUNT_OF(modes); parts++)
        if (modes[parts] && has_prefix(split, modes[parts]))
            return parts;
    return 0;
}

/* KFD may lack some of a card's partitions, so cards of the same kind are consulted too. */
static unsigned count_parts(const struct candidate *gpu, const struct candidate *gpus, size_t count)
{
    unsigned parts = parts_of_mode(gpu->split);
    for (size_t i = 0; i < count; i++)
        if (gpus[i].pci.device == gpu->pci.device && strcmp(gpus[i].split, gpu->split) == 0)
            parts = MAX(parts, (unsigned)(gpus[i].device.partition + 1));
    return parts;
}

void amd_partitions_describe(struct shortage *shortage, struct candidate *gpus, size_t count)
{
    for (size_t i = 0; i < count; i++)
        describe_split(shortage, &gpus[i], has_sibling(&gpus[i], gpus, count));
    for (size_t i = 0; i < count; i++)
        if (gpus[i].device.partition >= 0)
            gpus[i].device.card_whole = count_parts(&gpus[i], gpus, count);
}
