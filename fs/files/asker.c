/* Who writes a line, and which processes they may bind a session to. */
#include "handlers.h"

/* How far up the tree of processes an ancestor is sought. */
enum { GENERATIONS_MAX = 64 };

struct asker asker_of(const struct command *command)
{
    const struct files *files = command->context;
    struct identity who = *command->caller;
    who.admin = who.uid == 0 || who.uid == geteuid() ||
                principals_include(&files->host->config->admins, &who);
    return (struct asker){.who = who, .now = moment_now()};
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
    return error ? refuse_process(error, thread, why) : 0;
}

/* Returns the pid of the process that `pid` names, if the caller may bind it. */
static pid_t check_process(uid_t uid, bool any_user, const struct fuse_ctx *writer, pid_t pid,
                           struct refusal *why)
{
    struct thread_status status;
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

/* Turns the value of pid= into a process. */
static int find_process(const struct command *command, bool any_user, pid_t pid,
                        struct process_id *process, struct refusal *why)
{
    const struct fuse_ctx *writer = command->writer;
    if (writer->pid <= 0)
        return REFUSE(why, EINVAL,
                      "the daemon cannot see processes in your pid namespace; use a lease");
    /* A main thread that opened the file itself needs no check; any other thread goes on below. */
    if (pid == PID_SELF && writer->pid == command->handle->opener &&
        writer->uid == command->caller->uid && process_identify(writer->pid, process) == 0)
        return 0;
    pid = check_process(command->caller->uid, any_user, writer, pid, why);
    if (pid < 0)
        return pid;
    int error = process_identify(pid, process);
    return error ? refuse_process(error, pid, why) : 0;
}

static int check_ancestor(const struct fuse_ctx *writer, pid_t pid, struct refusal *why)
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

int asker_bind(struct asker *asker, const struct command *command, pid_t pid, bool is_ancestor,
               struct refusal *why)
{
    asker->binding = is_ancestor ? BOUND_TO_LAUNCHER : BOUND_TO_JOB;
    int error = find_process(command, asker->who.admin || is_ancestor, pid, &asker->process, why);
    return error || !is_ancestor ? error : check_ancestor(command->writer, pid, why);
}
