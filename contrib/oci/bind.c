#include "contrib/run/client.h"
#include "keeper.h"
#include "stages.h"

#include <fcntl.h>
#include <limits.h>

static bool is_as_granted(const char *root, const char *id, const char *keeper, const char *gpus)
{
    AUTO_FREE char *held = NULL;
    pid_t bound = keeper_of_session(root, id);
    return bound && bound == strtol(keeper, NULL, 10) &&
           client_read_session(root, id, "gpus", &held) == 0 && strcmp(held, gpus) == 0;
}

int stage_bind(const json_t *state, const char *keeper, const char *gpus, struct refusal *why)
{
    const char *root = client_root(), *id = json_string_value(json_object_get(state, "id"));
    json_int_t pid = json_integer_value(json_object_get(state, "pid"));
    if (!id || !client_id_is_wellformed(id) || pid <= 0)
        return REFUSE(why, EINVAL, "the runtime's state has no container id and pid");

    /* Opened before the checks: a descriptor dies with its session, so if the write succeeds, they
     * were about this session and not about a later one with the same id. */
    char path[PATH_MAX];
    (void)snprintf(path, sizeof(path), "%s/sessions/%s/pid", root, id);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    int error = fd < 0 ? errno : 0;
    if (error && error != ENOENT)
        return REFUSE(why, error, "cannot open %s: %s", path, strerror(error));
    if (error || !is_as_granted(root, id, keeper, gpus))
        return REFUSE(why, ESTALE, "the container lost its GPUs while it started; start it again");
    if (dprintf(fd, "%" JSON_INTEGER_FORMAT "\n", pid) >= 0)
        return 0;
    error = errno;
    return REFUSE(why, error, "cannot bind the session to the container (%s); see %s/errors",
                  strerror(error), root);
}
