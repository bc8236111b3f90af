/* The variables of a job: each row of gpu_variables.h, then those from the configuration. */
#include "fs/util/text.h"
#include "grant.h"

#include "gpu_variables.h"

/* One vendor's part of a grant. */
struct selection {
    bool is_on_host;
    struct gpu_set gpus;
};

struct printer {
    const struct access *access;
    const struct gpu_set *openable; /* by the job; NULL for every GPU */
    struct selection vendors[VENDOR_COUNT];
    uint64_t least_share, least_memory; /* among the granted GPUs */
    const char *prefix;
    bool is_for_shell;
    FILE *out;
};

static bool is_set(const struct printer *printer, const struct gpu_variable *variable);

/* The index that the job's runtime gives to the device. */
static int index_in_job(const struct printer *printer, const struct device *device)
{
    if (!printer->openable)
        return device->runtime_index;
    int index = 0;
    FOR_EACH_GPU(number, *printer->openable) {
        const struct device *other = &printer->access->host->gpus[number]->device;
        index += other->vendor == device->vendor && other->runtime_index >= 0 &&
                 other->runtime_index < device->runtime_index;
    }
    return index;
}

static bool selects_by_uuid(const struct printer *printer, enum variable_value kind,
                            const struct selection *selection)
{
    const struct host *host = printer->access->host;
    bool all_have_uuids = true,
         by_index = host->config->nvidia_indices || printer->access->is_contained;
    FOR_EACH_GPU(number, selection->gpus) {
        all_have_uuids &= *host->gpus[number]->device.uuid != '\0';
        by_index = by_index && host_vouches_for_index(host, host->gpus[number], printer->openable);
    }
    if (kind == SELECT_AS_CONFIGURED)
        return all_have_uuids && !by_index;
    return all_have_uuids && (kind == SELECT_BY_UUID || kind == SELECT_FOR_HOST_TOOL);
}

static void print_selector(const struct printer *printer, const struct gpu_variable *variable,
                           const struct selection *selection)
{
    FILE *out = printer->out;
    bool by_uuid = selects_by_uuid(printer, variable->value, selection);
    (void)fprintf(out, "%s%s=%s", printer->prefix, variable->name,
                  gpu_set_empty(selection->gpus) ? variable->text : "");
    size_t printed = 0;
    FOR_EACH_GPU(number, selection->gpus) {
        const struct device *device = &printer->access->host->gpus[number]->device;
        (void)fputs(printed ? "," : "", out);
        if (by_uuid)
            (void)fputs(device->uuid, out);
        else if (variable->value == SELECT_FROM_ZERO && !printer->access->is_contained)
            (void)fprintf(out, "%zu", printed);
        else if (variable->value == SELECT_FOR_HOST_TOOL)
            (void)fprintf(out, "%d", device->runtime_index);
        else
            (void)fprintf(out, "%d", index_in_job(printer, device));
        printed++;
    }
    (void)fputc('\n', out);
}

static const char *target_of(const struct gpu *gpu)
{
    return *gpu->hsa_override ? gpu->hsa_override : gpu->device.gfx_version;
}

static bool host_has_override(const struct host *host)
{
    FOR_EACH_GPU(number, host_listed_gpus(host))
        if (*host->gpus[number]->hsa_override)
            return true;
    return false;
}

/* The plain variable changes every GPU, and an empty one stops ROCm. So where the targets differ,
 * or another session's value may be inherited, each GPU gets its own by its node number. */
static void print_gfx_version(const struct printer *printer, const char *name,
                              const struct selection *amd)
{
    const struct host *host = printer->access->host;
    if (gpu_set_empty(amd->gpus))
        return;
    const char *first_target = target_of(host->gpus[gpu_set_next(amd->gpus, 0)]);
    bool any_override = false, one_target = true;
    FOR_EACH_GPU(number, amd->gpus) {
        any_override |= *host->gpus[number]->hsa_override != '\0';
        one_target &= strcmp(target_of(host->gpus[number]), first_target) == 0;
    }
    if (any_override && one_target) {
        (void)fprintf(printer->out, "%s%s=%s\n", printer->prefix, name, first_target);
        return;
    }
    if (!host_has_override(host))
        return;
    FOR_EACH_GPU(number, amd->gpus) {
        const struct gpu *gpu = host->gpus[number];
        unsigned node = host->inventory->kfd_cpu_nodes + index_in_job(printer, &gpu->device);
        if (*target_of(gpu))
            (void)fprintf(printer->out, "%s%s_%u=%s\n", printer->prefix, name, node,
                          target_of(gpu));
    }
}

/* ROCr numbers the GPUs in the order of its selector, where the job gets one. */
static void print_compute_mask(const struct printer *printer, const char *name)
{
    bool is_listed = is_set(printer, gpu_variable_find("ROCR_VISIBLE_DEVICES="));
    int indices[GPU_MAX] = {0}, position = 0;
    FOR_EACH_GPU(number, printer->vendors[VENDOR_AMD].gpus) {
        const struct device *device = &printer->access->host->gpus[number]->device;
        indices[number] = is_listed ? position++ : index_in_job(printer, device);
    }
    compute_print_mask(printer->access, indices, printer->prefix, name, printer->is_for_shell,
                       printer->out);
}

/* For the variables that name no device. The result may be `text`. */
static const char *plain_value(const struct printer *printer, const struct gpu_variable *variable,
                               char text[GPU_LIST_SIZE])
{
    const struct access *access = printer->access;
    uint64_t share = printer->least_share;
    switch (variable->value) {
    case VALUE_SESSION:
        return access->session ? access->session->id : "";
    case VALUE_GPU_NUMBERS:
        return gpu_set_format(access->gpus, ',', text);
    case VALUE_GPU_COUNT:
        return format_count(gpu_set_count(access->gpus), text);
    case VALUE_LEAST_MEMORY:
        return printer->least_memory ? format_count(printer->least_memory / MIB, text) : "unknown";
    case VALUE_LEASE_END:
        return format_time(session_lease_end(access->session, moment_now()), text);
    case VALUE_SHARE_FRACTION: /* to four decimals */
    case VALUE_SHARE_AS_OPTION:
        format_billionths(share - share % (WHOLE_GPU / 10000),
                          stpcpy(text, variable->text ? variable->text : ""));
        return text;
    case VALUE_PERCENT_OUTSIDE_SHARE:
        return format_count(100 - MAX(share * 100 / WHOLE_GPU, 1), text);
    default:
        return variable->text;
    }
}

static void print_variable(const struct printer *printer, const struct gpu_variable *variable)
{
    char text[GPU_LIST_SIZE];
    if (gpu_variable_selects(variable))
        print_selector(printer, variable, &printer->vendors[variable->vendor]);
    else if (variable->value == VALUE_GFX_VERSION)
        print_gfx_version(printer, variable->name, &printer->vendors[variable->vendor]);
    else if (variable->value == VALUE_COMPUTE_MASK)
        print_compute_mask(printer, variable->name);
    else
        (void)fprintf(printer->out, "%s%s=%s\n", printer->prefix, variable->name,
                      plain_value(printer, variable, text));
}

/* Behind its own fence a job has no GPU to hide, so it gets the one list that every program reads.
 * HIP reads CUDA's too, unless it has one of its own, and so that must not serve two vendors. */
static bool selects_in_containment(const struct printer *printer,
                                   const struct gpu_variable *variable)
{
    bool has_amd = !gpu_set_empty(printer->vendors[VENDOR_AMD].gpus);
    bool has_nvidia = !gpu_set_empty(printer->vendors[VENDOR_NVIDIA].gpus);
    if (variable->vendor == VENDOR_AMD)
        return variable->condition == SET_WITHOUT_NVIDIA && has_amd && !has_nvidia;
    return !gpu_set_empty(printer->vendors[variable->vendor].gpus) &&
           !(variable->vendor == VENDOR_NVIDIA && has_amd);
}

/* Lets a shell drop the selection that it had before it was contained. */
static void print_unset(FILE *out)
{
    (void)fputs("unset", out);
    for (size_t i = 0; i < COUNT_OF(gpu_variables); i++)
        if (gpu_variable_selects_in_job(&gpu_variables[i]) &&
            gpu_variables[i].condition == SET_ALWAYS)
            (void)fprintf(out, " %s", gpu_variables[i].name);
    (void)fputc('\n', out);
}

static bool is_set(const struct printer *printer, const struct gpu_variable *variable)
{
    const struct session *session = printer->access->session;
    if (variable->condition == SET_IF_CONTAINED)
        return printer->access->is_contained;
    if (printer->access->is_contained && gpu_variable_selects_in_job(variable))
        return selects_in_containment(printer, variable);
    if (variable->condition == SET_FOR_SHARES)
        return printer->least_share < WHOLE_GPU &&
               !first_site_variable(printer->access, variable->name);
    if (variable->condition == SET_FOR_CUT_LEASE)
        return session && (session->terms.is_cut || session_first_to_expire(session) != session);
    if (variable->condition == SET_AGAINST_VULKAN)
        return must_avoid_vulkan(printer->access, printer->openable);
    if (variable->condition == SET_WITHOUT_NVIDIA && printer->vendors[VENDOR_NVIDIA].is_on_host)
        return false;
    return variable->vendor == ANY_VENDOR || printer->vendors[variable->vendor].is_on_host;
}

static void summarize_grant(struct printer *printer)
{
    const struct access *access = printer->access;
    const struct inventory *inventory = access->host->inventory;
    /* A simulated session must hide whatever real GPUs there are. */
    for (int vendor = 0; vendor < VENDOR_COUNT; vendor++)
        printer->vendors[vendor].is_on_host = inventory->simulated;
    for (size_t i = 0; i < inventory->count; i++)
        printer->vendors[inventory->devices[i].vendor].is_on_host = true;
    printer->least_share = WHOLE_GPU;
    printer->least_memory = UINT64_MAX;
    FOR_EACH_GPU(number, access->gpus) {
        const struct gpu *gpu = access->host->gpus[number];
        if (gpu->device.runtime_index >= 0)
            gpu_set_add(&printer->vendors[gpu->device.vendor].gpus, number);
        uint64_t slots = access_slots(access, gpu);
        printer->least_share = MIN(printer->least_share, slots * WHOLE_GPU / gpu->slot_count);
        printer->least_memory =
            MIN(printer->least_memory, slots * gpu->device.memory / gpu->slot_count);
    }
}

void environment_print(const struct access *access, enum job_place place, const char *prefix,
                       FILE *out)
{
    struct printer printer = {.access = access, .prefix = prefix, .out = out};
    printer.is_for_shell = place == JOB_IN_SHELL;
    if (place == JOB_IN_CONTAINER)
        printer.openable = &access->gpus;
    else if (access->is_fenced)
        printer.openable = &access->openable;
    summarize_grant(&printer);
    if (place == JOB_IN_SHELL && access->is_contained)
        print_unset(out);
    /* No value of the shell's can be right for a simulated GPU. */
    bool shell_decides = place == JOB_IN_SHELL && !access->host->inventory->simulated;
    for (size_t i = 0; i < COUNT_OF(gpu_variables); i++)
        if (is_set(&printer, &gpu_variables[i]) &&
            !(shell_decides && gpu_variables[i].condition == SET_AGAINST_VULKAN))
            print_variable(&printer, &gpu_variables[i]);
    if (shell_decides && must_avoid_vulkan(access, printer.openable))
        print_vulkan_for_shell(out);
    print_site_variables(access, prefix, out);
}
