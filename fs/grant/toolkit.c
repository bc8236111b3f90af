#include "toolkit.h"

#include "fs/util/json.h"
#include "fs/util/log.h"
#include "fs/util/paths.h"
#include "fs/util/text.h"
#include "gpu_variables.h"

#include <sys/stat.h>
#include <yaml.h>

#define KIND "nvidia.com/gpu"

/* The deepest that is needed is an argument, in the list of a hook. */
enum { DEPTH_MAX = 4, FILE_SIZE_MAX = 4 << 20 };

/* In the engines' order of preference. YAML includes JSON. */
static const char *const paths[] = {"/var/run/cdi/nvidia.yaml", "/var/run/cdi/nvidia.json",
                                    "/etc/cdi/nvidia.yaml", "/etc/cdi/nvidia.json"};

static const char *text_of(const yaml_node_t *node)
{
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

static const yaml_node_t *find_at_top(yaml_document_t *document, const char *key)
{
    const yaml_node_t *top = yaml_document_get_root_node(document);
    if (!top || top->type != YAML_MAPPING_NODE)
        return NULL;
    for (const yaml_node_pair_t *pair = top->data.mapping.pairs.start;
         pair < top->data.mapping.pairs.top; pair++)
        if (strcmp(text_of(yaml_document_get_node(document, pair->key)), key) == 0)
            return yaml_document_get_node(document, pair->value);
    return NULL;
}

/* Every scalar becomes a string. NULL when out of memory. */
static json_t *to_json(yaml_document_t *document, const yaml_node_t *node, int depth)
{
    if (!node || depth > DEPTH_MAX)
        return json_null();
    if (node->type == YAML_SCALAR_NODE)
        return json_string(text_of(node));
    if (node->type == YAML_SEQUENCE_NODE) {
        json_t *array = json_array();
        for (const yaml_node_item_t *item = node->data.sequence.items.start;
             item < node->data.sequence.items.top; item++)
            array = json_append(
                array, to_json(document, yaml_document_get_node(document, *item), depth + 1));
        return array;
    }
    json_auto_t *object = json_object();
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++)
        if (json_object_set_new(
                object, text_of(yaml_document_get_node(document, pair->key)),
                to_json(document, yaml_document_get_node(document, pair->value), depth + 1)) < 0)
            return NULL;
    return json_incref(object);
}

static int parse_edits(FILE *file, const char *path, json_t **edits, struct refusal *why)
{
    yaml_parser_t parser;
    yaml_document_t document;
    if (!yaml_parser_initialize(&parser))
        return -ENOMEM;
    yaml_parser_set_input_file(&parser, file);
    int error = 0;
    if (!yaml_parser_load(&parser, &document)) {
        error = parser.problem ? REFUSE(why, EINVAL, "%s:%zu: %s", path,
                                        parser.problem_mark.line + 1, parser.problem)
                               : -ENOMEM;
    } else {
        if (strcmp(text_of(find_at_top(&document, "kind")), KIND) != 0)
            error = REFUSE(why, EINVAL, "%s is not of the kind " KIND, path);
        else if (!(*edits = to_json(&document, find_at_top(&document, "containerEdits"), 0)))
            error = -ENOMEM;
        yaml_document_delete(&document);
    }
    yaml_parser_delete(&parser);
    return error;
}

static int read_edits(const char *path, json_t **edits, struct refusal *why)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return -ENOENT;
    if (!S_ISREG(status.st_mode) || status.st_size > FILE_SIZE_MAX)
        return REFUSE(why, EINVAL, "%s is no plain file of at most 4 MiB", path);
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    if (!file && (errno == ENOMEM || errno == EMFILE || errno == ENFILE))
        return -ENOMEM;
    if (!file)
        return REFUSE(why, EINVAL, "%s cannot be read: %s", path, strerror(errno));
    return parse_edits(file, path, edits, why);
}

/* An engine passes over a CDI file with a key that it does not know, so only these four are copied.
 * The first two must be there. */
static int copy_items(const json_t *items, const char *const keys[4], json_t **copies)
{
    *copies = json_array();
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *values[4];
        for (size_t key = 0; key < COUNT_OF(values); key++)
            values[key] = json_object_get(json_array_get(items, i), keys[key]);
        if (!json_string_length(values[0]) || !json_string_length(values[1]))
            return -EINVAL;
        *copies =
            json_append(*copies, json_pack("{sO sO sO* sO*}", keys[0], values[0], keys[1],
                                           values[1], keys[2], values[2], keys[3], values[3]));
    }
    return *copies ? 0 : -ENOMEM;
}

/* The file's NVIDIA_VISIBLE_DEVICES=void would replace the session's. */
static json_t *copy_env(const json_t *lines)
{
    json_t *env = json_array();
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const char *line = json_string_value(json_array_get(lines, i));
        if (line && strchr(line, '=') && !gpu_variable_find(line))
            env = json_append(env, json_string(line));
    }
    return env;
}

static bool is_gone(const json_t *path)
{
    return access(json_string_value(path), F_OK) < 0 && errno == ENOENT;
}

/* An upgrade of the driver renames its libraries, and may leave the file as it is. */
static int need_paths(struct toolkit *toolkit, const char *path, const json_t *items,
                      const char *key)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *needed = json_object_get(json_array_get(items, i), key);
        if (json_array_append(toolkit->needed, needed) < 0)
            return -ENOMEM;
        if (is_gone(needed))
            return REFUSE(&toolkit->trouble, EINVAL, "%s names %s, which is gone", path,
                          json_string_value(needed));
    }
    return 0;
}

/* Its device nodes are left out, since a session has its own. */
static int load(struct toolkit *toolkit, const char *path)
{
    static const char *const mount_keys[] = {"hostPath", "containerPath", "options", "type"};
    static const char *const hook_keys[] = {"hookName", "path", "args", "env"};
    json_auto_t *edits = NULL, *mounts = NULL, *hooks = NULL;
    int error = read_edits(path, &edits, &toolkit->trouble);
    if (error)
        return error;
    error = copy_items(json_object_get(edits, "mounts"), mount_keys, &mounts)
                ?: copy_items(json_object_get(edits, "hooks"), hook_keys, &hooks);
    if (error == -EINVAL)
        return REFUSE(&toolkit->trouble, EINVAL, "%s has a mount or hook without its paths", path);
    if (!error && json_array_size(mounts) == 0)
        return REFUSE(&toolkit->trouble, EINVAL, "%s lists no library for all its devices", path);
    if (!error)
        error = need_paths(toolkit, path, mounts, "hostPath")
                    ?: need_paths(toolkit, path, hooks, "path");
    if (error)
        return error;
    if (!(toolkit->env = copy_env(json_object_get(edits, "env"))))
        return -ENOMEM;
    toolkit->path = path;
    toolkit->mounts = json_incref(mounts);
    toolkit->hooks = json_incref(hooks);
    return 0;
}

static uint64_t add_to_stamp(uint64_t stamp, const json_t *needed)
{
    for (size_t i = 0; i < json_array_size(needed); i++)
        stamp = stamp * 31 + is_gone(json_array_get(needed, i));
    return stamp;
}

int toolkit_refresh(struct toolkit *toolkit)
{
    uint64_t stamps[COUNT_OF(paths)];
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        stamps[i] = path_stamp(paths[i]);
    uint64_t of_files = text_hash((const char *)stamps, sizeof(stamps));
    if (add_to_stamp(of_files, toolkit->needed) == toolkit->stamp)
        return 0;
    struct toolkit fresh = {.logs = toolkit->logs, .needed = json_array()};
    for (size_t i = 0; i < COUNT_OF(paths) && !fresh.path; i++) {
        if (load(&fresh, paths[i]) == -ENOMEM) {
            toolkit_done(&fresh);
            return -ENOMEM;
        }
    }
    fresh.stamp = add_to_stamp(of_files, fresh.needed);
    if (fresh.logs && *fresh.trouble.sentence &&
        strcmp(fresh.trouble.sentence, toolkit->trouble.sentence) != 0)
        log_line(LOG_WARNING, "containers get no libraries from this CDI file: %s",
                 fresh.trouble.sentence);
    toolkit_done(toolkit);
    *toolkit = fresh;
    return 0;
}

void toolkit_done(struct toolkit *toolkit)
{
    json_decref(toolkit->needed);
    json_decref(toolkit->env);
    json_decref(toolkit->mounts);
    json_decref(toolkit->hooks);
}
