/* The cgroups of the jobs: which there are, what is in them, and what their fences allow. */
#include "fs/util/log.h"
#include "internal.h"
#include "job_fence.h"

#include <argz.h>
#include <search.h>

struct enclosed_job *enclosed_find(const struct enclosures *enclosures, uint64_t key)
{
    struct enclosed_job **found = tfind(&key, &enclosures->by_key, compare_leading_u64);
    return found ? *found : NULL;
}

struct job_cgroup *job_cgroup_new(struct enclosed_job *job, struct process_id process)
{
    struct job_cgroup *cgroup = malloc(sizeof(*cgroup));
    char *name = calloc(1, UNIT_NAME_SIZE);
    if (!cgroup || !name) {
        free(cgroup);
        free(name);
        return NULL;
    }
    *cgroup = (struct job_cgroup){
        .enclosures = job->enclosures, .job = job, .name = name, .process = process};
    SLIST_INSERT_HEAD(&job->cgroups, cgroup, sibling);
    return cgroup;
}

static void unlist(struct job_cgroup *cgroup)
{
    if (cgroup->state == CGROUP_MOVING || cgroup->state == CGROUP_PLACED)
        LIST_REMOVE(cgroup, link);
}

void job_cgroup_free(struct job_cgroup *cgroup)
{
    unlist(cgroup);
    sd_bus_slot_unref(cgroup->call);
    free(cgroup->name);
    free(cgroup);
}

int job_cgroup_place(struct job_cgroup *cgroup, const char *path)
{
    char *name = strdup(path);
    if (!name)
        return -ENOMEM;
    free(cgroup->name);
    cgroup->name = name;
    unlist(cgroup);
    cgroup->state = CGROUP_PLACED;
    LIST_INSERT_HEAD(&cgroup->enclosures->placed, cgroup, link);
    return 0;
}

bool job_cgroup_has_exited(const struct job_cgroup *cgroup)
{
    AUTO_CLOSE int pidfd = process_open(cgroup->process);
    return pidfd == -ESRCH;
}

/* A service's main process may ask twice, and then its fence is that of the later session. */
static const struct session *fenced_session(const struct enclosures *enclosures, const char *path)
{
    const struct session *latest = NULL;
    for (const struct job_cgroup *cgroup = LIST_FIRST(&enclosures->placed); cgroup;
         cgroup = LIST_NEXT(cgroup, link)) {
        const struct session *session = cgroup->job && cgroup_is_within(path, cgroup->name)
                                            ? host_session(host_of(enclosures), cgroup->job->key)
                                            : NULL;
        if (session && session->enclosure.is_contained && !session->waiter &&
            (!latest || session->key > latest->key))
            latest = session;
    }
    return latest;
}

const struct session *enclosures_session_of(const struct enclosures *enclosures, pid_t thread)
{
    char cgroup[PATH_MAX];
    if (LIST_EMPTY(&enclosures->placed) || thread <= 0 ||
        process_read_cgroup(thread, cgroup, sizeof(cgroup)) < 0)
        return NULL;
    return fenced_session(enclosures, cgroup);
}

int job_cgroup_fence(const struct job_cgroup *cgroup, struct refusal *why)
{
    const struct enclosures *enclosures = cgroup->enclosures;
    const struct session *session = fenced_session(enclosures, cgroup->name);
    struct gpu_set gpus = {0};
    if (session && !session->closing && !enclosed_find(enclosures, session->key)->is_sealed)
        gpus = session_gpus(session);
    return job_fence_set(host_of(enclosures), &enclosures->tree, cgroup->name, gpus, why);
}

/* The last daemon may not have got as far as the first fence, so a failure keeps the job waiting
 * for it from starting. */
void job_cgroup_renew_fence(struct job_cgroup *cgroup)
{
    if (cgroup->state != CGROUP_PLACED)
        return;
    cgroup->error = job_cgroup_fence(cgroup, &cgroup->why);
    if (cgroup->error && cgroup->error != -ESRCH)
        log_line(LOG_ERR, "%s; the fence of %s stays as it was", cgroup->why.sentence,
                 cgroup->name);
}

void enclosed_renew_fences(struct enclosed_job *job)
{
    for (struct job_cgroup *cgroup = SLIST_FIRST(&job->cgroups); cgroup;
         cgroup = SLIST_NEXT(cgroup, sibling))
        job_cgroup_renew_fence(cgroup);
}

bool cgroup_is_replaced(const struct cgroups *tree, const char *name, uint64_t inode)
{
    uint64_t now;
    return inode && cgroup_inode(tree, name, &now) == 0 && now != inode;
}

void cgroup_scan_init(struct cgroup_scan *scan, const struct enclosures *enclosures,
                      const struct session *session)
{
    const struct enclosed_job *job = enclosed_find(enclosures, session->key);
    *scan = (struct cgroup_scan){enclosures->tree, .inode = session->enclosure.cgroup};
    for (const struct job_cgroup *cgroup = job ? SLIST_FIRST(&job->cgroups) : NULL;
         cgroup && !scan->error; cgroup = SLIST_NEXT(cgroup, sibling))
        if (cgroup->state == CGROUP_PLACED)
            scan->error = -argz_add(&scan->names, &scan->size, cgroup->name);
}

void cgroup_scan_take(struct cgroup_scan *scan)
{
    for (const char *name = NULL;
         !scan->error && (name = argz_next(scan->names, scan->size, name));) {
        scan->error = cgroup_list_processes(&scan->tree, name, &scan->processes);
        /* Afterwards, since the service may start again at any moment. */
        if (cgroup_is_replaced(&scan->tree, name, scan->inode))
            scan->processes.count = 0;
    }
}

void cgroup_scan_done(struct cgroup_scan *scan)
{
    free(scan->names);
    free(scan->processes.pids);
}
