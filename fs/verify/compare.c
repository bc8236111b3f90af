/* What a runtime saw, beside what was granted. */
#include "fs/util/text.h"
#include "verify.h"

static const char *format_address(const struct seen_device *seen, unsigned function,
                                  char text[PCI_ADDRESS_SIZE])
{
    (void)snprintf(text, PCI_ADDRESS_SIZE, "%04x:%02x:%02x.%x", seen->domain, seen->bus, seen->slot,
                   function);
    return text;
}

/* KFD puts a partition's number into the function bits of its card's address. It does not on every
 * host, so its own id for the device is the better witness. A MIG instance has only its UUID. */
static bool is_same_device(const struct seen_device *seen, const struct device *device)
{
    char address[PCI_ADDRESS_SIZE];
    unsigned function = (unsigned)(device->pci[strlen(device->pci) - 1] - '0');
    if (strcmp(format_address(seen, function, address), device->pci) != 0)
        return false;
    if (*device->uuid && strcasecmp(device->uuid + strlen("GPU-"), seen->uuid) != 0)
        return false;
    bool has_kfd_ids = seen->kfd_gpu_id && device->kfd_gpu_id;
    if (has_kfd_ids && seen->kfd_gpu_id != device->kfd_gpu_id)
        return false;
    unsigned partition = device->vendor == VENDOR_AMD ? (unsigned)MAX(device->partition, 0) : 0;
    return seen->function == (function | partition) || (has_kfd_ids && seen->function == function);
}

bool sighting_is_exactly(const struct sighting *sighting, const struct host *host,
                         struct gpu_set gpus)
{
    if (sighting->kind != SIGHTING_LISTED)
        return gpu_set_empty(gpus) &&
               (sighting->kind == SIGHTING_NO_START || sighting->kind == SIGHTING_ABSENT);
    struct gpu_set unseen = gpus;
    for (size_t i = 0; i < sighting->count; i++)
        FOR_EACH_GPU(number, gpus)
            if (is_same_device(&sighting->devices[i], &host->gpus[number]->device))
                gpu_set_remove(&unseen, number);
    return gpu_set_empty(unseen) && sighting->count == gpu_set_count(gpus);
}

/* Of NVIDIA's long UUIDs, the first group tells a host's GPUs apart. */
int brief_length(const char *uuid)
{
    size_t start = MIN(strcspn(uuid, ",\n"), strlen("GPU-"));
    return (int)(start + strcspn(uuid + start, "-,\n"));
}

static void print_word(const char *word, int length, FILE *out)
{
    char safe[256];
    if (*word)
        (void)fprintf(out, " %.*s", length, ESCAPED(word, safe));
}

void print_sighting(const struct sighting *sighting, FILE *out)
{
    char text[4 * sizeof(sighting->trouble)];
    if (sighting->kind != SIGHTING_LISTED) {
        (void)fprintf(out, "nothing: %s", ESCAPED(sighting->trouble, text));
        return;
    }
    if (sighting->count == 0)
        (void)fputs("nothing", out);
    if (sighting->count > 1)
        (void)fprintf(out, "%zu: ", sighting->count);
    for (size_t i = 0; i < sighting->count; i++) {
        const struct seen_device *seen = &sighting->devices[i];
        (void)fprintf(out, "%s%s", i ? ", " : "", format_address(seen, seen->function, text));
        print_word(seen->uuid, brief_length(seen->uuid), out);
        print_word(seen->target, INT_MAX, out);
    }
}

void print_granted(const struct host *host, struct gpu_set gpus, FILE *out)
{
    FOR_EACH_GPU(number, gpus) {
        const struct device *device = &host->gpus[number]->device;
        (void)fprintf(out, "%s%s", number == gpu_set_next(gpus, 0) ? "" : ",", device->pci);
        if (device->partition >= 0)
            (void)fprintf(out, "/%d", device->partition);
    }
}
