/* `docker exec` and health checks. Docker describes their process in a file of its own, from the
 * container's settings, which know nothing of the GPUs. */
#include "runc.h"

static bool has_item(const json_t *array, const json_t *item)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), item))
            return true;
    return false;
}

int exec_prepare(json_t *spec, const json_t *fragment, const json_t *own_env)
{
    json_auto_t *note = json_pack("{so s[]}", "process",
                                  json_deep_copy(document_find(fragment, "process")), "replaced");
    if (document_find(spec, "linux.gidMappings"))
        json_object_del(json_object_get(note, "process"), "user");
    for (size_t i = 0; i < json_array_size(own_env); i++) {
        json_t *line = json_array_get(own_env, i);
        if (!has_item(document_find(spec, "process.env"), line) &&
            json_array_append(json_object_get(note, "replaced"), line) < 0)
            return -ENOMEM;
    }
    AUTO_FREE char *text = json_dumps(note, JSON_COMPACT);
    json_t *annotations = document_make(spec, "annotations", json_object());
    return json_object_set_new(annotations, ACCESS_NOTE, json_string(text)) < 0 ? -ENOMEM : 0;
}

/* A value that is not the container's own comes from `docker exec -e`, and wins. */
static int add_access(json_t *spec, const json_t *note)
{
    json_auto_t *chosen = json_pack("{s{s[]}}", "process", "env");
    const json_t *env = document_find(spec, "process.env");
    for (size_t i = 0; i < json_array_size(env); i++) {
        json_t *line = json_array_get(env, i);
        if (!has_item(json_object_get(note, "replaced"), line) &&
            json_array_append(document_find(chosen, "process.env"), line) < 0)
            return -ENOMEM;
    }
    return spec_add_access(spec, note, false) ?: spec_add_access(spec, chosen, false);
}

int exec_in_container(const struct call *call, struct refusal *why)
{
    const char *path = call_option(call, "process", "p");
    json_auto_t *state = path ? call_ask_state(call) : NULL;
    if (state_note(state, WAITING_NOTE))
        return REFUSE(why, EAGAIN, NOT_STARTED "it waits for its GPUs; `docker logs` says why");
    const char *text = state_note(state, ACCESS_NOTE);
    if (text) {
        json_auto_t *note = document_parse(text);
        json_auto_t *spec = json_pack("{so}", "process", document_load(path));
        if (!note || !spec || add_access(spec, note) < 0 ||
            document_save(json_object_get(spec, "process"), JSON_COMPACT, path) < 0)
            return REFUSE(why, EIO, "cannot add the GPUs' variables to %s", path);
    }
    return call_pass_to(call, "runc", why);
}
