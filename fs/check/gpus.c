/* The GPUs and their runtimes. They go by PCI address, since only the state file has numbers. */
#include "check.h"
#include "fs/grant/grant.h"
#include "fs/reports/runtime_facts.h"
#include "gpu_set.h"
#include "probe.h"
#include "readings.h"
#include "refusal.h"

enum { WARNINGS_MAX = 8 };

/* The probe's warnings are printed after the GPUs. Static, since its callback has no context. */
static struct {
    size_t count;
    struct refusal first[WARNINGS_MAX];
} warnings;

static bool are_alike(const struct device *a, const struct device *b)
{
    return a->vendor == b->vendor && strcmp(a->model, b->model) == 0 &&
           strcmp(a->arch, b->arch) == 0 && strcmp(a->driver, b->driver) == 0;
}

/* A partitioned card appears once, with its number of partitions: 0000:c1:00.0(x8). */
static void print_cards(const struct inventory *inventory, struct gpu_set group)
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
    report_line(LINE_PCI, "%s", list + 1);
}

/* GPUs that are alike are printed as one group. */
static void print_gpus(const struct inventory *inventory,
                       const struct installed_runtimes *installed)
{
    struct gpu_set printed = {0};
    for (unsigned first = 0; first < inventory->count; first++) {
        if (gpu_set_has(printed, first))
            continue;
        const struct device *device = &inventory->devices[first];
        struct gpu_set group = {0};
        for (unsigned i = first; i < inventory->count; i++)
            if (are_alike(device, &inventory->devices[i]))
                gpu_set_add(&group, i);
        printed = gpu_set_or(printed, group);
        report_line(LINE_PLAIN, "%u x %s (%s%s%s)", gpu_set_count(group),
                    *device->model ? device->model : "unknown model", vendor_name(device->vendor),
                    *device->arch ? ", " : "", device->arch);
        print_cards(inventory, group);
        print_runtimes(stdout, "  ", device, inventory->simulated, installed);
        (void)putchar('\n');
    }
}

/* Only a note: a container, and for ROCm a Python package, can bring its own. */
static void note_absent_runtimes(const struct inventory *inventory,
                                 const struct installed_runtimes *installed)
{
    static const struct {
        enum runtime runtime;
        const char *name, *fix;
    } needed[VENDOR_COUNT] = {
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
        if (!seen[vendor] && !*installed->libraries[vendor][needed[vendor].runtime]) {
            report_line(LINE_NOTE, "%s is not installed.", needed[vendor].name);
            report_line(
                LINE_FIX, "%s%s", needed[vendor].fix,
                getenv("LD_LIBRARY_PATH")
                    ? " One in LD_LIBRARY_PATH is not counted here; `gpufs --verify` tries it."
                    : "");
        }
        seen[vendor] = true;
    }
}

static void keep_warning(const char *sentence)
{
    if (warnings.count < WARNINGS_MAX)
        SET_TEXT(warnings.first[warnings.count].sentence, sentence);
    warnings.count++;
}

/* Leaves out those about /dev/kfd and unusable cards, which are reported with a fix elsewhere. */
static void report_warnings(const struct unusable_card *cards, int count)
{
    for (size_t i = 0; i < MIN(warnings.count, (size_t)WARNINGS_MAX); i++) {
        const char *sentence = warnings.first[i].sentence;
        bool is_duplicate = strstr(sentence, "/dev/kfd") != NULL;
        for (int card = 0; card < count; card++)
            is_duplicate |= strstr(sentence, cards[card].pci) != NULL;
        if (!is_duplicate)
            report_line(LINE_NOTE, "%s", sentence);
    }
    if (warnings.count > WARNINGS_MAX)
        report_line(LINE_NOTE, "The daemon logs %zu more warnings when it starts.",
                    warnings.count - WARNINGS_MAX);
}

/* A card with another driver may be meant for the display alone, so that is only a note. */
static void report_unusable(const struct unusable_card *card)
{
    if (strcmp(card->driver, "amdgpu") == 0) {
        report_line(LINE_PROBLEM, "KFD does not list the AMD GPU %s, so ROCm cannot use it.",
                    card->pci);
        report_line(LINE_FIX, "`sudo dmesg | grep -i kfd` tells why. The kernel must know the chip "
                              "and have CONFIG_HSA_AMD; some chips need a slot with PCIe atomics.");
        return;
    }
    bool is_amd = card->vendor == VENDOR_AMD;
    report_line(LINE_NOTE, "The %s GPU %s has %s%s, so %s cannot use it.",
                is_amd ? "AMD" : "NVIDIA", card->pci, *card->driver ? "the driver " : "no driver",
                card->driver, is_amd ? "ROCm" : "CUDA");
    report_line(LINE_FIX, "Install and load the driver %s for it.", is_amd ? "amdgpu" : "nvidia");
}

static void report_health(const struct device *device, const struct health *health)
{
    if (health->state == HEALTH_FAILED) {
        report_line(LINE_PROBLEM, "The GPU %s has failed: %s.", device->pci, health->cause);
        report_line(LINE_FIX, "%s; gpufs grants it again once it works.",
                    has_prefix(health->cause, CAUSE_UNBOUND)
                        ? "Write its address to that driver's `bind` in /sys/bus/pci/drivers"
                        : "`sudo dmesg` tells more. Reset the GPU, or reboot");
        return;
    }
    report_line(LINE_PROBLEM, "%s. " HIDDEN_BY_FAULT, health->cause);
    report_line(LINE_FIX, "Get `nvidia-smi` to work. After an upgrade of the driver, reboot or "
                          "reload its modules. gpufs keeps trying.");
}

/* A fault that hides the health of several cards is reported once. */
static int check_health(const struct inventory *inventory)
{
    struct condition conditions[GPU_MAX];
    struct health hidden = {0};
    int error = probe_conditions(inventory, conditions);
    for (size_t i = 0; !error && i < inventory->count; i++) {
        const struct device *device = &inventory->devices[i];
        const struct health *health = &conditions[i].health;
        if (i > 0 && strcmp(device->pci, device[-1].pci) == 0)
            continue;
        if (*health->cause && strcmp(health->cause, hidden.cause) != 0)
            report_health(device, health);
        if (*health->cause && health->state == HEALTH_UNKNOWN)
            hidden = *health;
    }
    return error;
}

static void report_no_gpu(void)
{
    const char *unserved = probe_unserved_platform();
    if (unserved) {
        report_line(LINE_PROBLEM, "%s", unserved);
        report_line(LINE_FIX, "There is none. To try gpufs here, add `--simulate 4`.");
        return;
    }
    report_line(LINE_PROBLEM, "No usable GPU was found.");
    report_line(LINE_FIX, "Load its driver (amdgpu, nvidia, i915 or xe), or pass its nodes into "
                          "this container. To try gpufs without a GPU, add `--simulate 4`.");
}

int check_gpus(unsigned simulate, struct inventory **inventory)
{
    struct installed_runtimes installed;
    int error =
        simulate ? probe_simulate(simulate, inventory) : probe_host(keep_warning, inventory);
    if (!error)
        error = runtimes_find_installed(&installed);
    if (error)
        return error;
    print_gpus(*inventory, &installed);
    if (simulate)
        return 0;
    note_absent_runtimes(*inventory, &installed);

    struct unusable_card cards[GPU_MAX];
    int count = runtimes_find_unusable(*inventory, cards);
    if (count < 0)
        return count;
    report_warnings(cards, count);
    for (int i = 0; i < count; i++)
        report_unusable(&cards[i]);
    if ((*inventory)->count == 0)
        report_no_gpu();
    return check_health(*inventory);
}
