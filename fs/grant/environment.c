#include "environment.h"

#include "site_environment.h"

#include <inttypes.h>

/* One vendor's part of a grant. */
struct selection {
    bool is_on_host;
    size_t count;
    const struct gpu *gpus[GPU_MAX];
    int indices[GPU_MAX]; /* as the runtime numbers them */
};

struct printer {
    const struct access *access;
    const char *prefix;
    FILE *out;
};

PRINTF_LIKE(2, 3) static void print(const struct printer *printer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)fputs(printer->prefix, printer->out);
    (void)vfprintf(printer->out, format, arguments);
    (void)fputc('\n', printer->out);
    va_end(arguments);
}

static int runtime_index(const struct access *access, enum vantage vantage,
                         const struct device *device)
{
    if (vantage == FROM_ROOT || (vantage == FROM_HOST && !access->is_fenced))
        return device->runtime_index;
    int index = 0;
    FOR_EACH_GPU(number, vantage == FROM_HOST ? access->openable : access->gpus) {
        const struct device *other = &alloc_gpu(access->daemon->alloc, number)->device;
        index += other->vendor == device->vendor && other->runtime_index >= 0 &&
                 other->runtime_index < device->runtime_index;
    }
    return index;
}

static void select_vendor(const struct access *access, enum vantage vantage, enum vendor vendor,
                          struct selection *selection)
{
    const struct daemon *daemon = access->daemon;
    /* A simulated session must hide whatever real GPUs there are. */
    selection->is_on_host = daemon->inventory->simulated;
    for (size_t i = 0; i < daemon->inventory->count; i++)
        selection->is_on_host |= daemon->inventory->devices[i].vendor == vendor;
    selection->count = 0;
    FOR_EACH_GPU(number, access->gpus) {
        const struct gpu *gpu = alloc_gpu(daemon->alloc, number);
        if (gpu->device.vendor != vendor || gpu->device.runtime_index < 0)
            continue;
        selection->indices[selection->count] = runtime_index(access, vantage, &gpu->device);
        selection->gpus[selection->count++] = gpu;
    }
}

enum naming { BY_UUID, BY_INDEX, BY_POSITION };

static void print_list(const struct printer *printer, const char *name,
                       const struct selection *selection, enum naming naming, const char *none)
{
    for (size_t i = 0; i < selection->count && naming == BY_UUID; i++)
        if (!*selection->gpus[i]->device.uuid)
            naming = BY_INDEX;
    (void)fprintf(printer->out, "%s%s=%s", printer->prefix, name, selection->count ? "" : none);
    for (size_t i = 0; i < selection->count; i++) {
        (void)fputs(i ? "," : "", printer->out);
        if (naming == BY_UUID)
            (void)fputs(selection->gpus[i]->device.uuid, printer->out);
        else
            (void)fprintf(printer->out, "%d", naming == BY_INDEX ? selection->indices[i] : (int)i);
    }
    (void)fputc('\n', printer->out);
}

static const char *target_of(const struct gpu *gpu)
{
    return *gpu->hsa_override ? gpu->hsa_override : gpu->device.gfx_version;
}

static bool host_has_override(const struct alloc *alloc)
{
    FOR_EACH_GPU(number, alloc_listed_gpus(alloc))
        if (*alloc_gpu(alloc, number)->hsa_override)
            return true;
    return false;
}

/* The plain variable changes every GPU, and an empty one stops ROCm. So where the targets differ,
 * or another session's value may be inherited, each GPU is pinned by its node number. */
static void print_overrides(const struct printer *printer, const struct selection *amd)
{
    const struct daemon *daemon = printer->access->daemon;
    bool any_override = false, one_target = true;
    for (size_t i = 0; i < amd->count; i++) {
        any_override |= *amd->gpus[i]->hsa_override != '\0';
        one_target &= strcmp(target_of(amd->gpus[i]), target_of(amd->gpus[0])) == 0;
    }
    if (any_override && one_target) {
        print(printer, "HSA_OVERRIDE_GFX_VERSION=%s", target_of(amd->gpus[0]));
        return;
    }
    bool must_pin = amd->count > 0 && host_has_override(daemon->alloc);
    for (size_t i = 0; must_pin && i < amd->count; i++)
        if (*target_of(amd->gpus[i]))
            print(printer, "HSA_OVERRIDE_GFX_VERSION_%u=%s",
                  daemon->inventory->kfd_cpu_nodes + (unsigned)amd->indices[i],
                  target_of(amd->gpus[i]));
}

/* HIP and OpenCL filter again what ROCr has left, so theirs count from 0. */
static void print_amd(const struct printer *printer, const struct selection *amd)
{
    print_list(printer, "ROCR_VISIBLE_DEVICES", amd, BY_UUID, "-1");
    print_list(printer, "HIP_VISIBLE_DEVICES", amd, BY_POSITION, "-1");
    print_list(printer, "GPU_DEVICE_ORDINAL", amd, BY_POSITION, "-1");
    print_overrides(printer, amd);
}

static void print_nvidia(const struct printer *printer, const struct selection *nvidia)
{
    bool by_index = printer->access->daemon->config->nvidia_indices;
    /* A MIG instance has no index of its own. */
    for (size_t i = 0; i < nvidia->count; i++)
        by_index &= nvidia->gpus[i]->device.partition < 0;
    print_list(printer, "CUDA_VISIBLE_DEVICES", nvidia, by_index ? BY_INDEX : BY_UUID, "-1");
    print(printer, "CUDA_DEVICE_ORDER=PCI_BUS_ID");
}

/* An empty mask would mean every device; one that is out of range leaves none. */
static void print_intel(const struct printer *printer, const struct selection *intel)
{
    print_list(printer, "ZE_AFFINITY_MASK", intel, BY_INDEX, "9999");
    print(printer, "ZE_ENABLE_PCI_ID_DEVICE_ORDER=1");
    print(printer, "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE");
}

static void print_visibility(const struct printer *printer, enum vantage vantage)
{
    struct selection amd, other;
    select_vendor(printer->access, vantage, VENDOR_AMD, &amd);
    if (amd.is_on_host)
        print_amd(printer, &amd);
    select_vendor(printer->access, vantage, VENDOR_NVIDIA, &other);
    if (other.is_on_host) {
        print_nvidia(printer, &other);
        /* NVIDIA's container toolkit reads this one, and it runs on the host. */
        select_vendor(printer->access, FROM_ROOT, VENDOR_NVIDIA, &other);
        print_list(printer, "NVIDIA_VISIBLE_DEVICES", &other, BY_UUID, "void");
    } else if (amd.is_on_host) {
        print_list(printer, "CUDA_VISIBLE_DEVICES", &amd, BY_POSITION, "-1");
    }
    select_vendor(printer->access, vantage, VENDOR_INTEL, &other);
    if (other.is_on_host)
        print_intel(printer, &other);
}

static void print_hint(const struct printer *printer, const char *name, const char *value)
{
    if (!site_environment_sets(printer->access, name))
        print(printer, "%s=%s", name, value);
}

/* Left alone, each of these frameworks takes most of a GPU's memory at its start. */
static void print_share_hints(const struct printer *printer, uint64_t share)
{
    char value[QUANTITY_TEXT_SIZE];
    uint64_t ten_thousandth = WHOLE_GPU / 10000;
    print_hint(printer, "XLA_PYTHON_CLIENT_MEM_FRACTION",
               format_billionths(share - share % ten_thousandth, value));
    /* JAX refuses to start if its newer name has a value too. */
    print_hint(printer, "XLA_CLIENT_MEM_FRACTION", "");
    print_hint(printer, "TF_FORCE_GPU_ALLOW_GROWTH", "true");
    (void)snprintf(value, sizeof(value), "%" PRIu64, 100 - MAX(share * 100 / WHOLE_GPU, 1));
    print_hint(printer, "MXNET_GPU_MEM_POOL_RESERVE", value);
}

void environment_print(const struct access *access, enum vantage vantage, const char *prefix,
                       FILE *out)
{
    const struct printer printer = {access, prefix, out};
    uint64_t least_share = WHOLE_GPU, least_memory = UINT64_MAX;
    FOR_EACH_GPU(number, access->gpus) {
        const struct gpu *gpu = alloc_gpu(access->daemon->alloc, number);
        uint64_t slots = access_slots(access, gpu);
        least_share = MIN(least_share, slots * WHOLE_GPU / gpu->slot_count);
        least_memory = MIN(least_memory, slots * gpu->device.memory / gpu->slot_count);
    }
    char numbers[GPU_LIST_SIZE];
    print(&printer, "GPUFS_SESSION=%s", access->session ? access->session->id : "");
    print(&printer, "GPUFS_GPUS=%s", gpu_set_format(access->gpus, ',', numbers));
    print(&printer, "GPUFS_GPU_COUNT=%u", gpu_set_count(access->gpus));
    if (least_memory)
        print(&printer, "GPUFS_MEMORY_MIB=%" PRIu64, least_memory / MIB);
    else
        print(&printer, "GPUFS_MEMORY_MIB=unknown");
    print_visibility(&printer, vantage);
    if (least_share < WHOLE_GPU)
        print_share_hints(&printer, least_share);
    site_environment_print(access, prefix, out);
}

bool environment_reserves(const char *name)
{
    static const char *const starts[] = {
        "GPUFS_",
        "HSA_OVERRIDE_GFX_VERSION",
        "ROCR_VISIBLE_DEVICES",
        "HIP_VISIBLE_DEVICES",
        "GPU_DEVICE_ORDINAL",
        "CUDA_VISIBLE_DEVICES",
        "CUDA_DEVICE_ORDER",
        "NVIDIA_VISIBLE_DEVICES",
        "ZE_AFFINITY_MASK",
        "ZE_ENABLE_PCI_ID_DEVICE_ORDER",
        "ZE_FLAT_DEVICE_HIERARCHY",
    };
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}
