/* libdrm's amdgpu.ids, which unlike pci.ids tells apart the products that share a device id. */
#include "amd.h"

#define AMDGPU_IDS "/usr/share/libdrm/amdgpu.ids"

static bool take_column(const char **cursor, uint64_t wanted)
{
    uint64_t number;
    if (!cursor_take_digits(cursor, 16, &number) || number != wanted || **cursor != ',')
        return false;
    *cursor += 1 + strspn(*cursor + 1, BLANKS);
    return true;
}

const char *amdgpu_ids_match(const char *line, unsigned device, int revision)
{
    bool matches =
        revision >= 0 && take_column(&line, device) && take_column(&line, (unsigned)revision);
    return matches ? line : NULL;
}

static void name_from(struct shortage *shortage, const char *path, struct candidate *gpus,
                      size_t count)
{
    AUTO_FCLOSE FILE *ids = sysfs_open(shortage, path);
    for (char line[256]; ids && fgets(line, sizeof(line), ids);)
        for (struct candidate *gpu = gpus; gpu < gpus + count; gpu++)
            if (!*gpu->device.model)
                copy_first_line(gpu->device.model, sizeof(gpu->device.model),
                                amdgpu_ids_match(line, gpu->pci.device, gpu->pci.revision));
}

void amd_models_assign(struct shortage *shortage, struct candidate *gpus, size_t count)
{
    name_from(shortage, AMDGPU_IDS, gpus, count);
}

/* AMD's driver packages and ROCm bring lists that are newer than a distribution's. */
void amd_name_new_chip(struct shortage *shortage, struct candidate *gpu)
{
    static const char *const paths[] = {
        "/opt/amdgpu/share/libdrm/amdgpu.ids",
        "/opt/rocm/lib/rocm_sysdeps/share/libdrm/amdgpu.ids",
        "/opt/rocm/share/libdrm/amdgpu.ids",
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        name_from(shortage, paths[i], gpu, 1);
}
