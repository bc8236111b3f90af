/* Device nodes, /dev/fuse among them, that are missing or that this user may not open. None is
 * opened, since that would wake its GPU. */
#include "check.h"
#include "fs/util/passwd.h"

#include <grp.h>
#include <sys/stat.h>

enum { NAMED_MAX = 3, NODES_MAX = (GPU_MAX + 1) * DEVICE_NODES_MAX };

/* The parts of a report that depend on what the nodes are for. */
struct wording {
    const char *if_missing, *how_to_create, *if_denied;
};

static const struct wording fuse_wording = {
    "so gpufs cannot mount",
    "Run `sudo modprobe fuse`. A container needs `--device /dev/fuse`.",
    "so you cannot mount gpufs yourself",
};

static const struct wording gpu_wording[VENDOR_COUNT] = {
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

struct bad_node {
    const char *path;
    int error; /* ENOENT, EACCES, or what else access() gave */
    gid_t group;
    bool open_to_group;
};

struct bad_nodes {
    size_t count;
    gid_t needed_group; /* of a node that this user may open, but not everybody; or 0 */
    struct bad_node all[NODES_MAX];
};

static void check_node(struct bad_nodes *list, const char *path)
{
    /* MIG's capability nodes are only ever read. */
    bool read_only = strstr(path, "/nvidia-caps/") != NULL;
    mode_t group_bits = read_only ? S_IRGRP : S_IRGRP | S_IWGRP;
    struct bad_node bad = {.path = path};
    struct stat node;
    if (stat(path, &node) < 0) {
        bad.error = errno;
    } else if (!S_ISCHR(node.st_mode)) {
        bad.error = ENOENT;
    } else if (access(path, read_only ? R_OK : R_OK | W_OK) < 0) {
        bad.error = errno;
        bad.group = node.st_gid;
        bad.open_to_group = (node.st_mode & group_bits) == group_bits;
    } else if (!(node.st_mode & S_IROTH) && (node.st_mode & group_bits) == group_bits) {
        list->needed_group = node.st_gid;
    }
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->all[i].path, path) == 0)
            return;
    if (bad.error)
        list->all[list->count++] = bad;
}

static void check_compute_nodes(struct bad_nodes *list, enum vendor vendor,
                                const struct node_list *nodes)
{
    for (unsigned i = 0; i < nodes->count; i++) {
        const char *path = nodes->paths[i];
        bool for_graphics =
            vendor == VENDOR_NVIDIA && (strstr(path, "/dri/") || strstr(path, "modeset"));
        if (!for_graphics)
            check_node(list, path);
    }
}

static bool has_joined_since_login(const struct group *group, const char *user)
{
    for (char *const *member = group->gr_mem; *member; member++)
        if (strcmp(*member, user) == 0)
            return !group_member(group->gr_gid);
    return false;
}

static void report_denied(const struct bad_node *bad, const char *nodes,
                          const struct wording *wording)
{
    char number[16], user[USER_NAME_SIZE];
    passwd_user_name(getuid(), user);
    const struct group *group = getgrgid(bad->group);
    (void)snprintf(number, sizeof(number), "%u", bad->group);
    const char *name = group ? group->gr_name : number;
    report_line(LINE_PROBLEM, "You may not open %s (group %s), %s.", nodes, name,
                wording->if_denied);
    if (!bad->open_to_group || bad->group == 0 || group_member(bad->group))
        report_line(LINE_FIX, "Have an admin grant a group of yours mode 0660, in a udev rule.");
    else if (!group)
        report_line(LINE_FIX, "Join group %s; a container needs `--group-add %s`.", name, name);
    else if (has_joined_since_login(group, user))
        report_line(LINE_FIX, "Log in again: you joined %s after this login began.", name);
    else
        report_line(LINE_FIX, "Run `sudo usermod -aG %s %s`, then log in again.", name, user);
}

static void report_bad_node(const struct bad_node *bad, const char *nodes,
                            const struct wording *wording)
{
    if (bad->error == EACCES) {
        report_denied(bad, nodes, wording);
    } else if (bad->error == ENOENT) {
        report_line(LINE_PROBLEM, "There is no %s, %s.", nodes, wording->if_missing);
        report_line(LINE_FIX, "%s", wording->how_to_create);
    } else {
        report_line(LINE_PROBLEM, "Access to %s is denied: %s.", nodes, strerror(bad->error));
        report_line(LINE_FIX, "Allow the device in this container, service or job.");
    }
}

static bool have_same_fix(const struct bad_node *a, const struct bad_node *b)
{
    return a->error == b->error && a->group == b->group && a->open_to_group == b->open_to_group;
}

/* Nodes with the same fix make one problem, which names the first few. Empties the list. */
static void report_bad_nodes(struct bad_nodes *list, const struct wording *wording)
{
    while (list->count > 0) {
        struct bad_node first = list->all[0];
        char nodes[(NAMED_MAX + 1) * (NODE_PATH_SIZE + 2)];
        size_t used = 0, alike = 0, kept = 0;
        for (size_t i = 0; i < list->count; i++) {
            if (!have_same_fix(&first, &list->all[i]))
                list->all[kept++] = list->all[i];
            else if (alike++ < NAMED_MAX)
                used += (size_t)snprintf(nodes + used, sizeof(nodes) - used, "%s%s",
                                         used ? ", " : "", list->all[i].path);
        }
        if (alike > NAMED_MAX)
            (void)snprintf(nodes + used, sizeof(nodes) - used, " or %zu more", alike - NAMED_MAX);
        list->count = kept;
        report_bad_node(&first, nodes, wording);
    }
}

/* Whoever installs gpufs can usually open the GPUs, and would not learn that the others cannot. */
static void report_needed_group(gid_t gid)
{
    const struct group *group = gid ? getgrgid(gid) : NULL;
    if (!group)
        return;
    report_line(LINE_NOTE, "Other users can run jobs only if they are in the group %s.",
                group->gr_name);
    report_line(LINE_FIX, "Run `sudo usermod -aG %s USER` for each, and have them log in again.",
                group->gr_name);
}

void check_nodes(const struct inventory *inventory)
{
    struct bad_nodes list = {0};
    for (enum vendor vendor = 0; vendor < VENDOR_COUNT; vendor++) {
        check_compute_nodes(&list, vendor, &inventory->shared_nodes[vendor]);
        for (size_t i = 0; i < inventory->count; i++)
            if (inventory->devices[i].vendor == vendor)
                check_compute_nodes(&list, vendor, &inventory->devices[i].nodes);
        report_bad_nodes(&list, &gpu_wording[vendor]);
    }
    report_needed_group(list.needed_group);
    check_node(&list, "/dev/fuse");
    report_bad_nodes(&list, &fuse_wording);
}
