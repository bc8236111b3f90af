/* --detach. The caller's process forks a reaper, which forks the job. The job makes the request as
 * any other does, and leaves the caller's terminal once that is accepted.
 *
 * Before Linux 6.15, a process's exit status can be read only until its parent collects it. So the
 * reaper leaves the ended job uncollected until the daemon has seen it. */
#include "process.h"
#include "run.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

enum { READ_END, WRITE_END };

/* In the job, until it has left the terminal. */
static int to_reaper = -1;
static const char *output_path;

static int fail_to_detach(void)
{
    report("cannot detach: %s", strerror(errno));
    return EXIT_OWN_FAILURE;
}

/* For a child that has ended before its request was accepted, and has said why. */
static int collect_failure(pid_t child)
{
    int status = 0;
    (void)waitpid(child, &status, 0);
    return WIFEXITED(status) && WEXITSTATUS(status) ? WEXITSTATUS(status) : EXIT_OWN_FAILURE;
}

static int redirect(int input, int output)
{
    return dup2(input, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
                   dup2(output, STDERR_FILENO) < 0
               ? -errno
               : 0;
}

/* The folder is also missing while the mount is, and both can come back between two looks. */
static void await_end_of_session(const char *id, unsigned reconnect_seconds)
{
    char path[CLIENT_PATH_SIZE];
    int64_t away = 0;
    for (int64_t pause = MILLISECOND; away <= reconnect_seconds * SECOND;
         pause = MIN(2 * pause, SECOND / 2)) {
        (void)usleep((useconds_t)pause);
        if (access(client_path(path, "sessions/%s", id), F_OK) == 0)
            away = 0;
        else if (errno == ENOENT && access(client_path(path, "sessions/."), F_OK) == 0 &&
                 access(client_path(path, "sessions/%s", id), F_OK) < 0 && errno == ENOENT)
            return;
        else
            away += pause;
    }
}

static int reap(pid_t job, int from_job, int to_caller, unsigned reconnect_seconds)
{
    char id[SESSION_ID_SIZE] = "";
    set_mark(REAPER_MARK); /* or it would be stopped with a job that it was started from */
    if (read(from_job, id, sizeof(id) - 1) <= 0)
        return collect_failure(job);
    AUTO_CLOSE int null = open("/dev/null", O_RDWR);
    (void)redirect(null, null);
    (void)signal(SIGPIPE, SIG_IGN);
    if (write(to_caller, "", 1) < 0 && errno != EPIPE) /* the caller may have been interrupted */
        return EXIT_OWN_FAILURE;
    siginfo_t unused;
    (void)waitid(P_PID, (id_t)job, &unused, WEXITED | WNOWAIT);
    await_end_of_session(id, reconnect_seconds);
    (void)waitpid(job, NULL, 0);
    return EXIT_SUCCESS;
}

/* Returns the child's pid and the pipe's reading end, and in the child 0 and its writing end. The
 * child leads a session, so neither a hang-up nor a signal to its parent's group reaches it. */
static pid_t fork_with_pipe(int *end)
{
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (child < 0)
        exit(fail_to_detach());
    close(ends[child ? WRITE_END : READ_END]);
    *end = ends[child ? READ_END : WRITE_END];
    if (!child)
        (void)setsid();
    return child;
}

void detach_fork(const struct options *options)
{
    /* A pipe must not get the number of a standard stream that the caller has closed. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(fail_to_detach());
    (void)signal(SIGCHLD, SIG_DFL); /* if it is ignored, children are collected at once */

    int with_caller, with_job;
    char accepted;
    pid_t reaper = fork_with_pipe(&with_caller);
    if (reaper)
        exit(read(with_caller, &accepted, 1) == 1 ? EXIT_SUCCESS : collect_failure(reaper));
    pid_t job = fork_with_pipe(&with_job);
    if (job)
        exit(reap(job, with_job, with_caller, options->reconnect_seconds));
    close(with_caller);
    to_reaper = with_job;
    output_path = options->output;
}

/* The output is appended to, so that jobs can share a file and no earlier run is lost. */
static int leave_terminal(const char *id)
{
    char default_path[SESSION_ID_SIZE + 16];
    (void)snprintf(default_path, sizeof(default_path), "gpufs-%s.out", id);
    const char *path = output_path ? output_path : default_path;
    AUTO_CLOSE int output = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0666);
    int error = errno;
    if (output < 0)
        return FAIL(error, "cannot write the job's output to %s: %s%s", path, strerror(error),
                    output_path ? "" : "; change the folder, or name a file with --output");
    AUTO_CLOSE int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (input < 0 || dprintf(STDOUT_FILENO, "%s\n", id) < 0 || redirect(input, output) < 0 ||
        write(to_reaper, id, strlen(id)) < 0)
        return FAIL(EIO, "cannot detach: %s", strerror(errno));
    close(to_reaper);
    to_reaper = -1;
    return 0;
}

void detach_leave_terminal(const char *id)
{
    if (to_reaper >= 0 && leave_terminal(id) < 0)
        exit(EXIT_OWN_FAILURE);
}
