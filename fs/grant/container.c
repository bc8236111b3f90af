/* A grant in the terms of container engines. */
#include "grant.h"

#include "fs/util/json.h"
#include "fs/util/text.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#define CDI_VERSION "0.5.0" /* the newest that podman 4.3 reads */
#define CDI_KIND "gpufs.local/session"

enum { NODES_MAX = (GPU_MAX + VENDOR_COUNT) * DEVICE_NODES_MAX };

struct mapped_node {
    const char *path;
    unsigned major, minor;
    mode_t mode;
    gid_t gid;
};

struct mapping {
    struct refusal *why;
    size_t count;
    struct mapped_node nodes[NODES_MAX];
};

static int map_node(void *context, const char *path)
{
    struct mapping *mapping = context;
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISCHR(status.st_mode))
        return REFUSE(mapping->why, ENODEV, "the device node %s does not exist%s", path,
                      strstr(path, "nvidia") ? "; nvidia-modprobe creates NVIDIA's nodes" : "");
    mapping->nodes[mapping->count++] = (struct mapped_node){
        path, major(status.st_rdev), minor(status.st_rdev), status.st_mode & 0666, status.st_gid};
    return 0;
}

static int map_nodes(const struct access *access, struct mapping *mapping, struct refusal *why)
{
    mapping->why = why;
    mapping->count = 0;
    return access_each_node(access, map_node, mapping);
}

/* The container joins the group of each node, but root's group only where the mode demands it. */
static bool needs_group(const struct mapped_node *node)
{
    return node->gid != 0 || (node->mode & 0066) == 0060;
}

static bool brings_new_group(const struct mapping *mapping, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (mapping->nodes[i].gid == mapping->nodes[index].gid && needs_group(&mapping->nodes[i]))
            return false;
    return needs_group(&mapping->nodes[index]);
}

int container_print_devices(const struct access *access, FILE *out, struct refusal *why)
{
    struct mapping mapping;
    int error = map_nodes(access, &mapping, why);
    for (size_t i = 0; !error && i < mapping.count; i++) {
        const struct mapped_node *node = &mapping.nodes[i];
        (void)fprintf(out, "%s %s %u %u %u\n", node->path, node->path, node->major, node->minor,
                      node->gid);
    }
    return error;
}

int container_print_arguments(const struct access *access, FILE *out, struct refusal *why)
{
    struct mapping mapping;
    int error = map_nodes(access, &mapping, why);
    if (error)
        return error;
    for (size_t i = 0; i < mapping.count; i++)
        (void)fprintf(out, "--device=%s\n", mapping.nodes[i].path);
    for (size_t i = 0; i < mapping.count; i++)
        if (brings_new_group(&mapping, i))
            (void)fprintf(out, "--group-add=%u\n", mapping.nodes[i].gid);
    environment_print(access, JOB_IN_CONTAINER, "--env=", out);
    return 0;
}

static json_t *environment_array(const struct access *access)
{
    struct text lines;
    if (text_start(&lines) < 0)
        return NULL;
    environment_print(access, JOB_IN_CONTAINER, "", lines.stream);
    if (text_finish(&lines, 0) < 0)
        return NULL;
    json_t *array = json_array();
    for (char *rest = lines.bytes; *rest;)
        array = json_append(array, json_string(strsep(&rest, "\n")));
    free(lines.bytes);
    return array;
}

static bool needs_toolkit(const struct access *access)
{
    return access_has_vendor(access, VENDOR_NVIDIA) && !access->host->inventory->simulated;
}

static json_t *oci_mounts(const json_t *mounts)
{
    json_t *array = json_array();
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const json_t *mount = json_array_get(mounts, i);
        array = json_append(array, json_pack("{sO sO sO* sO*}", "source",
                                             json_object_get(mount, "hostPath"), "destination",
                                             json_object_get(mount, "containerPath"), "options",
                                             json_object_get(mount, "options"), "type",
                                             json_object_get(mount, "type")));
    }
    return array;
}

static json_t *oci_hooks(const json_t *hooks)
{
    json_auto_t *stages = json_object();
    for (size_t i = 0; i < json_array_size(hooks); i++) {
        const json_t *hook = json_array_get(hooks, i);
        const char *stage = json_string_value(json_object_get(hook, "hookName"));
        json_t *earlier = json_incref(json_object_get(stages, stage)) ?: json_array();
        json_t *entry =
            json_pack("{sO sO* sO*}", "path", json_object_get(hook, "path"), "args",
                      json_object_get(hook, "args"), "env", json_object_get(hook, "env"));
        if (json_object_set_new(stages, stage, json_append(earlier, entry)) < 0)
            return NULL;
    }
    return json_incref(stages);
}

static bool add_libraries_to_oci(json_t *fragment, const struct toolkit *toolkit)
{
    json_t *env = json_object_get(json_object_get(fragment, "process"), "env");
    return !toolkit->path ||
           (json_array_extend(env, toolkit->env) == 0 &&
            json_object_set_new(fragment, "mounts", oci_mounts(toolkit->mounts)) == 0 &&
            json_object_set_new(fragment, "hooks", oci_hooks(toolkit->hooks)) == 0);
}

int container_print_oci(const struct access *access, struct toolkit *toolkit, FILE *out,
                        struct refusal *why)
{
    struct mapping mapping;
    int error = map_nodes(access, &mapping, why);
    if (error)
        return error;
    json_t *devices = json_array(), *rules = json_array(), *groups = json_array();
    for (size_t i = 0; i < mapping.count; i++) {
        const struct mapped_node *node = &mapping.nodes[i];
        devices = json_append(devices,
                              json_pack("{ss ss si si si si sI}", "path", node->path, "type", "c",
                                        "major", node->major, "minor", node->minor, "fileMode",
                                        node->mode, "uid", 0, "gid", (json_int_t)node->gid));
        rules =
            json_append(rules, json_pack("{sb ss si si ss}", "allow", true, "type", "c", "major",
                                         node->major, "minor", node->minor, "access", "rw"));
        if (brings_new_group(&mapping, i))
            groups = json_append(groups, json_integer(node->gid));
    }
    json_t *fragment = json_pack("{s{so s{so}} s{so s{so}}}", "process", "env",
                                 environment_array(access), "user", "additionalGids", groups,
                                 "linux", "devices", devices, "resources", "devices", rules);
    if (needs_toolkit(access) &&
        (toolkit_refresh(toolkit) < 0 || !add_libraries_to_oci(fragment, toolkit))) {
        json_decref(fragment);
        return -ENOMEM;
    }
    error = json_print(fragment, JSON_INDENT(2), out);
    (void)fputc('\n', out);
    return error;
}

static int add_cdi_node(void *context, const char *path)
{
    json_t **nodes = context;
    *nodes = json_append(*nodes, json_pack("{ss}", "path", path));
    return 0;
}

static bool add_libraries_to_cdi(json_t *edits, const struct toolkit *toolkit)
{
    return !toolkit->path || (json_array_extend(json_object_get(edits, "env"), toolkit->env) == 0 &&
                              json_object_set(edits, "mounts", toolkit->mounts) == 0 &&
                              json_object_set(edits, "hooks", toolkit->hooks) == 0);
}

/* The engine looks each node up when a container starts, so one may be created after the grant. */
json_t *container_cdi_spec(const struct access *access, struct toolkit *toolkit)
{
    json_t *nodes = json_array();
    access_each_node(access, add_cdi_node, &nodes);
    json_auto_t *edits =
        json_pack("{so so}", "env", environment_array(access), "deviceNodes", nodes);
    if (needs_toolkit(access) &&
        (toolkit_refresh(toolkit) < 0 || !add_libraries_to_cdi(edits, toolkit)))
        return NULL;
    return json_pack("{ss ss s[{ss sO}]}", "cdiVersion", CDI_VERSION, "kind", CDI_KIND, "devices",
                     "name", access->session->id, "containerEdits", edits);
}
