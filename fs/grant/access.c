/* Which GPUs a job has, and their device nodes. */
#include "grant.h"

int access_init(struct access *access, const struct host *host, const struct session *session,
                const struct gpu *gpu, struct refusal *why)
{
    *access = (struct access){.host = host, .session = session};
    if (session && session_is_pending(session))
        return REFUSE(why, ENODATA, "the session is still %s; first: cat sessions/%s/wait",
                      session_state_name(session->state), session->id);
    if (session)
        access->gpus = session_gpus(session);
    else
        gpu_set_add(&access->gpus, gpu->number);
    FOR_EACH_GPU(number, access->gpus)
        if (!gpu_is_present(host->gpus[number]))
            return REFUSE(why, ENODEV, "GPU %u is missing; release it and take another", number);
    return 0;
}

unsigned access_slots(const struct access *access, const struct gpu *gpu)
{
    return access->session ? session_slots_on(access->session, gpu->number) : gpu->slot_count;
}

bool access_has_vendor(const struct access *access, enum vendor vendor)
{
    FOR_EACH_GPU(number, access->gpus)
        if (access->host->gpus[number]->device.vendor == vendor)
            return true;
    return false;
}

static bool has_node(const struct node_list *nodes, const char *path)
{
    for (unsigned i = 0; i < nodes->count; i++)
        if (strcmp(nodes->paths[i], path) == 0)
            return true;
    return false;
}

/* Partitions of one card may have a node in common. */
static bool is_listed_before(const struct access *access, const struct gpu *gpu, const char *path)
{
    if (gpu->device.partition < 0)
        return false;
    FOR_EACH_GPU(number, access->gpus)
        if (number < gpu->number && has_node(&access->host->gpus[number]->device.nodes, path))
            return true;
    return false;
}

int access_each_node(const struct access *access, node_fn *take, void *context)
{
    const struct host *host = access->host;
    int error = 0;
    for (unsigned vendor = 0; vendor < VENDOR_COUNT; vendor++) {
        const struct node_list *shared = &host->inventory->shared_nodes[vendor];
        bool is_needed = access_has_vendor(access, vendor);
        for (unsigned i = 0; is_needed && i < shared->count && !error; i++)
            error = take(context, shared->paths[i]);
    }
    FOR_EACH_GPU(number, access->gpus) {
        const struct gpu *gpu = host->gpus[number];
        for (unsigned i = 0; i < gpu->device.nodes.count && !error; i++)
            if (!is_listed_before(access, gpu, gpu->device.nodes.paths[i]))
                error = take(context, gpu->device.nodes.paths[i]);
    }
    return error;
}

static int print_path(void *out, const char *path)
{
    (void)fprintf(out, "%s\n", path);
    return 0;
}

void access_print_nodes(const struct access *access, FILE *out)
{
    (void)access_each_node(access, print_path, out);
}
