/* Reading and changing a container's OCI configuration. */
#include "hook.h"

#include <fnmatch.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define KEEP_GROUPS "run.oci.keep_original_groups"

enum { ID_LENGTH = 64, KEY_SIZE = 32 };
/* NVIDIA's higher minors are control nodes, which all its GPUs share. */
enum { DRM_MAJOR = 226, NVIDIA_MAJOR = 195, NVIDIA_LAST_GPU_MINOR = 247 };

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* No field holds the id, but these files are mounted from .../ID/userdata/, even in a pod. */
static const char *id_in_mount(const json_t *mount)
{
    const char *destination = text_of(mount, "destination"), *source = text_of(mount, "source");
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

/* Paths are keys with dots between them. Returns the rest after the first key, or NULL. */
static const char *take_key(const char *path, char key[KEY_SIZE])
{
    size_t length = strcspn(path, ".");
    (void)snprintf(key, KEY_SIZE, "%.*s", (int)length, path);
    return path[length] ? path + length + 1 : NULL;
}

static json_t *find(const json_t *object, const char *path)
{
    char key[KEY_SIZE];
    const char *rest = take_key(path, key);
    json_t *member = json_object_get(object, key);
    return rest ? find(member, rest) : member;
}

static json_t *find_or_make_array(json_t *object, const char *path)
{
    char key[KEY_SIZE];
    const char *rest = take_key(path, key);
    json_t *member = json_object_get(object, key);
    if (!member || json_is_null(member)) {
        member = rest ? json_object() : json_array();
        if (json_object_set_new(object, key, member) < 0)
            return NULL;
    }
    return rest ? find_or_make_array(member, rest) : member;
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
    return strcmp(text_of(device, "type"), "b") != 0 &&
           is_gpu_number(json_integer_value(json_object_get(device, "major")),
                         json_integer_value(json_object_get(device, "minor")));
}

static bool mounts_gpu_node(const json_t *mount)
{
    struct stat node;
    const char *source = text_of(mount, "source");
    return *source == '/' && stat(source, &node) == 0 && S_ISCHR(node.st_mode) &&
           is_gpu_number(major(node.st_rdev), minor(node.st_rdev));
}

/* A node can have any name, so its major and minor numbers are checked too. */
static const char *find_gpu_path(const json_t *items, const char *key,
                                 bool (*has_gpu_number)(const json_t *item))
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (is_gpu_path(text_of(item, key)) || has_gpu_number(item))
            return text_of(item, key);
    }
    return NULL;
}

/* A rootless engine passes devices as mounts. */
const char *spec_find_gpu_path(const json_t *spec)
{
    const char *path = find_gpu_path(find(spec, "linux.devices"), "path", is_gpu_device);
    return path ? path : find_gpu_path(find(spec, "mounts"), "source", mounts_gpu_node);
}

static int same_variable(const json_t *ours, const json_t *theirs)
{
    const char *a = json_string_value(ours), *b = json_string_value(theirs);
    return a && b && strncmp(a, b, strcspn(a, "=") + 1) == 0;
}

static int same_path(const json_t *ours, const json_t *theirs)
{
    return strcmp(text_of(ours, "path"), text_of(theirs, "path")) == 0;
}

static int merge(json_t *spec, const json_t *fragment, const char *path,
                 int (*replaces)(const json_t *ours, const json_t *theirs))
{
    json_t *items = find(fragment, path), *array = find_or_make_array(spec, path);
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
    json_t *annotations = json_object_get(spec, "annotations");
    if (!rootless)
        return find(spec, "linux.gidMappings") ? 0 : merge(spec, fragment, path, json_equal);
    if (json_array_size(find(fragment, path)) == 0 || json_object_get(annotations, KEEP_GROUPS))
        return 0;
    return json_object_set_new(annotations, KEEP_GROUPS, json_string("1")) < 0 ? -ENOMEM : 0;
}

int spec_add_access(json_t *spec, const json_t *fragment, bool rootless)
{
    int error = merge(spec, fragment, "process.env", same_variable);
    if (!error)
        error = merge(spec, fragment, "linux.devices", same_path);
    /* Only root has a device cgroup. */
    if (!error && !rootless)
        error = merge(spec, fragment, "linux.resources.devices", json_equal);
    return error ? error : add_groups(spec, fragment, rootless);
}

int spec_add_hook(json_t *spec, json_t *hook)
{
    json_t *hooks = find_or_make_array(spec, "hooks.createRuntime");
    return json_array_insert_new(hooks, 0, hook) < 0 ? -ENOMEM : 0;
}

/* podman drops what a precreate hook prints, and crun what any hook prints. But each runtime names
 * a hook that it cannot run, and nothing below /dev/null can be run, whatever the sentence says. */
int spec_add_refusal(json_t *spec, const char *sentence)
{
    char path[CLIENT_SENTENCE_SIZE];
    (void)snprintf(path, sizeof(path), "/dev/null/ gpufs: %s", sentence);
    for (char *at = path; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
    return spec_add_hook(spec, json_pack("{ss s[s]}", "path", path, "args", "gpufs"));
}
