#include "caller.h"

/* How far up the tree of processes an ancestor is sought. */
enum { GENERATIONS_MAX = 64 };

int caller_init(struct caller *caller, const struct fuse_ctx *context)
{
    struct thread_status status = {0};
    int error = context->pid > 0 ? thread_status_read(context->pid, &status) : -ESRCH;
    if (error == -ENOMEM)
        return error;
    if (error)
        status = (struct thread_status){0};
    gid_t *groups = reallocarray(status.groups, status.group_count + 1, sizeof(gid_t));
    if (!groups) {
        free(status.groups);
        return -ENOMEM;
    }
    memmove(groups + 1, groups, status.group_count * sizeof(gid_t));
    groups[0] = context->gid;
    *caller = (struct caller){
        .identity = {.uid = context->uid, .group_count = status.group_count + 1, .groups = groups},
        .pid = status.pid == context->pid ? status.pid : 0,
    };
    return 0;
}

void caller_done(struct caller *caller)
{
    free(caller->identity.groups);
}

static int refuse_process(int error, pid_t pid, struct refusal *why)
{
    if (error == -ESRCH)
        return REFUSE(why, ESRCH, "there is no process %d; name one that is running", pid);
    return REFUSE(why, -error, "cannot look at process %d: %s", pid, strerror(-error));
}

static int read_status(pid_t thread, struct thread_status *status, struct refusal *why)
{
    int error = thread_status_read(thread, status);
    if (error)
        return refuse_process(error, thread, why);
    free(status->groups);
    status->groups = NULL;
    return 0;
}

/* Returns the process's pid. */
static pid_t check_process(const struct caller *caller, bool any_user,
                           const struct fuse_ctx *writer, pid_t pid, struct refusal *why)
{
    struct thread_status status;
    uid_t uid = caller->identity.uid;
    int error = read_status(writer->pid, &status, why);
    if (!error && pid != PID_SELF && !status.in_our_pid_namespace)
        return REFUSE(why, EINVAL,
                      "pid=%d is a number from another pid namespace; use pid=self or a lease",
                      pid);
    if (!error && pid != PID_SELF)
        error = read_status(pid, &status, why);
    if (!error && !any_user && status.real_uid != uid && status.effective_uid != uid &&
        !process_is_in_namespace_of(status.pid, uid))
        return REFUSE(why, EPERM, "process %d belongs to another user; name one of your own",
                      status.pid);
    return error ? error : status.pid;
}

int caller_find_process(const struct caller *caller, bool any_user, const struct fuse_ctx *writer,
                        pid_t pid, struct process_id *process, struct refusal *why)
{
    if (writer->pid <= 0)
        return REFUSE(why, EINVAL,
                      "the daemon cannot see processes in your pid namespace; use a lease");
    bool is_opener =
        pid == PID_SELF && writer->pid == caller->pid && writer->uid == caller->identity.uid;
    pid = is_opener ? caller->pid : check_process(caller, any_user, writer, pid, why);
    if (pid < 0)
        return pid;
    int error = process_identify(pid, process);
    return error ? refuse_process(error, pid, why) : 0;
}

int writer_check_ancestor(const struct fuse_ctx *writer, pid_t pid, struct refusal *why)
{
    struct thread_status status = {.parent = writer->pid};
    for (int generation = 0; generation < GENERATIONS_MAX && status.parent > 0; generation++) {
        int error = read_status(status.parent, &status, why);
        if (error || status.pid == pid)
            return error;
    }
    return REFUSE(why, EPERM, "process %d is no ancestor of the writer; use pid= for your own",
                  pid);
}
