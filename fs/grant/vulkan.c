/* Keeping Vulkan programs off the GPUs of others. */
#include "gpu_variables.h"
#include "grant.h"

/* Vulkan has no driver for AMD's CDNA chips, and its programs prefer a card to integrated graphics.
 */
static bool attracts_vulkan(const struct device *device)
{
    static const char *const cdna[] = {"gfx908", "gfx90a", "gfx94", "gfx95"};
    for (size_t i = 0; i < COUNT_OF(cdna); i++)
        if (has_prefix(device->arch, cdna[i]))
            return false;
    return !device->integrated;
}

/* A site that sets one of the variables has its own plan, which the other would spoil. */
bool must_avoid_vulkan(const struct access *access, const struct gpu_set *openable)
{
    for (size_t i = 0; i < COUNT_OF(gpu_variables); i++)
        if (gpu_variables[i].condition == SET_AGAINST_VULKAN &&
            first_site_variable(access, gpu_variables[i].name))
            return false;
    /* Ollama has no other way to Intel's cards. */
    FOR_EACH_GPU(number, access->gpus) {
        const struct device *own = &access->host->gpus[number]->device;
        if (own->vendor == VENDOR_INTEL && own->runtime_index >= 0 && attracts_vulkan(own))
            return false;
    }
    FOR_EACH_GPU(number, gpu_set_minus(openable ? *openable : access->host->known, access->gpus)) {
        const struct gpu *other = access->host->gpus[number];
        if (gpu_is_present(other) && attracts_vulkan(&other->device))
            return true;
    }
    return access->host->inventory->simulated && !openable;
}

void print_vulkan_for_shell(FILE *out)
{
    (void)fputs("test -n \"$(printenv", out);
    for (size_t i = 0; i < COUNT_OF(gpu_variables); i++)
        if (gpu_variables[i].condition == SET_AGAINST_VULKAN)
            (void)fprintf(out, " %s", gpu_variables[i].name);
    (void)fputs(")\" || export", out);
    for (size_t i = 0; i < COUNT_OF(gpu_variables); i++)
        if (gpu_variables[i].condition == SET_AGAINST_VULKAN)
            (void)fprintf(out, " %s=%s", gpu_variables[i].name, gpu_variables[i].text);
    (void)fputc('\n', out);
}
