/* gpus/N/runtimes. The search for what is installed runs ldconfig and reads /opt, which may be on a
 * network file system that hangs, so a worker does it while the open waits. */
#include "fs/reports/runtime_facts.h"
#include "handlers.h"

#define SEARCH_TIMEOUT (5 * SECOND)

struct runtime_search {
    struct task task;
    struct installed_runtimes installed; /* the worker's while it runs, as is `error` */
    int error;

    sd_event_source *timer;
    struct listeners readers;
    bool is_running, is_overdue;
    bool is_fresh; /* only while the readers who waited for it are answered */
};

static void search_host(struct task *task)
{
    struct runtime_search *search = (struct runtime_search *)task;
    search->error = runtimes_find_installed(&search->installed);
}

static void finish_search(struct task *task, bool is_wanted)
{
    struct runtime_search *search = (struct runtime_search *)task;
    search->timer = sd_event_source_unref(search->timer);
    search->is_running = search->is_overdue = false;
    search->is_fresh = true;
    listeners_dismiss(&search->readers, 0);
    search->is_fresh = false;
}

static int on_timeout(sd_event_source *source, uint64_t time, void *context)
{
    struct runtime_search *search = context;
    search->is_overdue = true;
    listeners_dismiss(&search->readers, 0);
    return 0;
}

static int start_search(const struct files *files, struct runtime_search *search)
{
    search->task = (struct task){.work = search_host, .finish = finish_search};
    int error = timer_new(files->runner->loop, &search->timer, moment_now().boot + SEARCH_TIMEOUT,
                          0, on_timeout, search);
    if (!error)
        error = task_start(files->runner->workers, &search->task);
    search->is_running = !error;
    if (error) {
        search->timer = sd_event_source_unref(search->timer);
        search->error = error == -EAGAIN ? -ENOMEM : error; /* EAGAIN would mean "wait" */
    }
    return error;
}

/* Static, so that a search which hangs may outlive every part of the daemon. */
static struct runtime_search the_search;

bool has_runtimes(const struct view *view)
{
    if (the_search.is_fresh || the_search.is_overdue)
        return true;
    if (!the_search.is_running && start_search(files_of(view), &the_search) < 0)
        return true;
    listen_to(&view->handle->listener, &the_search.readers);
    return false;
}

int show_gpu_runtimes(const struct view *view, FILE *out)
{
    const struct gpu *gpu = node_gpu(&view->node);
    bool simulated = files_of(view)->host->inventory->simulated;
    if (the_search.is_overdue)
        return REFUSE(view->why, ETIMEDOUT,
                      "cannot look for runtimes: ldconfig or a folder such as /opt hangs");
    if (the_search.error)
        return REFUSE(view->why, -the_search.error, "cannot look for runtimes: %s",
                      strerror(-the_search.error));
    print_runtimes(out, "", &gpu->device, simulated, &the_search.installed);
    if (gpu->device.vendor == VENDOR_AMD && !simulated)
        (void)fprintf(out, "hsa_override %s\n", *gpu->hsa_override ? gpu->hsa_override : "none");
    return 0;
}
