/* The entries that come and go. A subject is a session's key, or a GPU's number with a slot's above
 * it. Subjects are part of node ids, which outlive the daemon. */
#include "handlers.h"

_Static_assert((int)SESSION_ID_SIZE <= (int)NODE_NAME_SIZE, "an id must fit a name");

static const struct host *host_of(void *files)
{
    return ((const struct files *)files)->host;
}

const struct gpu *node_gpu(const struct node *node)
{
    return node->family == &session_family ? NULL : node->object;
}

const struct session *node_session(const struct node *node)
{
    return node->family == &session_family ? node->object : NULL;
}

unsigned node_slot(const struct node *node)
{
    return (unsigned)(node->subject / GPU_MAX);
}

const struct session *node_owner(const struct node *node)
{
    return node->family == &slot_family ? node_gpu(node)->holders[node_slot(node)]
                                        : node_session(node);
}

static void describe_by_owner(const struct node *node, struct stat *status)
{
    const struct session *session = node_owner(node);
    if (session) {
        status->st_uid = session->owner.uid;
        status->st_mtime = session->created / SECOND;
    }
}

static const void *find_gpu(void *files, uint64_t subject)
{
    const struct gpu *gpu = host_of(files)->gpus[subject % GPU_MAX];
    bool is_listed = gpu_set_has(host_listed_gpus(host_of(files)), subject % GPU_MAX);
    return is_listed && subject / GPU_MAX < gpu->slot_count ? gpu : NULL;
}

static bool next_among(struct gpu_set gpus, uint64_t *position, uint64_t *subject)
{
    *subject = gpu_set_next(gpus, (unsigned)MIN(*position, GPU_MAX));
    *position = *subject + 1;
    return *subject < GPU_MAX;
}

static bool next_gpu(void *files, const struct node *folder, uint64_t *position, uint64_t *subject)
{
    return next_among(host_listed_gpus(host_of(files)), position, subject);
}

static const char *name_by_number(const struct node *node, char name[NODE_NAME_SIZE])
{
    (void)snprintf(name, NODE_NAME_SIZE, "%u",
                   node->family == &slot_family ? node_slot(node) : node_gpu(node)->number);
    return name;
}

const struct family gpu_family = {find_gpu, next_gpu, .name = name_by_number};

/* An address can be the id of a missing GPU and of the card in its place, which gets the link. */
static bool next_link(void *files, const struct node *folder, uint64_t *position, uint64_t *subject)
{
    const struct host *host = host_of(files);
    struct gpu_set linked = host_listed_gpus(host);
    FOR_EACH_GPU(number, gpu_set_minus(linked, host->offered)) {
        const struct gpu *gpu = host->gpus[number];
        FOR_EACH_GPU(other, linked)
            if (!gpu_is_present(gpu) && other != number &&
                strcmp(host->gpus[other]->device.id, gpu->device.id) == 0)
                gpu_set_remove(&linked, number);
    }
    return next_among(linked, position, subject);
}

static const char *name_by_id(const struct node *node, char name[NODE_NAME_SIZE])
{
    return node_gpu(node) ? node_gpu(node)->device.id : node_session(node)->id;
}

const struct family gpu_link_family = {find_gpu, next_link, .name = name_by_id};

static bool next_slot(void *files, const struct node *folder, uint64_t *position, uint64_t *subject)
{
    *subject = *position * GPU_MAX + folder->subject;
    return (*position)++ < node_gpu(folder)->slot_count;
}

const struct family slot_family = {find_gpu, next_slot, name_by_number,
                                   .describe = describe_by_owner};

static const void *find_session(void *files, uint64_t subject)
{
    return host_session(host_of(files), subject);
}

static bool next_session(void *files, const struct node *folder, uint64_t *position,
                         uint64_t *subject)
{
    const struct session *session = host_session_after(host_of(files), *position);
    if (session)
        *position = *subject = session->key;
    return session != NULL;
}

static bool look_up_session(void *files, const char *name, uint64_t *subject)
{
    const struct session *session = host_session_named(host_of(files), name);
    *subject = session ? session->key : 0;
    return session != NULL;
}

const struct family session_family = {find_session, next_session, name_by_id, look_up_session,
                                      describe_by_owner};
