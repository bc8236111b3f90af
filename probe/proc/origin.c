/* What /proc tells of the job that a process came from. */
#include "process_list.h"

#include "proc.h"
#include "request.h"

int process_read_mark(pid_t pid, uint64_t *mark)
{
    static const char name[] = "Max file locks";
    char text[4096];
    int length = process_read_file(pid, "limits", text, sizeof(text));
    const char *line = length < 0 ? NULL : strstr(text, name);
    uint64_t limit = line ? strtoull(line + strlen(name), NULL, 10) : 0;
    *mark = is_job_mark(limit) ? limit : 0;
    return MIN(length, 0);
}

static uint32_t tag_in_environment(struct shortage *shortage, pid_t pid)
{
    char session[SESSION_ID_SIZE];
    shortage_record(shortage, environ_read(PATH("/proc/%d/environ", pid), "GPUFS_SESSION", session,
                                           sizeof(session)));
    return *session ? job_tag(session) : 0;
}

/* The line ends where the user changes, except that root may work for anybody, as under sudo. */
static void trace_ancestors(struct shortage *shortage, struct gpu_process *process, pid_t parent)
{
    struct origin *origin = &process->origin;
    origin->lineage[0] = process->pid;
    for (size_t count = 1; count < COUNT_OF(origin->lineage) && parent > 1; count++) {
        struct thread_status status;
        if (shortage_record(shortage, thread_status_read(parent, &status)) < 0)
            return;
        if (process->uid != 0 && status.real_uid != process->uid)
            return;
        origin->lineage[count] = parent;
        if (!origin->tag)
            origin->tag = tag_in_environment(shortage, parent);
        parent = status.parent;
    }
}

static bool has_our_mounts(pid_t pid)
{
    char theirs[SYSFS_PATH_SIZE], ours[SYSFS_PATH_SIZE];
    return !*sysfs_read_link(NULL, PATH("/proc/%d/ns/mnt", pid), theirs) ||
           strcmp(theirs, sysfs_read_link(NULL, "/proc/self/ns/mnt", ours)) == 0;
}

void process_trace_origin(struct shortage *shortage, struct gpu_process *process,
                          const struct thread_status *status)
{
    struct origin *origin = &process->origin;
    struct process_id id = {0};
    shortage_record(shortage, process_identify(process->pid, &id));
    origin->start_time = id.start_time;
    /* The variable comes first, since a job may have sourced another session's env.sh. */
    origin->tag = tag_in_environment(shortage, process->pid);
    uint64_t mark;
    if (!origin->tag && shortage_record(shortage, process_read_mark(process->pid, &mark)) == 0)
        origin->tag = (uint32_t)mark;
    trace_ancestors(shortage, process, status->parent);

    uid_t maker = process_namespace_maker(process->pid);
    origin->user = maker ? maker : process->uid;
    char cgroup[PATH_MAX];
    if (process_read_cgroup(process->pid, cgroup, sizeof(cgroup)) < 0)
        *cgroup = '\0';
    origin->may_be_contained = strstr(cgroup, "/gpufs-");
    origin->is_in_roots_container =
        !maker &&
        (!status->in_our_pid_namespace || (process->uid == 0 && !has_our_mounts(process->pid)) ||
         has_prefix(cgroup, SERVICES_SLICE "/"));
}
