/* The cgroups of the jobs: which there are, what is in them, and what their fences allow. */
#include "fs/util/log.h"
#include "internal.h"
#include "job_fence.h"

#include <argz.h>
#include <search.h>

int enclosed_compare(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

struct enclosed *enclosed_find(const struct enclosures *enclosures, uint64_t key)
{
    struct enclosed **found = tfind(&key, &enclosures->by_key, enclosed_compare);
    return found ? *found : NULL;
}

struct cell *cell_new(struct enclosed *job, struct process_id process)
{
    struct cell *cell = malloc(sizeof(*cell));
    char *name = calloc(1, UNIT_NAME_SIZE);
    if (!cell || !name) {
        free(cell);
        free(name);
        return NULL;
    }
    *cell =
        (struct cell){.enclosures = job->enclosures, .job = job, .name = name, .process = process};
    SLIST_INSERT_HEAD(&job->cells, cell, sibling);
    return cell;
}

static void unlist(struct cell *cell)
{
    if (cell->state == CELL_MOVING || cell->state == CELL_PLACED)
        LIST_REMOVE(cell, link);
}

void cell_free(struct cell *cell)
{
    unlist(cell);
    sd_bus_slot_unref(cell->call);
    free(cell->name);
    free(cell);
}

int cell_place(struct cell *cell, const char *cgroup)
{
    char *name = strdup(cgroup);
    if (!name)
        return -ENOMEM;
    free(cell->name);
    cell->name = name;
    unlist(cell);
    cell->state = CELL_PLACED;
    LIST_INSERT_HEAD(&cell->enclosures->placed, cell, link);
    return 0;
}

/* A service's main process may ask twice, and then its fence is that of the later session. */
static const struct session *fenced_session(const struct enclosures *enclosures, const char *cgroup)
{
    const struct session *latest = NULL;
    for (const struct cell *cell = LIST_FIRST(&enclosures->placed); cell;
         cell = LIST_NEXT(cell, link)) {
        const struct session *session = cell->job && cgroup_is_within(cgroup, cell->name)
                                            ? host_session(host_of(enclosures), cell->job->key)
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

int cell_fence(const struct cell *cell, struct refusal *why)
{
    const struct enclosures *enclosures = cell->enclosures;
    const struct session *session = fenced_session(enclosures, cell->name);
    struct gpu_set gpus = {0};
    if (session && !session->closing && !enclosed_find(enclosures, session->key)->is_sealed)
        gpus = session_gpus(session);
    return job_fence_set(host_of(enclosures), &enclosures->tree, cell->name, gpus, why);
}

/* The last daemon may not have got as far as the first fence, so a failure keeps the job waiting
 * for it from starting. */
void cell_renew_fence(struct cell *cell)
{
    if (cell->state != CELL_PLACED)
        return;
    cell->error = cell_fence(cell, &cell->why);
    if (cell->error && cell->error != -ESRCH)
        log_line(LOG_ERR, "%s; the fence of %s stays as it was", cell->why.sentence, cell->name);
}

void enclosed_renew_fences(struct enclosed *job)
{
    for (struct cell *cell = SLIST_FIRST(&job->cells); cell; cell = SLIST_NEXT(cell, sibling))
        cell_renew_fence(cell);
}

bool cgroup_is_replaced(const struct cgroups *tree, const char *name, uint64_t inode)
{
    uint64_t now;
    return inode && cgroup_inode(tree, name, &now) == 0 && now != inode;
}

void cgroup_scan_init(struct cgroup_scan *scan, const struct enclosures *enclosures,
                      const struct session *session)
{
    const struct enclosed *job = enclosed_find(enclosures, session->key);
    *scan = (struct cgroup_scan){enclosures->tree, .inode = session->enclosure.cgroup};
    for (const struct cell *cell = job ? SLIST_FIRST(&job->cells) : NULL; cell && !scan->error;
         cell = SLIST_NEXT(cell, sibling))
        if (cell->state == CELL_PLACED)
            scan->error = -argz_add(&scan->names, &scan->size, cell->name);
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
