/* The GPUs and their runtimes. They go by PCI address, since only the state file has numbers. */
#include "fs/grant/runtime_facts.h"
#include "gpu_set.h"
#include "report.h"

static bool are_alike(const struct device *a, const struct device *b)
{
    return a->vendor == b->vendor && strcmp(a->model, b->model) == 0 &&
           strcmp(a->arch, b->arch) == 0 && strcmp(a->driver, b->driver) == 0;
}

static void print_cards(struct report *report, const struct inventory *inventory,
                        struct gpu_set group)
{
    char list[GPU_MAX * (PCI_ADDRESS_SIZE + 8)] = "";
    size_t used = 0;
    for (unsigned first = gpu_set_next(group, 0), end; first < GPU_MAX;
         first = gpu_set_next(group, end)) {
        const struct device *device = &inventory->devices[first];
        for (end = first + 1; gpu_set_has(group, end); end++)
            if (strcmp(inventory->devices[end].pci, device->pci) != 0)
                break;
        used += (size_t)snprintf(list + used, sizeof(list) - used, " %s", device->pci);
        if (device->partition >= 0)
            used += (size_t)snprintf(list + used, sizeof(list) - used, "(x%u)", end - first);
    }
    report_line(report, "  pci ", "%s", list + 1);
}

static void print_group(struct report *report, const struct inventory *inventory,
                        struct gpu_set group, const struct installed_runtimes *installed)
{
    const struct device *device = &inventory->devices[gpu_set_next(group, 0)];
    report_line(report, "", "%u x %s (%s%s%s)", gpu_set_count(group),
                *device->model ? device->model : "unknown model", vendor_name(device->vendor),
                *device->arch ? ", " : "", device->arch);
    print_cards(report, inventory, group);
    print_runtimes(report->out, "  ", device, inventory->simulated, installed);
    (void)fputc('\n', report->out);
}

/* Only a note: a container, and for ROCm a Python package, can bring its own. */
static void note_absent_runtimes(struct report *report, const struct inventory *inventory,
                                 const struct installed_runtimes *installed)
{
    static const struct {
        enum runtime runtime;
        const char *name, *fix;
    } own[VENDOR_COUNT] = {
        [VENDOR_AMD] = {RUNTIME_ROCM, "ROCm",
                        "Install it, unless your containers or Python packages bring their own."},
        [VENDOR_NVIDIA] = {RUNTIME_CUDA, "CUDA's driver library",
                           "Install the libcuda package that matches the kernel's nvidia driver."},
        [VENDOR_INTEL] = {RUNTIME_LEVEL_ZERO, "Level Zero",
                          "Install Intel's compute runtime, unless your containers bring it."},
    };
    bool seen[VENDOR_COUNT] = {false};
    for (size_t i = 0; i < inventory->count; i++) {
        enum vendor vendor = inventory->devices[i].vendor;
        if (!seen[vendor] && !*installed->libraries[vendor][own[vendor].runtime]) {
            report_finding(report, SEVERITY_NOTE, "%s is not installed.", own[vendor].name);
            report_fix(report, "%s", own[vendor].fix);
        }
        seen[vendor] = true;
    }
}

int check_gpus(struct report *report, const struct inventory *inventory)
{
    struct installed_runtimes installed;
    int error = runtimes_find_installed(&installed);
    if (error)
        return error;
    struct gpu_set printed = {0};
    for (unsigned first = 0; first < inventory->count; first++) {
        if (gpu_set_has(printed, first))
            continue;
        struct gpu_set group = {0};
        for (unsigned i = first; i < inventory->count; i++)
            if (are_alike(&inventory->devices[first], &inventory->devices[i]))
                gpu_set_add(&group, i);
        print_group(report, inventory, group, &installed);
        printed = gpu_set_or(printed, group);
    }
    if (!inventory->simulated)
        note_absent_runtimes(report, inventory, &installed);
    return 0;
}
