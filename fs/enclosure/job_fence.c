#include "job_fence.h"

#include "fs/session/device_program.h"
#include "gpu_nodes.h"
#include "probe.h"

#include <sys/sysmacros.h>

static const char program_name[DEVICE_PROGRAM_NAME_SIZE] = DEVICE_PROGRAM_PREFIX "job";

struct rules {
    size_t count;
    struct device_rule list[DEVICE_RULES_MAX];
};

_Static_assert(DEVICE_RULES_MAX >= (2 * GPU_MAX + VENDOR_COUNT) * DEVICE_NODES_MAX + 3,
               "see list_rules()");

static void add_rule(struct rules *rules, dev_t device, bool is_allowed)
{
    if (!is_allowed)
        device = makedev(major(device), 0);
    for (size_t i = 0; i < rules->count; i++)
        if (rules->list[i].device == device && rules->list[i].is_allowed == is_allowed)
            return;
    rules->list[rules->count++] = (struct device_rule){device, is_allowed};
}

static void add_nodes(struct rules *rules, const struct node_list *nodes, bool is_allowed)
{
    for (size_t i = 0; i < nodes->count; i++) {
        dev_t device = probe_node_number(nodes->paths[i]);
        if (device)
            add_rule(rules, device, is_allowed);
    }
}

/* Refusing by major number also covers card nodes, and GPUs that are masked, unknown to gpufs or
 * plugged in later. The node of a simulated GPU is /dev/null. */
static void list_rules(const struct host *host, struct gpu_set gpus, struct rules *rules)
{
    const struct inventory *inventory = host->inventory;
    FOR_EACH_GPU(number, gpus)
        if (gpu_is_present(host->gpus[number]))
            add_nodes(rules, &host->gpus[number]->device.nodes, true);
    for (int vendor = 0; vendor < VENDOR_COUNT; vendor++)
        add_nodes(rules, &inventory->shared_nodes[vendor], true);
    /* It is shared too, but may be made only at its first use. */
    add_rule(rules, makedev(NVIDIA_MAJOR, NVIDIA_MODESET_MINOR), true);

    add_rule(rules, makedev(DRM_MAJOR, 0), false);
    add_rule(rules, makedev(NVIDIA_MAJOR, 0), false);
    for (size_t i = 0; !inventory->simulated && i < inventory->count; i++)
        add_nodes(rules, &inventory->devices[i].nodes, false);
}

static int refuse_program(int error, struct refusal *why)
{
    if (error == -ENOMEM)
        return REFUSE_NO_MEMORY(why);
    if (error == -EDQUOT)
        return REFUSE(why, ENOTSUP,
                      "cannot contain: the limit of locked memory is too low for a device program, "
                      "and gpufs may not raise it; see ulimit -l, or LimitMEMLOCK");
    return REFUSE(why, ENOTSUP, "cannot contain: the kernel refused a device program: %s",
                  strerror(-error));
}

int job_fence_try(struct refusal *why)
{
    AUTO_CLOSE int program = device_program_load_rules(NULL, 0, program_name);
    return program < 0 ? refuse_program(program, why) : 0;
}

int job_fence_set(const struct host *host, const struct cgroups *tree, const char *name,
                  struct gpu_set gpus, struct refusal *why)
{
    struct rules rules;
    rules.count = 0;
    list_rules(host, gpus, &rules);
    AUTO_CLOSE int program = device_program_load_rules(rules.list, rules.count, program_name);
    AUTO_CLOSE int cgroup = cgroup_open(tree, name);
    if (cgroup < 0)
        return REFUSE(why, cgroup == -ENOENT ? ESRCH : ENOTSUP,
                      "cannot contain: cannot open the cgroup %.200s: %s", name, strerror(-cgroup));
    int error = program < 0 ? program : device_program_attach(program, cgroup);
    if (!error)
        error = device_program_detach_others(cgroup, program_name, program);
    /* systemd removes a scope as soon as it is empty. */
    if (error == -ENOENT)
        return REFUSE(why, ESRCH, "cannot contain: the cgroup %.200s is gone", name);
    return error ? refuse_program(error, why) : 0;
}

void job_fence_remove(const struct cgroups *tree, const char *name)
{
    AUTO_CLOSE int cgroup = cgroup_open(tree, name);
    if (cgroup >= 0)
        (void)device_program_detach_others(cgroup, program_name, -1);
}
