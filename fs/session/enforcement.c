#include "enforcement.h"

#include "cgroups.h"
#include "device_program.h"
#include "fs/util/log.h"
#include "fs/util/text.h"
#include "probe.h"

struct fence {
    int map;
    struct gpu_set guarded;
    dev_t nodes[GPU_MAX][DEVICE_NODES_MAX]; /* 0 where there is none */
    size_t cgroup_count;
    char cgroups[][PATH_MAX];
};

/* The name is how the next daemon on this mount point finds the program. */
struct program {
    int fd;
    char name[DEVICE_PROGRAM_NAME_SIZE];
};

static void fence_free(struct fence *fence)
{
    if (fence)
        close_descriptor(&fence->map);
    free(fence);
}

static int open_cgroup(const struct cgroups *tree, const char *name, struct refusal *why)
{
    int cgroup = cgroup_open(tree, name);
    return cgroup >= 0
               ? cgroup
               : REFUSE(why, -cgroup, "cannot enforce in the cgroup %s%s: %s; see enforce_cgroups",
                        tree->mount, name, strerror(-cgroup));
}

int enforcement_check(const struct config *config, struct refusal *why)
{
    struct cgroups tree;
    if (config->enforce && !cgroups_find(&tree))
        return REFUSE(why, ENOTSUP, "cannot enforce: no cgroup v2 hierarchy is mounted");
    for (size_t i = 0; config->enforce && i < config->fenced_count; i++) {
        char name[PATH_MAX];
        cgroup_name(&tree, config->fenced_cgroups[i].name, name);
        AUTO_CLOSE int cgroup = open_cgroup(&tree, name, why);
        if (cgroup < 0)
            return cgroup;
    }
    return 0;
}

static bool holds(const struct gpu *gpu, uid_t uid)
{
    for (unsigned slot = 0; gpu->used > 0 && slot < gpu->slot_count; slot++)
        if (gpu->holders[slot] && gpu->holders[slot]->owner.uid == uid)
            return true;
    return false;
}

static int let_through(const struct fence *fence, uid_t uid, struct gpu_set gpus)
{
    int error = 0;
    FOR_EACH_GPU(number, gpu_set_and(gpus, fence->guarded))
        for (size_t i = 0; !error && i < DEVICE_NODES_MAX && fence->nodes[number][i]; i++)
            error = device_map_set(fence->map, uid, fence->nodes[number][i], true);
    return error;
}

/* Partitions of one card may have a node in common. */
static bool needs_node(const struct host *host, const struct fence *fence, uid_t uid, dev_t node)
{
    FOR_EACH_GPU(number, fence->guarded)
        for (size_t i = 0; i < DEVICE_NODES_MAX; i++)
            if (fence->nodes[number][i] == node && host->gpus[number] &&
                holds(host->gpus[number], uid))
                return true;
    return false;
}

/* Shuts the user out of those of these GPUs that they do not hold. */
static void shut_out(const struct enforcement *enforcement, uid_t uid, struct gpu_set gpus)
{
    const struct fence *fence = enforcement->fence;
    if (!fence)
        return;
    FOR_EACH_GPU(number, gpu_set_and(gpus, fence->guarded)) {
        for (size_t i = 0; i < DEVICE_NODES_MAX && fence->nodes[number][i]; i++) {
            dev_t node = fence->nodes[number][i];
            int error = needs_node(enforcement->host, fence, uid, node)
                            ? 0
                            : device_map_set(fence->map, uid, node, false);
            if (error)
                log_line(LOG_ERR, "cannot shut uid %u out of GPU %u: %s", uid, number,
                         strerror(-error));
        }
    }
}

static void abandon(void *enforcement, const struct session *before, const struct session *after)
{
    if (changes_slots(before, after))
        shut_out(enforcement, after->owner.uid, session_gpus(after));
}

static int prepare(void *context, const struct session *before, struct session *after,
                   struct refusal *why)
{
    const struct enforcement *enforcement = context;
    if (!enforcement->fence || !changes_slots(before, after))
        return 0;
    int error = let_through(enforcement->fence, after->owner.uid, session_gpus(after));
    if (!error)
        return 0;
    abandon(context, before, after);
    return REFUSE(why, EIO, "the kernel refused to open the GPU to you (%s); tell an admin",
                  strerror(-error));
}

static void follow(void *enforcement, const struct session *before, const struct session *after,
                   enum change_kind kind)
{
    struct gpu_set kept = kind == CHANGE_ENDED ? (struct gpu_set){0} : session_gpus(after);
    if (before)
        shut_out(enforcement, after->owner.uid, gpu_set_minus(session_gpus(before), kept));
}

struct effect enforcement_effect(struct enforcement *enforcement)
{
    return (struct effect){enforcement, prepare, abandon, follow};
}

/* A masked GPU is not gpufs's to give, and may be driving a desktop. */
static unsigned list_nodes(const struct host *host, struct fence *fence)
{
    unsigned count = 0;
    FOR_EACH_GPU(number, host_listed_gpus(host)) {
        const struct gpu *gpu = host->gpus[number];
        if (!gpu_is_present(gpu) || gpu->masked)
            continue;
        gpu_set_add(&fence->guarded, number);
        for (size_t i = 0, kept = 0; i < gpu->device.nodes.count; i++) {
            fence->nodes[number][kept] = probe_node_number(gpu->device.nodes.paths[i]);
            kept += fence->nodes[number][kept] != 0;
            count++;
        }
    }
    return count;
}

static int fill_map(const struct host *host, struct fence *fence)
{
    /* For each node: its holders, one who is about to be, and its mark. */
    fence->map = device_map_create(MAX(list_nodes(host, fence), 1) * (SLOTS_MAX + 2));
    int error = fence->map < 0 ? fence->map : let_through(fence, DEVICE_GUARDED, fence->guarded);
    FOR_EACH_SESSION(session, host)
        if (!error)
            error = let_through(fence, session->owner.uid, session_gpus(session));
    return error;
}

static void detach_first(const struct cgroups *tree, const struct fence *fence, int program,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_CLOSE int cgroup = cgroup_open(tree, fence->cgroups[i]);
        (void)device_program_detach(program, cgroup);
    }
}

/* To all of them, or to none. */
static int attach_all(const struct cgroups *tree, const struct fence *fence, int program,
                      struct refusal *why)
{
    for (size_t i = 0; i < fence->cgroup_count; i++) {
        AUTO_CLOSE int cgroup = open_cgroup(tree, fence->cgroups[i], why);
        int error = cgroup < 0 ? cgroup : device_program_attach(program, cgroup);
        if (error && cgroup >= 0)
            refusal_set(why, "cannot enforce: the kernel refused a device program on %s: %s",
                        fence->cgroups[i], strerror(-error));
        if (error) {
            detach_first(tree, fence, program, i);
            return error;
        }
    }
    return 0;
}

static int detach_others(void *context, const struct cgroups *tree, const char *name)
{
    const struct program *spared = context;
    AUTO_CLOSE int cgroup = cgroup_open(tree, name);
    return cgroup < 0 ? cgroup : device_program_detach_others(cgroup, spared->name, spared->fd);
}

/* They are sought everywhere, since the configuration may have named other cgroups before. */
static int remove_all_but(const struct cgroups *tree, struct program spared)
{
    return device_program_has_others(spared.name, spared.fd)
               ? cgroups_walk(tree, "/", detach_others, &spared)
               : 0;
}

static struct fence *fence_new(const struct cgroups *tree, const struct config *config)
{
    struct fence *fence = calloc(1, sizeof(*fence) + config->fenced_count * PATH_MAX);
    for (size_t i = 0; fence && i < config->fenced_count; i++) {
        cgroup_name(tree, config->fenced_cgroups[i].name, fence->cgroups[fence->cgroup_count]);
        bool is_new = true;
        for (size_t known = 0; known < fence->cgroup_count; known++)
            is_new &= strcmp(fence->cgroups[known], fence->cgroups[fence->cgroup_count]) != 0;
        fence->cgroup_count += is_new;
    }
    return fence;
}

static int put_in_force(const struct host *host, const struct cgroups *tree, struct fence *fence,
                        struct program *program, struct refusal *why)
{
    int error = fill_map(host, fence);
    program->fd = error ? error : device_program_load(fence->map, program->name);
    if (program->fd == -EDQUOT)
        return REFUSE(why, EPERM,
                      "cannot enforce: the limit of locked memory is too low for the device "
                      "program, and gpufs may not raise it; see ulimit -l, or LimitMEMLOCK");
    if (program->fd < 0)
        return REFUSE(why, -program->fd,
                      "cannot enforce: the kernel refused the device program (%s); it takes root "
                      "and CONFIG_CGROUP_BPF",
                      strerror(-program->fd));
    return attach_all(tree, fence, program->fd, why);
}

static void name_program(struct program *program, const char *mount_point)
{
    (void)snprintf(program->name, sizeof(program->name), DEVICE_PROGRAM_PREFIX "%08x",
                   (uint32_t)text_hash(mount_point, strlen(mount_point)));
}

int enforcement_rebuild(struct enforcement *enforcement, const char *mount_point,
                        struct refusal *why)
{
    const struct host *host = enforcement->host;
    struct program program = {.fd = -1};
    name_program(&program, mount_point);
    struct cgroups tree;
    bool has_tree = cgroups_find(&tree);
    struct fence *fence = NULL;
    int error = enforcement_check(host->config, why);
    if (!error && host->config->enforce) {
        fence = fence_new(&tree, host->config);
        error = fence ? put_in_force(host, &tree, fence, &program, why) : REFUSE_NO_MEMORY(why);
    }
    fence_free(error ? fence : enforcement->fence);
    if (!error) {
        enforcement->fence = fence;
        int leftover = has_tree ? remove_all_but(&tree, program) : 0;
        if (leftover)
            log_line(LOG_ERR, "cannot remove the former device program: %s", strerror(-leftover));
    }
    close_descriptor(&program.fd);
    return error;
}

bool enforcement_applies(const struct enforcement *enforcement, uid_t uid, pid_t pid)
{
    const struct fence *fence = enforcement->fence;
    char cgroup[PATH_MAX];
    if (!fence || uid == 0)
        return false;
    if (pid <= 0 || process_read_cgroup(pid, cgroup, sizeof(cgroup)) < 0)
        return true;
    for (size_t i = 0; i < fence->cgroup_count; i++)
        if (cgroup_is_within(cgroup, fence->cgroups[i]))
            return true;
    return false;
}

struct gpu_set enforcement_openable(const struct enforcement *enforcement, uid_t uid)
{
    const struct host *host = enforcement->host;
    struct gpu_set openable = {0};
    for (unsigned number = 0; number < GPU_MAX; number++) {
        const struct gpu *gpu = host->gpus[number];
        if (gpu && gpu_is_present(gpu) &&
            (!gpu_set_has(enforcement->fence->guarded, number) || holds(gpu, uid)))
            gpu_set_add(&openable, number);
    }
    return openable;
}

void enforcement_done(struct enforcement *enforcement)
{
    fence_free(enforcement->fence);
}
