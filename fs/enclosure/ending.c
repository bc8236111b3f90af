/* When a job with an enclosure is over: once the cgroup that holds its session is empty, or once
 * its process has exited and nothing that it left in its scopes has its GPUs open. */
#include "array.h"
#include "fs/session/tracker.h"
#include "internal.h"
#include "probe.h"

#include <fcntl.h>
#include <sys/stat.h>

/* An exit is noticed at once. This is for a process that leaves the cgroup alive. */
#define CGROUP_PAUSE SECOND
/* The kernel may count a process for a moment after its exit. */
#define EXIT_PAUSE (10 * MILLISECOND)
#define SEARCH_PAUSE (250 * MILLISECOND)

static void end(const struct enclosed_job *job)
{
    alloc_job_ended(job->enclosures->runner->alloc, job->key);
    runner_catch_up_soon(job->enclosures->runner);
}

/* A cgroup that holds a session */

/* cgroup.events cannot be relied on: it tells nothing if the cgroup is removed at once. So one
 * process is watched, and after its exit the next. Returns whether there may be one. */
static bool watch_a_member(struct enclosed_job *job, const struct session *session,
                           const char *cgroup)
{
    struct pid_list list = {0};
    struct process_id id;
    if (job->member && !exit_watch_is_over(job->member))
        return true;
    job->member = exit_watch_free(job->member);
    int error = cgroup_list_few(&job->enclosures->tree, cgroup, &list);
    for (size_t i = 0; !job->member && i < list.count; i++)
        if (list.pids[i] > 0 && process_identify(list.pids[i], &id) == 0 &&
            exit_watch_new(job->enclosures->exits, id, job->key, !session->waiter, &job->member) ==
                0 &&
            exit_watch_is_over(job->member))
            job->member = exit_watch_free(job->member);
    free(list.pids);
    return list.count > 0 || error == -E2BIG;
}

static void look_at_cgroup(struct enclosed_job *job, const struct session *session)
{
    const struct cgroups *tree = &job->enclosures->tree;
    const struct job_cgroup *cgroup = SLIST_FIRST(&job->cgroups);
    uint64_t inode = 0;
    int error = cgroup ? cgroup_inode(tree, cgroup->name, &inode) : 0;
    /* A service that starts again gets a new cgroup under the same name. */
    bool is_gone = error ? error == -ENOENT : inode != session->enclosure.cgroup;
    if (!cgroup || is_gone || cgroup_is_populated(tree, cgroup->name) == 0) {
        end(job);
        return;
    }
    bool has_member = !tracker_has_seen_exit(session) || watch_a_member(job, session, cgroup->name);
    if (!has_member)
        wake_after(job->timer, EXIT_PAUSE);
    else if (!session->waiter || (tracker_has_seen_exit(session) && !job->member))
        wake_after(job->timer, CGROUP_PAUSE);
}

/* What is left in scopes */

struct search {
    struct task task;
    struct enclosures *enclosures;
    uint64_t key;
    struct cgroup_scan cgroups;
    size_t node_count;
    dev_t nodes[GPU_MAX * DEVICE_NODES_MAX];
    bool may_have_found;
};

/* The name comes first, since following a link calls on its filesystem, which may hang. */
static bool is_a_node(const struct search *search, int folder, const char *link)
{
    char start[sizeof("/dev/")] = "";
    struct stat status;
    if (readlinkat(folder, link, start, sizeof(start) - 1) < 0 || strcmp(start, "/dev/") != 0 ||
        fstatat(folder, link, &status, 0) < 0 || !S_ISCHR(status.st_mode))
        return false;
    for (size_t i = 0; i < search->node_count; i++)
        if (search->nodes[i] == status.st_rdev)
            return true;
    return false;
}

static bool may_have_a_node(const struct search *search, pid_t pid)
{
    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/%d/fd", pid);
    AUTO_CLOSEDIR DIR *folder = opendir(path);
    if (!folder)
        return errno != ENOENT && errno != ESRCH;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (is_a_node(search, dirfd(folder), entry->d_name))
            return true;
    return false;
}

static void search_processes(struct task *task)
{
    struct search *search = (struct search *)task;
    const struct pid_list *processes = &search->cgroups.processes;
    cgroup_scan_take(&search->cgroups);
    search->may_have_found = search->cgroups.error != 0;
    for (size_t i = 0; !search->may_have_found && i < processes->count; i++)
        search->may_have_found = may_have_a_node(search, processes->pids[i]);
}

static void set_seal(struct enclosed_job *job, bool is_sealed)
{
    if (job->is_sealed == is_sealed)
        return;
    job->is_sealed = is_sealed;
    enclosed_renew_fences(job);
}

/* A process could open a GPU behind the search, so only a second one counts, with the fence shut.
 */
static void finish_search(struct task *task, bool is_wanted)
{
    AUTO_FREE struct search *search = (struct search *)task;
    struct enclosed_job *job = is_wanted ? enclosed_find(search->enclosures, search->key) : NULL;
    cgroup_scan_done(&search->cgroups);
    if (!job)
        return;
    const struct session *session = host_session(host_of(job->enclosures), job->key);
    job->is_searched = false;
    if (search->may_have_found || session->stop_reason || !tracker_has_seen_exit(session)) {
        set_seal(job, false);
        wake_after(job->timer, SEARCH_PAUSE);
    } else if (job->is_sealed) {
        end(job);
    } else {
        set_seal(job, true);
        enclosed_look(job);
    }
}

static void list_nodes(const struct host *host, const struct session *session,
                       struct search *search)
{
    FOR_EACH_GPU(number, session_gpus(session)) {
        const struct device *device = &host->gpus[number]->device;
        for (size_t i = 0; !device->simulated && i < device->nodes.count; i++)
            search->nodes[search->node_count++] = probe_node_number(device->nodes.paths[i]);
    }
}

static bool has_empty_scopes(const struct enclosed_job *job)
{
    const struct job_cgroup *cgroup = SLIST_FIRST(&job->cgroups);
    while (cgroup && (cgroup->state != CGROUP_PLACED ||
                      cgroup_is_populated(&job->enclosures->tree, cgroup->name) == 0))
        cgroup = SLIST_NEXT(cgroup, sibling);
    return !cgroup;
}

static void look_at_scopes(struct enclosed_job *job, const struct session *session)
{
    struct enclosures *enclosures = job->enclosures;
    if (!tracker_has_seen_exit(session) || session->stop_reason || job->is_searched)
        return;
    if (has_empty_scopes(job)) {
        end(job);
        return;
    }
    struct search *search = malloc(sizeof(*search));
    if (search) {
        *search = (struct search){
            {.work = search_processes, .finish = finish_search}, enclosures, .key = job->key};
        cgroup_scan_init(&search->cgroups, enclosures, session);
        list_nodes(host_of(enclosures), session, search);
        job->is_searched = task_start(enclosures->runner->workers, &search->task) == 0;
    }
    if (job->is_searched)
        return;
    if (search)
        finish_search(&search->task, false);
    wake_after(job->timer, SEARCH_PAUSE);
}

void enclosed_look(struct enclosed_job *job)
{
    const struct session *session = host_session(host_of(job->enclosures), job->key);
    if (session->end_reason)
        return;
    if (session->enclosure.cgroup)
        look_at_cgroup(job, session);
    else
        look_at_scopes(job, session);
}

bool enclosure_takes_exit(struct enclosures *enclosures, uint64_t key)
{
    struct enclosed_job *job = enclosed_find(enclosures, key);
    if (job)
        enclosed_look(job);
    return job != NULL;
}
