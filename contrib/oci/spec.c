/* Reading and changing a container's OCI configuration. */
#include "gpu_nodes.h"
#include "oci.h"

#include <fnmatch.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define KEEP_GROUPS "run.oci.keep_original_groups"

enum { ID_LENGTH = 64, DESCRIBED_ARGS_MAX = 32 };

/* No field holds the id, but these files are mounted from .../ID/userdata/, even in a pod. */
static const char *id_in_mount(const json_t *mount)
{
    const char *destination = document_text(mount, "destination"),
               *source = document_text(mount, "source");
    if (strcmp(destination, "/run/.containerenv") != 0 && strcmp(destination, "/etc/hostname") != 0)
        return NULL;
    for (const char *slash = source; (slash = strchr(slash, '/')); slash++)
        if (strspn(slash + 1, "0123456789abcdef") == ID_LENGTH &&
            has_prefix(slash + 1 + ID_LENGTH, "/userdata/"))
            return slash + 1;
    return NULL;
}

int spec_find_id(const json_t *spec, char id[SESSION_ID_SIZE])
{
    const json_t *mounts = json_object_get(spec, "mounts");
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *found = id_in_mount(json_array_get(mounts, i));
        if (found) {
            (void)snprintf(id, SESSION_ID_SIZE, "%.*s", ID_LENGTH, found);
            return 0;
        }
    }
    return -ENOENT;
}

void spec_describe_command(const json_t *spec, char word[COMMAND_WORD_SIZE])
{
    char *args[DESCRIBED_ARGS_MAX + 1] = {0};
    for (size_t i = 0; i < DESCRIBED_ARGS_MAX; i++)
        args[i] = (char *)json_string_value(json_array_get(document_find(spec, "process.args"), i));
    *word = '\0';
    /* `--init` puts the engine's own program and `--` first. */
    if (args[0])
        command_describe(args[1] && args[2] && strcmp(args[1], "--") == 0 ? args + 2 : args, word);
}

static bool is_gpu_path(const char *path)
{
    static const char *const patterns[] = {
        "/dev", "/dev/", "/dev/dri", "/dev/dri/", "/dev/dri/renderD*", "/dev/nvidia[0-9]*"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], path, 0) == 0)
            return true;
    return false;
}

static bool is_gpu_number(json_int_t major, json_int_t minor)
{
    return major == DRM_MAJOR || (major == NVIDIA_MAJOR && minor <= NVIDIA_LAST_GPU_MINOR);
}

static bool is_gpu_device(const json_t *device)
{
    return strcmp(document_text(device, "type"), "b") != 0 &&
           is_gpu_number(json_integer_value(json_object_get(device, "major")),
                         json_integer_value(json_object_get(device, "minor")));
}

static bool mounts_gpu_node(const json_t *mount)
{
    struct stat node;
    const char *source = document_text(mount, "source");
    return *source == '/' && stat(source, &node) == 0 && S_ISCHR(node.st_mode) &&
           is_gpu_number(major(node.st_rdev), minor(node.st_rdev));
}

/* A node can have any name, so its major and minor numbers are checked too. */
static const char *find_gpu_path(const json_t *items, const char *key,
                                 bool (*has_gpu_number)(const json_t *item))
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (is_gpu_path(document_text(item, key)) || has_gpu_number(item))
            return document_text(item, key);
    }
    return NULL;
}

/* A rootless engine passes devices as mounts. */
const char *spec_find_gpu_path(const json_t *spec)
{
    const char *path = find_gpu_path(document_find(spec, "linux.devices"), "path", is_gpu_device);
    return path ? path : find_gpu_path(document_find(spec, "mounts"), "source", mounts_gpu_node);
}

/* A rule without a number covers them all. */
static bool opens_gpus(const json_t *rule)
{
    const json_t *major = json_object_get(rule, "major");
    return json_is_true(json_object_get(rule, "allow")) &&
           strcmp(document_text(rule, "access"), "m") != 0 &&
           strcmp(document_text(rule, "type"), "b") != 0 &&
           (!json_is_integer(major) || json_integer_value(major) < 0 || is_gpu_device(rule));
}

bool spec_allows_gpus(const json_t *spec)
{
    const json_t *rules = document_find(spec, "linux.resources.devices");
    for (size_t i = 0; i < json_array_size(rules); i++)
        if (opens_gpus(json_array_get(rules, i)))
            return true;
    return false;
}

static int same_variable(const json_t *ours, const json_t *theirs)
{
    const char *a = json_string_value(ours), *b = json_string_value(theirs);
    return a && b && strncmp(a, b, strcspn(a, "=") + 1) == 0;
}

static int same_path(const json_t *ours, const json_t *theirs)
{
    return strcmp(document_text(ours, "path"), document_text(theirs, "path")) == 0;
}

static int same_destination(const json_t *ours, const json_t *theirs)
{
    return strcmp(document_text(ours, "destination"), document_text(theirs, "destination")) == 0;
}

static int merge(json_t *spec, const json_t *fragment, const char *path,
                 int (*replaces)(const json_t *ours, const json_t *theirs))
{
    json_t *items = document_find(fragment, path);
    if (!items)
        return 0;
    json_t *array = document_make(spec, path, json_array());
    for (size_t i = 0; i < json_array_size(items); i++)
        for (size_t old = json_array_size(array); old-- > 0;)
            if (replaces(json_array_get(items, i), json_array_get(array, old)))
                json_array_remove(array, old);
    return json_array_extend(array, items) < 0 ? -ENOMEM : 0;
}

/* In a user namespace the host's group numbers name other groups, or none. What opens the nodes
 * there is a group that the engine's user has on the host, which crun can keep. */
static int add_groups(json_t *spec, const json_t *fragment, bool rootless)
{
    static const char path[] = "process.user.additionalGids";
    if (!rootless)
        return document_find(spec, "linux.gidMappings") ? 0
                                                        : merge(spec, fragment, path, json_equal);
    if (json_array_size(document_find(fragment, path)) == 0)
        return 0;
    json_t *annotations = document_make(spec, "annotations", json_object());
    if (json_object_get(annotations, KEEP_GROUPS))
        return 0;
    return json_object_set_new(annotations, KEEP_GROUPS, json_string("1")) < 0 ? -ENOMEM : 0;
}

/* podman 3.0 leaves out the first rule, which denies all, and crun then lets every node open. */
static int add_rules(json_t *spec, const json_t *fragment)
{
    static const char path[] = "linux.resources.devices";
    if (!document_find(fragment, path))
        return 0;
    json_auto_t *deny = json_pack("{sb ss}", "allow", false, "access", "rwm");
    json_t *rules = document_make(spec, path, json_array());
    if (!json_equal(json_array_get(rules, 0), deny) && json_array_insert(rules, 0, deny) < 0)
        return -ENOMEM;
    return merge(spec, fragment, path, json_equal);
}

int spec_add_access(json_t *spec, const json_t *fragment, bool rootless)
{
    int error = merge(spec, fragment, "process.env", same_variable);
    if (!error)
        error = merge(spec, fragment, "linux.devices", same_path);
    /* Only root has a device cgroup. */
    if (!error && !rootless)
        error = add_rules(spec, fragment);
    return error ? error : add_groups(spec, fragment, rootless);
}

static json_t *hooks_at(json_t *spec, const char *stage)
{
    return document_make(document_make(spec, "hooks", json_object()), stage, json_array());
}

int spec_add_libraries(json_t *spec, const json_t *fragment)
{
    const char *stage;
    json_t *hooks;
    json_object_foreach(json_object_get(fragment, "hooks"), stage, hooks)
        if (json_array_extend(hooks_at(spec, stage), hooks) < 0)
            return -ENOMEM;
    return merge(spec, fragment, "mounts", same_destination);
}

int spec_add_hook(json_t *spec, const char *stage, json_t *hook)
{
    return json_array_insert_new(hooks_at(spec, stage), 0, hook) < 0 ? -ENOMEM : 0;
}

const char *sentence_for_engine(const char *prefix, const char *sentence,
                                char line[CLIENT_SENTENCE_SIZE])
{
    (void)snprintf(line, CLIENT_SENTENCE_SIZE, "%s%s", prefix, sentence);
    for (char *at = line; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
    return line;
}

/* podman drops what a precreate hook prints, and crun what any hook prints. But each runtime names
 * a hook that it cannot run, and nothing below /dev/null can be run, whatever the sentence says. */
int spec_add_refusal(json_t *spec, const char *stage, const char *sentence)
{
    char path[CLIENT_SENTENCE_SIZE];
    sentence_for_engine("/dev/null/ gpufs: ", sentence, path);
    return spec_add_hook(spec, stage, json_pack("{ss s[s]}", "path", path, "args", "gpufs"));
}
