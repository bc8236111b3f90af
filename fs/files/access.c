/* The files that tell a job how to reach its GPUs. */
#include "fs/grant/grant.h"
#include "handlers.h"

static int access_of(const struct view *view, struct access *access)
{
    return access_init(access, files_of(view)->host, node_session(&view->node),
                       node_gpu(&view->node), view->why);
}

static int print_path(void *out, const char *path)
{
    (void)fprintf(out, "%s\n", path);
    return 0;
}

int show_nodes(const struct view *view, FILE *out)
{
    struct access access;
    int error = access_of(view, &access);
    return error ? error : access_each_node(&access, print_path, out);
}

static int show_variables(const struct view *view, enum job_place place, const char *prefix,
                          FILE *out)
{
    struct access access;
    int error = access_of(view, &access);
    if (error)
        return error;
    /* The job runs as the owner, and in the reader's cgroup if it is the owner who reads. */
    uid_t user = access.session ? access.session->owner.uid : view->reader;
    access.is_fenced = fence_applies(files_of(view)->enforcement, user,
                                     view->reader == user ? view->reader_thread : 0);
    if (access.is_fenced)
        access.openable =
            gpu_set_or(fence_openable(files_of(view)->enforcement, user), access.gpus);
    environment_print(&access, place, prefix, out);
    return 0;
}

int show_env(const struct view *view, FILE *out)
{
    return show_variables(view, JOB_ON_HOST, "", out);
}

int show_env_sh(const struct view *view, FILE *out)
{
    return show_variables(view, JOB_ON_HOST, "export ", out);
}

int show_env_container(const struct view *view, FILE *out)
{
    return show_variables(view, JOB_IN_CONTAINER, "", out);
}

int show_devices(const struct view *view, FILE *out)
{
    struct access access;
    int error = access_of(view, &access);
    return error ? error : container_print_devices(&access, out, view->why);
}

int show_oci(const struct view *view, FILE *out)
{
    struct access access;
    int error = access_of(view, &access);
    return error ? error : container_print_oci(&access, out, view->why);
}

int show_docker_args(const struct view *view, FILE *out)
{
    struct access access;
    int error = access_of(view, &access);
    return error ? error : container_print_arguments(&access, out, view->why);
}
