/* The facts and the state of one GPU, and its `ctl`. */
#include "cpu_list.h"
#include "fs/util/log.h"
#include "fs/util/text.h"
#include "handlers.h"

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
    (void)fprintf(out, "../gpus/%u", node_gpu(&view->node)->number);
    return 0;
}

int show_device_text(const struct view *view, FILE *out)
{
    return print_text(out, (const char *)&node_gpu(&view->node)->device + view->variant);
}

int show_gpu_vendor(const struct view *view, FILE *out)
{
    return print_text(out, vendor_name(node_gpu(&view->node)->device.vendor));
}

int show_gpu_memory(const struct view *view, FILE *out)
{
    uint64_t memory = node_gpu(&view->node)->device.memory;
    return print_number(out, memory > 0, memory);
}

int show_gpu_compute_units(const struct view *view, FILE *out)
{
    unsigned units = node_gpu(&view->node)->device.compute_units;
    return print_number(out, units > 0, units);
}

int show_gpu_numa(const struct view *view, FILE *out)
{
    int numa = node_gpu(&view->node)->device.numa;
    return print_number(out, numa >= 0, (uint64_t)numa);
}

/* For a GPU, or for all those of a session. */
int show_cpus(const struct view *view, FILE *out)
{
    const struct session *session = node_session(&view->node);
    struct gpu_set gpus = session ? session_gpus(session) : (struct gpu_set){0};
    if (!session)
        gpu_set_add(&gpus, node_gpu(&view->node)->number);
    cpu_set_t cpus = {0};
    bool is_known = !gpu_set_empty(gpus);
    FOR_EACH_GPU(number, gpus) {
        const cpu_set_t *own = &files_of(view)->host->gpus[number]->device.cpus;
        is_known &= CPU_COUNT(own) > 0;
        CPU_OR(&cpus, &cpus, own);
    }
    if (!is_known)
        return print_text(out, "");
    cpu_list_print(&cpus, out);
    (void)fputc('\n', out);
    return 0;
}

int show_gpu_partition(const struct view *view, FILE *out)
{
    int partition = node_gpu(&view->node)->device.partition;
    return partition < 0 ? print_text(out, "none") : print_number(out, true, (uint64_t)partition);
}

int show_gpu_state(const struct view *view, FILE *out)
{
    return print_text(out,
                      gpu_state_name(host_gpu_state(files_of(view)->host, node_gpu(&view->node))));
}

int show_gpu_health(const struct view *view, FILE *out)
{
    return print_text(out, health_text(&node_gpu(&view->node)->condition.health));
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
    const struct gpu *gpu = node_gpu(&view->node);
    FOR_EACH_GPU(number, host_listed_gpus(files_of(view)->host)) {
        const struct gpu *other = files_of(view)->host->gpus[number];
        if (other == gpu || !gpu_is_present(gpu) || !gpu_is_present(other))
            continue;
        struct link link =
            inventory_link(files_of(view)->host->inventory, (size_t)gpu->inventory_index,
                           (size_t)other->inventory_index);
        (void)fprintf(out, "%u %s ", number, link_name(link, gpu->device.vendor));
        print_number(out, link.weight > 0, link.weight);
    }
    return 0;
}

int show_gpu_users(const struct view *view, FILE *out)
{
    const struct principals *users = node_gpu(&view->node)->users;
    char safe[4 * sizeof(users->members->name)];
    for (size_t i = 0; users && i < users->count; i++)
        print_text(out, ESCAPED(users->members[i].name, safe));
    return users ? 0 : print_text(out, "*");
}

int write_ctl(struct command *command, char *line, struct refusal *why)
{
    const struct files *files = command->context;
    const struct gpu *gpu = node_gpu(&command->node);
    struct asker asker = asker_of(command);
    unsigned number = gpu->number;
    if (!asker.who.admin)
        return REFUSE(why, EPERM, "only an admin may write to ctl");
    const char *verb = strsep(&line, BLANKS);
    const char *reason = line ? text_trim(line) : "";
    int error;
    if (strcasecmp(verb, "drain") == 0) {
        command->handle->progress.undo.kind = gpu->drained ? UNDO_IMPOSSIBLE : UNDO_POSSIBLE;
        error = alloc_drain(files->alloc, number, reason, asker.now, why);
    } else if (strcasecmp(verb, "resume") == 0 && !line) {
        error = alloc_drain(files->alloc, number, NULL, asker.now, why);
    } else if (strcasecmp(verb, "forget") == 0 && !line) {
        error = alloc_forget(files->alloc, number, asker.now, why);
    } else {
        return REFUSE(why, EINVAL, "ctl takes 'drain [REASON]', 'resume' or 'forget'");
    }
    if (error)
        return error;
    log_line(LOG_NOTICE, "GPU %u: uid %u wrote: %s %s", number, asker.who.uid, verb, reason);
    monitor_follow_drains(files->monitor);
    return 0;
}

/* Only a new drain can be taken back. */
int undo_ctl(struct command *command, struct refusal *why)
{
    const struct files *files = command->context;
    return alloc_drain(files->alloc, node_gpu(&command->node)->number, NULL, moment_now(), why);
}
