/* divide_compute: which compute units of an AMD GPU belong to which slot.
 *
 * ROCr passes HSA_CU_MASK to the kernel for each queue. It silently drops a mask that parts the two
 * units of a workgroup processor, and the kernel deals a mask's bits out to the GPU's chiplets in
 * turn, each of which must get some. So slots get whole groups of units. */
#include "grant.h"

/* 0 for a GPU that is not to be divided, or that ROCr does not drive. */
static unsigned group_count(const struct gpu *gpu)
{
    const struct device *device = &gpu->device;
    bool is_divided = gpu->divides_compute && device->compute_group && device->runtime_index >= 0;
    return is_divided ? device->compute_units / device->compute_group : 0;
}

unsigned compute_exceeded_limit(const struct gpu *gpu)
{
    unsigned most = group_count(gpu);
    return !gpu->masked && gpu->configured_slots > most ? most : 0;
}

int compute_check(const struct host *host, const struct config *config, struct refusal *why)
{
    FOR_EACH_GPU(number, host->known) {
        struct gpu gpu = *host->gpus[number];
        rules_apply(config, &gpu);
        unsigned most = compute_exceeded_limit(&gpu);
        if (gpu_is_present(&gpu) && most)
            return REFUSE(why, EINVAL,
                          "divide_compute: the %u compute units of GPU %u make at most %u slots, "
                          "not %u; lower its slots, or set divide_compute = false under [gpu %u]",
                          gpu.device.compute_units, number, most, gpu.configured_slots, number);
    }
    return 0;
}

static unsigned first_unit(const struct gpu *gpu, unsigned slot)
{
    return slot == gpu->slot_count
               ? gpu->device.compute_units
               : slot * group_count(gpu) / gpu->slot_count * gpu->device.compute_group;
}

static bool needs_mask(const struct access *access, const struct gpu *gpu)
{
    return access_slots(access, gpu) < gpu->slot_count && gpu->slot_count <= group_count(gpu);
}

static void print_units(const struct session *session, const struct gpu *gpu, FILE *out)
{
    const char *separator = "";
    for (size_t i = 0; i < session->claim_count; i++) {
        const struct claim *first = &session->claims[i];
        if (first->gpu != gpu->number)
            continue;
        unsigned end = first->slot + 1U;
        for (; i + 1 < session->claim_count && session->claims[i + 1].gpu == gpu->number &&
               session->claims[i + 1].slot == end;
             i++)
            end++;
        (void)fprintf(out, "%s%u-%u", separator, first_unit(gpu, first->slot),
                      first_unit(gpu, end) - 1);
        separator = ",";
    }
}

void compute_print_mask(const struct access *access, const int indices[GPU_MAX], const char *prefix,
                        const char *name, bool for_shell, FILE *out)
{
    struct gpu_set masked = {0};
    FOR_EACH_GPU(number, access->gpus)
        if (needs_mask(access, access->host->gpus[number]))
            gpu_set_add(&masked, number);
    if (gpu_set_empty(masked))
        return;
    const char *quote = for_shell && gpu_set_count(masked) > 1 ? "'" : "", *separator = "";
    (void)fprintf(out, "%s%s=%s", prefix, name, quote);
    FOR_EACH_GPU(number, masked) {
        (void)fprintf(out, "%s%d:", separator, indices[number]);
        print_units(access->session, access->host->gpus[number], out);
        separator = ";";
    }
    (void)fprintf(out, "%s\n", quote);
}
