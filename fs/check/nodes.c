/* Device nodes that are missing or closed to this user. Opening one would wake its GPU. */
#include "fs/util/users.h"
#include "report.h"

#include <grp.h>
#include <sys/stat.h>

enum { NAMED_MAX = 3, NODES_MAX = (GPU_MAX + 1) * DEVICE_NODES_MAX };

/* What the nodes are needed for. */
struct purpose {
    const char *if_missing, *to_create, *if_closed;
};

static const struct purpose mounting = {
    "so gpufs cannot mount",
    "Run `sudo modprobe fuse`. A container needs `--device /dev/fuse`.",
    "so you cannot mount gpufs yourself",
};

static const struct purpose computing[VENDOR_COUNT] = {
    [VENDOR_AMD] = {"so ROCm can use no GPU",
                    "Run `sudo modprobe amdgpu`, on a kernel built with CONFIG_HSA_AMD. A "
                    "container needs `--device /dev/kfd`.",
                    "and one such node stops ROCm for all GPUs"},
    [VENDOR_NVIDIA] = {"which CUDA needs",
                       "Run `sudo nvidia-smi` and `sudo nvidia-modprobe -u -c 0`, which make the "
                       "nodes; do so at every boot.",
                       "which CUDA needs"},
    [VENDOR_INTEL] = {"which Level Zero and OpenCL need", "Run `sudo udevadm trigger`.",
                      "which Level Zero and OpenCL need"},
};

struct obstacle {
    const char *path;
    int error; /* ENOENT, EACCES, or what else access() gave */
    gid_t group;
    bool open_to_group;
};

struct obstacles {
    size_t count;
    struct obstacle all[NODES_MAX];
};

static void try_node(struct obstacles *obstacles, const char *path)
{
    /* MIG's capability nodes are only ever read. */
    bool read_only = strstr(path, "/nvidia-caps/") != NULL;
    mode_t group_bits = read_only ? S_IRGRP : S_IRGRP | S_IWGRP;
    struct obstacle obstacle = {.path = path};
    struct stat node;
    if (stat(path, &node) < 0) {
        obstacle.error = errno;
    } else if (!S_ISCHR(node.st_mode)) {
        obstacle.error = ENOENT;
    } else if (access(path, read_only ? R_OK : R_OK | W_OK) < 0) {
        obstacle.error = errno;
        obstacle.group = node.st_gid;
        obstacle.open_to_group = (node.st_mode & group_bits) == group_bits;
    }
    for (size_t i = 0; i < obstacles->count; i++)
        if (strcmp(obstacles->all[i].path, path) == 0)
            return;
    if (obstacle.error)
        obstacles->all[obstacles->count++] = obstacle;
}

static void try_nodes(struct obstacles *obstacles, enum vendor vendor, const struct node_list *list)
{
    for (unsigned i = 0; i < list->count; i++) {
        const char *path = list->paths[i];
        bool for_graphics =
            vendor == VENDOR_NVIDIA && (strstr(path, "/dri/") || strstr(path, "modeset"));
        if (!for_graphics)
            try_node(obstacles, path);
    }
}

static bool has_joined_since_login(const struct group *group, const char *user)
{
    for (char *const *member = group->gr_mem; *member; member++)
        if (strcmp(*member, user) == 0)
            return !group_member(group->gr_gid);
    return false;
}

static void report_closed(struct report *report, const struct obstacle *obstacle, const char *nodes,
                          const struct purpose *purpose)
{
    char number[16];
    const char *user = user_name(getuid());
    const struct group *group = getgrgid(obstacle->group);
    (void)snprintf(number, sizeof(number), "%u", obstacle->group);
    const char *name = group ? group->gr_name : number;
    report_finding(report, SEVERITY_PROBLEM, "You may not open %s (group %s), %s.", nodes, name,
                   purpose->if_closed);
    if (!obstacle->open_to_group || obstacle->group == 0 || group_member(obstacle->group))
        report_fix(report, "Have an admin grant a group of yours mode 0660, in a udev rule.");
    else if (!group)
        report_fix(report, "Join group %s; a container needs `--group-add %s`.", name, name);
    else if (has_joined_since_login(group, user))
        report_fix(report, "Log in again: you joined %s after this login began.", name);
    else
        report_fix(report, "Run `sudo usermod -aG %s %s`, then log in again.", name, user);
}

static void report_obstacle(struct report *report, const struct obstacle *obstacle,
                            const char *nodes, const struct purpose *purpose)
{
    if (obstacle->error == EACCES) {
        report_closed(report, obstacle, nodes, purpose);
    } else if (obstacle->error == ENOENT) {
        report_finding(report, SEVERITY_PROBLEM, "There is no %s, %s.", nodes, purpose->if_missing);
        report_fix(report, "%s", purpose->to_create);
    } else {
        report_finding(report, SEVERITY_PROBLEM, "Access to %s is denied: %s.", nodes,
                       strerror(obstacle->error));
        report_fix(report, "Allow the device in this container, service or job.");
    }
}

static bool have_one_fix(const struct obstacle *a, const struct obstacle *b)
{
    return a->error == b->error && a->group == b->group && a->open_to_group == b->open_to_group;
}

/* Nodes with the same fix make one finding, which names the first few. Empties the list. */
static void report_obstacles(struct report *report, struct obstacles *obstacles,
                             const struct purpose *purpose)
{
    while (obstacles->count > 0) {
        struct obstacle first = obstacles->all[0];
        char nodes[(NAMED_MAX + 1) * (NODE_PATH_SIZE + 2)];
        size_t used = 0, alike = 0, kept = 0;
        for (size_t i = 0; i < obstacles->count; i++) {
            if (!have_one_fix(&first, &obstacles->all[i]))
                obstacles->all[kept++] = obstacles->all[i];
            else if (alike++ < NAMED_MAX)
                used += (size_t)snprintf(nodes + used, sizeof(nodes) - used, "%s%s",
                                         used ? ", " : "", obstacles->all[i].path);
        }
        if (alike > NAMED_MAX)
            (void)snprintf(nodes + used, sizeof(nodes) - used, " or %zu more", alike - NAMED_MAX);
        obstacles->count = kept;
        report_obstacle(report, &first, nodes, purpose);
    }
}

void check_nodes(struct report *report, const struct inventory *inventory)
{
    struct obstacles obstacles = {0};
    for (enum vendor vendor = 0; vendor < VENDOR_COUNT; vendor++) {
        try_nodes(&obstacles, vendor, &inventory->shared_nodes[vendor]);
        for (size_t i = 0; i < inventory->count; i++)
            if (inventory->devices[i].vendor == vendor)
                try_nodes(&obstacles, vendor, &inventory->devices[i].nodes);
        report_obstacles(report, &obstacles, &computing[vendor]);
    }
    try_node(&obstacles, "/dev/fuse");
    report_obstacles(report, &obstacles, &mounting);
}
