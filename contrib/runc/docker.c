/* Docker keeps two files about each container in DATA/containers/ID, from where it also mounts
 * /etc/hostname and the like. */
#include "runc.h"

#define FOLDER "/containers/"

/* A container that shares another's network has that one's files, so only DATA is taken. */
static json_t *load_beside(const char *source, const char *container, const char *name)
{
    char path[CLIENT_PATH_SIZE];
    const char *last = NULL;
    for (const char *at = source; (at = strstr(at, FOLDER)); at++)
        last = at;
    if (!last)
        return NULL;
    (void)snprintf(path, sizeof(path), "%.*s" FOLDER "%s/%s", (int)(last - source), source,
                   container, name);
    return document_load(path);
}

static struct docker_facts facts_from(const json_t *config, const json_t *host_config)
{
    const char *name = document_text(config, "Name");
    const char *policy = document_text(host_config, "RestartPolicy.Name");
    json_int_t most =
        json_integer_value(document_find(host_config, "RestartPolicy.MaximumRetryCount"));
    bool has_policy = *policy && strcmp(policy, "no") != 0;
    struct docker_facts facts = {
        .has_policy = has_policy,
        .is_restart = has_policy && json_is_true(document_find(config, "HasBeenStartedBefore")),
        .will_restart =
            has_policy &&
            (most == 0 || json_integer_value(document_find(config, "RestartCount")) < most),
    };
    SET_TEXT(facts.name, name + (*name == '/'));
    return facts;
}

struct docker_facts docker_read_facts(const json_t *spec, const char *container)
{
    const json_t *mounts = json_object_get(spec, "mounts");
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *source = document_text(json_array_get(mounts, i), "source");
        json_auto_t *config = load_beside(source, container, "config.v2.json");
        json_auto_t *host_config = load_beside(source, container, "hostconfig.json");
        if (config && host_config)
            return facts_from(config, host_config);
    }
    return (struct docker_facts){0};
}
