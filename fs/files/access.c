/* The files that tell a job how to reach its GPUs. */
#include "fs/grant/grant.h"
#include "fs/session/tracker.h"
#include "handlers.h"

#include <inttypes.h>

struct list {
    FILE *out;
    const char *before;
};

static int print_item(void *context, const char *path)
{
    struct list *list = context;
    (void)fprintf(list->out, "%s%s", list->before, path);
    list->before = ",";
    return 0;
}

/* A launcher has to check the nodes. Reading `nodes` would double its calls to the mount. */
static void print_launchers_lines(const struct access *access, FILE *out)
{
    (void)fputs("GPUFS_NODES=", out);
    (void)access_each_node(access, print_item, &(struct list){out, ""});
    (void)fprintf(out, "\nGPUFS_MARK=%" PRIu64 "\n", mark_of(access->session));
}

/* Indices from 0 are right only behind the job's fence, and name other people's GPUs elsewhere. */
static bool apply_containment(const struct view *view, struct access *access)
{
    const struct session *job =
        view->variant == ACCESS_GRANT
            ? access->session
            : enclosures_session_of(files_of(view)->enclosures, view->reader_thread);
    if (!job || !job->enclosure.is_contained || !gpu_set_within(access->gpus, session_gpus(job)))
        return false;
    access->is_fenced = access->is_contained = true;
    access->openable = session_gpus(job);
    return true;
}

/* The job runs as the owner, and in the reader's cgroup if it is the owner who reads. */
static void apply_enforcement(const struct view *view, struct access *access)
{
    const struct enforcement *enforcement = files_of(view)->enforcement;
    uid_t user = access->session ? access->session->owner.uid : view->reader;
    access->is_fenced =
        enforcement_applies(enforcement, user, view->reader == user ? view->reader_thread : 0);
    if (access->is_fenced)
        access->openable = gpu_set_or(enforcement_openable(enforcement, user), access->gpus);
}

int show_access(const struct view *view, FILE *out)
{
    struct access access;
    int error = access_init(&access, files_of(view)->host, node_session(&view->node),
                            node_gpu(&view->node), view->why);
    if (error)
        return error;
    switch (view->variant) {
    case ACCESS_NODES:
        access_print_nodes(&access, out);
        return 0;
    case ACCESS_DEVICES:
        return container_print_devices(&access, out, view->why);
    case ACCESS_OCI:
        return container_print_oci(&access, files_of(view)->toolkit, out, view->why);
    case ACCESS_DOCKER_ARGS:
        return container_print_arguments(&access, out, view->why);
    case ACCESS_ENV_CONTAINER:
        environment_print(&access, JOB_IN_CONTAINER, "", out);
        return 0;
    default:
        if (!apply_containment(view, &access))
            apply_enforcement(view, &access);
        if (view->variant == ACCESS_ENV_SH)
            environment_print(&access, JOB_IN_SHELL, "export ", out);
        else
            environment_print(&access, JOB_ON_HOST, "", out);
        if (view->variant == ACCESS_GRANT && *access.session->job.command)
            print_launchers_lines(&access, out);
        return 0;
    }
}
