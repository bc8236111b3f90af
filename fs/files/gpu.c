/* The facts and the state of one GPU. */
#include "fs/util/text.h"
#include "show.h"

#include <inttypes.h>

static int print_text(FILE *out, const char *text)
{
    (void)fprintf(out, "%s\n", *text ? text : "unknown");
    return 0;
}

static int print_number(FILE *out, bool is_known, uint64_t number)
{
    if (!is_known)
        return print_text(out, "");
    (void)fprintf(out, "%" PRIu64 "\n", number);
    return 0;
}

int show_gpu_path(const struct view *view, FILE *out)
{
    (void)fprintf(out, "../gpus/%u", view->node.gpu->number);
    return 0;
}

int show_gpu_id(const struct view *view, FILE *out)
{
    return print_text(out, view->node.gpu->device.id);
}

int show_gpu_pci(const struct view *view, FILE *out)
{
    return print_text(out, view->node.gpu->device.pci);
}

int show_gpu_vendor(const struct view *view, FILE *out)
{
    return print_text(out, vendor_name(view->node.gpu->device.vendor));
}

int show_gpu_model(const struct view *view, FILE *out)
{
    return print_text(out, view->node.gpu->device.model);
}

int show_gpu_driver(const struct view *view, FILE *out)
{
    return print_text(out, view->node.gpu->device.driver);
}

int show_gpu_arch(const struct view *view, FILE *out)
{
    return print_text(out, view->node.gpu->device.arch);
}

int show_gpu_memory(const struct view *view, FILE *out)
{
    uint64_t memory = view->node.gpu->device.memory;
    return print_number(out, memory > 0, memory);
}

int show_gpu_compute_units(const struct view *view, FILE *out)
{
    unsigned units = view->node.gpu->device.compute_units;
    return print_number(out, units > 0, units);
}

int show_gpu_numa(const struct view *view, FILE *out)
{
    int numa = view->node.gpu->device.numa;
    return print_number(out, numa >= 0, (uint64_t)numa);
}

int show_gpu_partition(const struct view *view, FILE *out)
{
    int partition = view->node.gpu->device.partition;
    return partition < 0 ? print_text(out, "none") : print_number(out, true, (uint64_t)partition);
}

int show_gpu_state(const struct view *view, FILE *out)
{
    return print_text(out, gpu_state_name(alloc_gpu_state(view->daemon->alloc, view->node.gpu)));
}

static const char *link_name(struct link link, enum vendor vendor)
{
    static const char *const names[] = {
        [LINK_CARD] = "card", [LINK_FABRIC] = "xgmi",   [LINK_SWITCH] = "pcie-switch",
        [LINK_NUMA] = "numa", [LINK_SYSTEM] = "system",
    };
    return link.type == LINK_FABRIC && vendor == VENDOR_NVIDIA ? "nvlink" : names[link.type];
}

int show_gpu_links(const struct view *view, FILE *out)
{
    const struct gpu *gpu = view->node.gpu;
    FOR_EACH_GPU(number, alloc_listed_gpus(view->daemon->alloc)) {
        const struct gpu *other = alloc_gpu(view->daemon->alloc, number);
        if (other == gpu || !gpu_is_present(gpu) || !gpu_is_present(other))
            continue;
        struct link link = inventory_link(view->daemon->inventory, (size_t)gpu->inventory_index,
                                          (size_t)other->inventory_index);
        (void)fprintf(out, "%u %s ", number, link_name(link, gpu->device.vendor));
        print_number(out, link.weight > 0, link.weight);
    }
    return 0;
}

int show_gpu_users(const struct view *view, FILE *out)
{
    const struct principals *users = view->node.gpu->users;
    char safe[4 * sizeof(users->members->name)];
    for (size_t i = 0; users && i < users->count; i++)
        print_text(out, ESCAPED(users->members[i].name, safe));
    return users ? 0 : print_text(out, "*");
}

int show_slot(const struct view *view, FILE *out)
{
    const struct session *holder = view->node.gpu->holders[view->node.slot];
    return holder ? print_text(out, holder->id) : 0;
}
